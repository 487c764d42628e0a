"""Upstream's version-2 document, from a file or from Laravel's export, as a Config."""

from queen.supervisor.config import keys, kinds
from queen.supervisor.config.budget import HEARTBEAT, MEMBERSHIP
from queen.supervisor.config.faults import Faults, KeyPath, dotted
from queen.supervisor.config.model import (
    DEFAULT_CONNECTION,
    Config,
    Connection,
    Coordination,
    Pool,
    RemoteStatus,
    Stripes,
)
from queen.supervisor.config.paths import absolute
from queen.supervisor.config.reader import UPGRADE, Reader
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values

_NEWER = "Laravel exported a key that this version does not know"


def config_from_json(document: Values, source: Source, faults: Faults) -> Config:
    """Defaults stand in for what `faults` is told of, so that the remaining rules can still be checked."""
    # A newer Laravel package may export a feature that we lack. That must not stop the master.
    reader = Reader(faults, toml=False, lenient=(keys.TOP, keys.POOL) if source.kind == "export" else ())
    top = reader.table(document, keys.TOP)
    faults.warnings += [f"{name}: {_NEWER}; it is ignored" for name in reader.skipped.get((), ())]

    pools = {name: _pool(name, top, reader) for name in sorted(top.get("supervisors", {}))}
    connections = {
        name: _connection(connection, ("connections", name), reader)
        for name, connection in top.get("connections", {}).items()
    }
    fallback = _connection(top.get("queen", {}), ("queen",), reader)
    if any(pool.connection == DEFAULT_CONNECTION for pool in pools.values()):
        connections.setdefault(DEFAULT_CONNECTION, fallback)

    values: Values = {"state_directory": ""} | {name: top[name] for name in keys.SETTINGS if name in top}
    values["cwd"] = absolute(top.get("cwd", "."), source.directory)
    if "event_driven" in top:
        stripes = top["event_driven"].get("stripes", {})
        values["event_driven"] = {name: Stripes(**stripes[name]) for name in stripes}
    for name, section in ("coordination", Coordination), ("remote_status", RemoteStatus):
        if name in top:
            connection = _connection(top[name].get("connection", {}), (name, "connection"), reader)
            values[name] = section(**top[name] | {"connection": connection})
    lifetimes = frozenset({HEARTBEAT, MEMBERSHIP})
    return Config(**values, connections=connections, pools=pools, upstream_lifetimes=lifetimes)


def _pool(name: str, top: Values, reader: Reader) -> Pool:
    values: Values = top["supervisors"][name]
    values["prefork"] = top.get("prefork", False) and values.get("prefork", True)
    # A key that we lack may change what the pool's workers have to run.
    if newer := reader.skipped.get(("supervisors", name)):
        values["held_back"] = why = f"{_NEWER} ({', '.join(newer[:5])}); {UPGRADE} to run this pool"
        reader.faults.warnings.append(f"{dotted(('supervisors', name))} is held back: {why}")
    return Pool(name=name, **values)


def _connection(written: Values, path: KeyPath, reader: Reader) -> Connection:
    urls = written.get("urls", ())
    if not urls and not reader.faults.doubts((*path, "urls")):
        if not written.get("url"):
            reader.missing((*path, "url"), f'set url or urls to an endpoint, such as "{keys.DEFAULT_URL}"')
        elif reader.checked(written["url"], kinds.ENDPOINT, (*path, "url")):
            urls = (written["url"],)
    return Connection(urls=urls, bearer_token=written.get("bearer_token"), headers=written.get("headers", {}))
