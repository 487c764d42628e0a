"""Moves what a TOML file left out so that it does not contradict what the file says.

A key that was written is never changed here: the rules judge it afterwards. What Laravel's export
says counts as left out, except that its `timeout` and `max_processes` are never lowered.
"""

from collections.abc import Collection, Mapping
from typing import TypeVar

from attrs import evolve

from queen.supervisor.config.budget import HEARTBEAT, MEMBERSHIP, SHORTEST_LIFETIME, own_budget
from queen.supervisor.config.keys import HANDLER_POLL_SECONDS, POOL, SETTINGS
from queen.supervisor.config.model import DAY, MOST_PROCESSES, YEAR, Config, Coordination, Pool, RemoteStatus
from queen.supervisor.config.rules import queue_maxima, queue_minima, reserved_slots
from queen.supervisor.config.syntax import Values

_LEASE_MARGIN = 30
_GRACE_MARGIN = 15
_SHORTEST_STATUS_TTL = 300

_Value = TypeVar("_Value", Config, Pool, Coordination, RemoteStatus)


def _unless_written(value: _Value, written: Collection[str], **derived: int | None) -> _Value:
    changes: Values = {key: number for key, number in derived.items() if key not in written}
    return evolve(value, **changes)


def derive_pools(pools: Mapping[str, Pool], top: Values, exported: Collection[str]) -> dict[str, Pool]:
    """`top` is what the file says, and `exported` names the pools that started from the export."""
    written = {name: top.get("supervisors", {}).get(name, {}) for name in pools}
    pools = {name: _covering(pool, written[name]) for name, pool in pools.items()}
    if "process_limit" in top:
        free = [name for name in pools if name not in exported and "max_processes" not in written[name]]
        pools |= _sharing(top["process_limit"], pools, free, written)
    return {
        name: _timed(_sized(pool, written[name], name in exported), written[name], top, name in exported)
        for name, pool in pools.items()
    }


def _fewest(pool: Pool, written: Values) -> int:
    """The smallest `max_processes` that the written keys allow."""
    if "min_processes_per_queue" not in written:
        pool = evolve(pool, min_processes_per_queue=0)
    asked: list[int] = [written.get(key, 1) for key in ("min_processes", "processes", "balance_max_shift")]
    return max(*asked, queue_minima(pool))


def _covering(pool: Pool, written: Values) -> Pool:
    return _unless_written(pool, written, max_processes=max(pool.max_processes, _fewest(pool, written)))


def _sharing(
    limit: int, pools: Mapping[str, Pool], free: list[str], written: Mapping[str, Values]
) -> dict[str, Pool]:
    """The pools with no maximum of their own, cut to the highest common one that fits `limit`."""
    fewest = {name: _fewest(pools[name], written[name]) for name in free}
    room = limit - reserved_slots(pool for name, pool in pools.items() if name not in fewest)
    shared: dict[str, Pool] = {}
    for most in range(POOL.keys["max_processes"].default, 0, -1):
        shared = {name: evolve(pools[name], max_processes=max(most, fewest[name])) for name in free}
        if reserved_slots(shared.values()) <= room:
            break
    return shared


def _sized(pool: Pool, written: Values, exported: bool) -> Pool:
    most, shift = pool.max_processes, pool.balance_max_shift
    per_queue = most // len(pool.queues) if pool.balance == "auto" else 0
    pool = _unless_written(
        pool,
        written,
        min_processes=min(pool.min_processes, most, written.get("processes", most)),
        min_processes_per_queue=min(pool.min_processes_per_queue, per_queue),
        balance_max_shift=None if shift is None else min(shift, most),
    )
    needed = queue_minima(pool) if pool.balance == "simple" else 0
    processes = max(pool.processes, pool.min_processes, needed) if exported else most
    return _unless_written(
        pool, written, processes=min(processes, most, max(queue_maxima(pool), pool.min_processes))
    )


def _poll(pool: Pool) -> int:
    return HANDLER_POLL_SECONDS if pool.handlers else 0


def _timed(pool: Pool, written: Values, top: Values, exported: bool) -> Pool:
    if not exported:
        ceiling = min(written.get("retry_after", YEAR), top.get("shutdown_grace", YEAR) - _poll(pool))
        pool = _unless_written(pool, written, timeout=max(1, min(pool.timeout, ceiling - 1)))
    stands = exported and pool.retry_after > pool.timeout
    lease = pool.retry_after if stands else max(pool.retry_after, pool.timeout + _LEASE_MARGIN)
    pool = _unless_written(
        pool,
        written,
        retry_after=min(lease, YEAR),
        restart_backoff_max=min(max(pool.restart_backoff_max, pool.restart_backoff), YEAR),
    )
    return _unless_written(pool, written, restart_backoff=min(pool.restart_backoff, pool.restart_backoff_max))


def derive_top(config: Config, top: Values, export: Config | None) -> Config:
    budget = own_budget(config)
    slots = reserved_slots(config.pools.values())
    timeout = max((pool.timeout + _poll(pool) for pool in config.pools.values()), default=0)
    remote = top.get("remote_status") or {}

    grace = min(timeout + _GRACE_MARGIN, YEAR)
    limit = min(max(SETTINGS["process_limit"].default, 2 * slots), MOST_PROCESSES)
    heartbeat = SHORTEST_LIFETIME
    if export:
        grace = export.shutdown_grace if export.shutdown_grace > timeout else grace
        limit = export.process_limit if export.process_limit >= slots else limit
        heartbeat = export.heartbeat_timeout
    heartbeat = max(min(heartbeat, remote.get("ttl", DAY)), budget + 1, remote.get("interval", 0) + 1)

    config = _unless_written(
        config,
        top,
        shutdown_grace=grace,
        process_limit=limit,
        heartbeat_timeout=min(heartbeat, DAY),
        control_ttl=min(max(config.control_ttl, budget + 1), DAY),
    )
    written = {HEARTBEAT: HEARTBEAT in top, MEMBERSHIP: "ttl" in (top.get("coordination") or {})}
    return evolve(
        config,
        upstream_lifetimes=frozenset(key for key in written if export and not written[key]),
        coordination=_coordination(config, top.get("coordination") or {}, budget),
        remote_status=_remote_status(config, remote),
    )


def _coordination(config: Config, written: Values, budget: int) -> Coordination | None:
    if (section := config.coordination) is None:
        return None
    ttl = max(section.ttl or min(config.heartbeat_timeout, SHORTEST_LIFETIME), budget + 1)
    return _unless_written(section, written, ttl=min(ttl, DAY))


def _remote_status(config: Config, written: Values) -> RemoteStatus | None:
    if (section := config.remote_status) is None:
        return None
    heartbeat = config.heartbeat_timeout
    return _unless_written(
        section,
        written,
        interval=min(section.interval or config.poll_interval, heartbeat - 1),
        ttl=section.ttl if section.ttl >= heartbeat else min(max(_SHORTEST_STATUS_TTL, 2 * heartbeat), DAY),
    )
