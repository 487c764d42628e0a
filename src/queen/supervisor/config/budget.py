"""How long one turn of the master's loop may take. Whatever it renews must outlast that."""

from math import ceil

from queen.supervisor.config.model import Config

HEARTBEAT, MEMBERSHIP = "heartbeat_timeout", "coordination.ttl"
SHORTEST_LIFETIME = 15

_SLACK = 5


def own_budget(config: Config) -> int:
    """Our loop never blocks, so a turn takes no longer than one read that fails over every endpoint."""
    endpoints = max((len(connection.urls) for connection in config.connections.values()), default=1)
    return config.poll_interval + _SLACK + endpoints * config.http_timeout


def own_lifetime(config: Config, key: str, configured: int, needed: float) -> int:
    """How long a silent master should be taken for alive. One that was set for our loop is kept as it is."""
    if key not in config.upstream_lifetimes:
        return configured
    return min(configured, max(SHORTEST_LIFETIME, own_budget(config) + 1, ceil(needed)))


def upstream_budget(config: Config) -> int:
    """Upstream's engines do one thing after another. Their documents are held to that sum."""
    calls = 0
    seconds = config.poll_interval + _SLACK
    scopes = set()
    for pool in config.pools.values():
        connection = config.connections.get(pool.connection)
        urls = connection.urls if connection else ()
        calls += ceil(len(pool.queues) / 16) * len(urls)
        seconds += 5 * pool.max_processes
        if pool.balance != "simple":
            seconds += 60 if pool.strategy == "time" else 0
            scopes.add((frozenset(urls), pool.consumer_group, frozenset(pool.queues)))
    if config.remote_status:
        calls += len(config.remote_status.connection.urls)
    if config.coordination:
        calls += ceil(len(scopes) / 4) * len(config.coordination.connection.urls)
    return seconds + calls * config.http_timeout
