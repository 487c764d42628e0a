"""A configuration as the document that `queen-ctl config` prints."""

from collections.abc import Mapping
from contextlib import suppress

from attrs import asdict, evolve

from queen.supervisor.access import REDACTED
from queen.supervisor.config import keys
from queen.supervisor.config.budget import upstream_budget
from queen.supervisor.config.faults import ConfigError, Faults, without_secret_arguments
from queen.supervisor.config.listen import format_listen
from queen.supervisor.config.model import DAY, DEFAULT_CONNECTION, LIMITS, Config, Connection, Pool
from queen.supervisor.config.reader import Reader
from queen.supervisor.config.schema import Table
from queen.supervisor.config.syntax import Values


def to_document(config: Config, *, redact: bool) -> Values:
    """Upstream's version-2 document, with our own keys only where they are used.

    Unredacted and with none of our keys, it is for an engine that reads it by upstream's rules.
    """
    document = _document(config, redact)
    if redact or not _is_upstreams(document):
        return document
    return _document(_outlasting(config, upstream_budget(config)), redact)


def _is_upstreams(document: Values) -> bool:
    faults = Faults("the document")
    with suppress(ConfigError):  # for too many faults
        Reader(faults, toml=False).table(document, keys.TOP)
    return not faults.found


def _outlasting(config: Config, budget: int) -> Config:
    """A TOML file's lifetimes were held to our loop's budget, which is shorter than upstream's."""
    least = min(budget + 1, DAY)
    heartbeat = max(config.heartbeat_timeout, least)
    peers, remote = config.coordination, config.remote_status
    return evolve(
        config,
        heartbeat_timeout=heartbeat,
        control_ttl=max(config.control_ttl, least),
        coordination=peers and evolve(peers, ttl=max(peers.ttl, least)),
        remote_status=remote and evolve(remote, ttl=max(remote.ttl, heartbeat)),
    )


def _document(config: Config, redact: bool) -> Values:
    connections = {name: _connection(connection, redact) for name, connection in config.connections.items()}
    first = config.connections.get(DEFAULT_CONNECTION) or next(iter(config.connections.values()))
    prefork = any(pool.prefork for pool in config.pools.values())
    document = {
        "version": keys.TOP.keys["version"].default,
        **_worth_printing({name: getattr(config, name) for name in keys.SETTINGS}, keys.TOP),
        "queen": _connection(first, redact),
        "connections": connections,
        "supervisors": {name: _pool(pool, prefork, redact) for name, pool in config.pools.items()},
    }
    if prefork:
        document["prefork"] = True
    if config.event_driven is not None:
        document["event_driven"] = {"stripes": {name: asdict(s) for name, s in config.event_driven.items()}}
    for name, section in (("coordination", config.coordination), ("remote_status", config.remote_status)):
        if section:
            document[name] = asdict(section) | {"connection": _connection(section.connection, redact)}
    if http := config.http:
        server = asdict(http) | {"listen": format_listen(http.host, http.port)}
        document["http"] = _worth_printing(server, keys.HTTP)
    if notify := config.notify:
        hook = asdict(notify) | ({"url": REDACTED} if redact else {})
        document["notify"] = _worth_printing(hook, keys.NOTIFY)
    return document


def _worth_printing(values: Values, table: Table) -> Values:
    """Without what is unset, and without the optional keys that are at their defaults."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, key in table.keys.items()
        if (value := values.get(name)) not in (None, {})
        and not ((key.sparse or key.toml_only) and value == key.default)
    }


def _secrets(values: Mapping[str, str], redact: bool) -> dict[str, str]:
    return dict.fromkeys(values, REDACTED) if redact else dict(values)


def _connection(connection: Connection, redact: bool) -> Values:
    document = {
        "url": connection.urls[0],
        "urls": list(connection.urls),
        "bearer_token": REDACTED if redact and connection.bearer_token else connection.bearer_token,
        "headers": _secrets(connection.headers, redact),
    }
    if connection.bearer_token_file:
        document["bearer_token_file"] = connection.bearer_token_file
    return document


def _pool(pool: Pool, prefork: bool, redact: bool) -> Values:
    values = asdict(pool, recurse=False) | {
        "command": without_secret_arguments(pool.command) if redact and pool.command else pool.command,
        "backoff": pool.backoff if pool.backoffs in (None, (pool.backoff,)) else pool.backoffs,
        "env": _secrets(pool.env, redact),
        "limits": {queue: _worth_printing(asdict(bounds), LIMITS) for queue, bounds in pool.limits.items()},
        # A pool only ever opts out of the top-level key.
        "prefork": False if prefork and not pool.prefork else None,
    }
    document = _worth_printing(values, keys.POOL)
    if pool.strategy == "wait":
        document["target_wait_seconds"] = pool.target_wait_seconds
    if pool.held_back:
        # No engine knows this key, so none will run the pool without the one that we dropped.
        document["held_back"] = pool.held_back
    return document
