"""Upstream's version-2 document, from a file or from Laravel's export, as a Config."""

from attrs import evolve

from queen.supervisor.config import keys, kinds
from queen.supervisor.config.faults import Faults, KeyPath, dotted
from queen.supervisor.config.model import Config, Connection, Coordination, Pool, RemoteStatus, Stripes
from queen.supervisor.config.paths import absolute
from queen.supervisor.config.reader import UPGRADE, Reader
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values

_NEWER = "Laravel exported a key that this version does not know"


def config_from_json(document: Values, source: Source, faults: Faults) -> Config:
    """Defaults stand in for what `faults` is told of, so that the remaining rules can still be checked."""
    held_back: dict[str, str] = {}
    if source.kind == "export":
        document, held_back = _without_newer_keys(document, faults)
    reader = Reader(faults, toml=False)
    top = keys.TOP.defaults(toml=False) | reader.table(document, keys.TOP)

    pools = {
        name: _pool(name, pool, top["prefork"], held_back.get(name))
        for name, pool in sorted(top.get("supervisors", {}).items())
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


def _without_newer_keys(document: Values, faults: Faults) -> tuple[Values, dict[str, str]]:
    """A newer Laravel package may export a feature that we lack. That must not stop the master.

    A pool's key may change what its workers have to run, so that pool is held back, with a reason.
    """
    document, newer = _split(document, keys.TOP)
    faults.warnings += [f"{name}: {_NEWER}; it is ignored" for name in newer]
    held_back = {}
    if isinstance(document.get("supervisors"), dict):
        pools = document["supervisors"] = dict(document["supervisors"])
        for name, pool in pools.items():
            pools[name], newer = _split(pool, keys.POOL) if isinstance(pool, dict) else (pool, [])
            if newer:
                held_back[name] = f"{_NEWER} ({', '.join(newer[:5])}); {UPGRADE} to run this pool"
                faults.warnings.append(f"{dotted(('supervisors', name))} is held back: {held_back[name]}")
    return document, held_back


def _split(written: Values, table: keys.Table) -> tuple[Values, list[str]]:
    """What JSON may have, and the names of the rest."""
    known = {
        name: value
        for name, value in written.items()
        if name in table.keys and not table.keys[name].toml_only
    }
    return known, [dotted((name,)) for name in written if name not in known]


def _pool(name: str, written: Values, prefork: bool, held_back: str | None) -> Pool:
    values: Values = keys.POOL.defaults(toml=False) | written
    return Pool(name=name, held_back=held_back, **values | {"prefork": prefork and values["prefork"]})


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
