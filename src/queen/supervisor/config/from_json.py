"""Upstream's version-2 document, from a file or from Laravel's export, as a Config."""

from attrs import evolve

from queen.supervisor.config import keys, kinds
from queen.supervisor.config.faults import Faults, KeyPath, dotted
from queen.supervisor.config.model import Config, Connection, Coordination, Pool, RemoteStatus, Stripes
from queen.supervisor.config.paths import absolute
from queen.supervisor.config.reader import Reader
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values


def config_from_json(document: Values, source: Source, faults: Faults) -> Config:
    """Defaults stand in for what `faults` is told of, so that the remaining rules can still be checked."""
    if source.kind == "export":
        document = _without_newer_keys(document, faults)
    reader = Reader(faults, toml=False)
    top = keys.TOP.defaults(toml=False) | reader.table(document, keys.TOP)

    pools = {
        name: _pool(name, pool, top["prefork"]) for name, pool in sorted(top.get("supervisors", {}).items())
    }
    connections = {
        name: _connection(connection, ("connections", name), reader)
        for name, connection in top.get("connections", {}).items()
    }
    fallback = _connection(top.get("queen", {}), ("queen",), reader)
    if any(pool.connection == keys.DEFAULT_CONNECTION for pool in pools.values()):
        connections.setdefault(keys.DEFAULT_CONNECTION, fallback)

    settings: Values = {"state_directory": ""} | {name: top[name] for name in keys.SETTINGS if name in top}
    settings["cwd"] = absolute(top.get("cwd", "."), source.directory)
    config = Config(**settings, connections=connections, pools=pools)

    if "event_driven" in top:
        defaults: Values = keys.STRIPES.defaults(toml=False)
        stripes = top["event_driven"].get("stripes", {})
        config = evolve(config, event_driven={name: Stripes(**defaults | stripes[name]) for name in stripes})
    if "coordination" in top:
        config = evolve(config, coordination=Coordination(**_store(top, "coordination", reader)))
    if "remote_status" in top:
        section: Values = {"key": "", "interval": 0} | _store(top, "remote_status", reader)
        config = evolve(config, remote_status=RemoteStatus(**section))
    return config


def _without_newer_keys(document: Values, faults: Faults) -> Values:
    """A newer Laravel package may export a feature that we lack. That must not stop the master."""
    known = {name for name, key in keys.TOP.keys.items() if not key.toml_only}
    faults.warnings += [
        f"{dotted((name,))}: Laravel exported a key that this version does not know; it is ignored"
        for name in document
        if name not in known
    ]
    return {name: value for name, value in document.items() if name in known}


def _pool(name: str, written: Values, prefork: bool) -> Pool:
    values: Values = keys.POOL.defaults(toml=False) | written
    return Pool(name=name, **values | {"prefork": prefork and values["prefork"]})


def _connection(written: Values, path: KeyPath, reader: Reader) -> Connection:
    urls = written.get("urls", ())
    if not urls and not reader.faults.doubts((*path, "urls")):
        if not written.get("url"):
            reader.missing((*path, "url"), f'set url or urls to an endpoint, such as "{keys.DEFAULT_URL}"')
        elif reader.checked(written["url"], kinds.ENDPOINT, (*path, "url")):
            urls = (written["url"],)
    return Connection(urls=urls, bearer_token=written.get("bearer_token"), headers=written.get("headers", {}))


def _store(top: Values, name: str, reader: Reader) -> Values:
    """A section that writes to the broker's key/value store, through a connection of its own."""
    section: Values = top[name]
    connection = _connection(section.get("connection", {}), (name, "connection"), reader)
    return {"namespace": "", "ttl": keys.DAY} | section | {"connection": connection}
