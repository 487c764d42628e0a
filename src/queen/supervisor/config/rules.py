"""The rules that span several keys, the same for every source and for `queen-ctl scale`.

A rule yields the key to change and a complaint, which must name every other key that the rule reads:
if one of those was refused, a default stands in for it, and the complaint would only be an echo.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

from queen.supervisor.config.faults import Faults, KeyPath, choices, dotted, shown
from queen.supervisor.config.keys import HANDLER_POLL_SECONDS, MOST_LANES
from queen.supervisor.config.model import DEFAULT_CONNECTION, MOST_PROCESSES, Config, Pool, QueueLimits

_Breaches = Iterator[tuple[KeyPath, str]]
_PoolBreaches = Iterator[tuple[str, str]]


def check(config: Config, budget: int | None, faults: Faults) -> None:
    """Add a fault for each broken rule. With no `budget`, the rules about it are left out."""
    for path, complaint in _breaches(config, budget):
        if not any(_echoes(path, complaint, doubted) for doubted in faults.doubted):
            value = reduce(_member, path, config)
            told = f" = {shown(value)}" if isinstance(value, int | str | tuple) else ""
            faults.add(f"{dotted(path)}{told}: {complaint}")


def _echoes(path: KeyPath, complaint: str, doubted: KeyPath) -> bool:
    if path[0] == doubted[0] == "supervisors" and path[1:2] != doubted[1:2]:
        # Another pool's key is no cause, but a pool that was refused as a whole is missing from them all.
        return len(path) == 1 and len(doubted) <= 2
    # The rule that looks a connection up reads them all.
    name = "connections" if doubted[:-1] == ("connections",) else doubted[-1]
    return doubted == path or bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", complaint))


def _member(holder: Any, key: str) -> Any:
    if isinstance(holder, Mapping):
        return holder[key]
    return getattr(holder, {"supervisors": "pools", "backoff": "backoffs"}.get(key, key))


def reserved_slots(pools: Iterable[Pool]) -> int:
    return sum(pool.max_processes * pool.cost for pool in pools)


def queue_minima(pool: Pool) -> int:
    """The workers that the pool's queues are promised between them: each its minimum, and at least one."""
    if pool.balance == "off":
        return 1
    floor = max(1, pool.min_processes_per_queue if pool.balance == "auto" else 0)
    return sum(max(floor, pool.limits.get(queue, QueueLimits()).min) for queue in pool.queues)


def queue_maxima(pool: Pool) -> int:
    return sum(pool.limits.get(queue, QueueLimits()).max or pool.max_processes for queue in pool.queues)


def cautions(config: Config) -> Iterator[str]:
    """What is allowed, and probably not what was meant."""
    for pool in config.pools.values():
        at = dotted(("supervisors", pool.name))
        if patterns := [queue for queue in pool.queues if "*" in queue]:
            yield (
                f"{at}.queues has {shown(patterns[0])}, which is one queue of that very name: there are no "
                "wildcards. List each queue, and give tenants partitions of one queue"
            )
        if pool.command is None and not pool.handlers and pool.sleep >= pool.timeout:
            yield (
                f"{at}.sleep = {pool.sleep} is not less than timeout ({pool.timeout}): Laravel's timeout "
                "also covers an idle worker's sleep, so idle workers will kill themselves; lower sleep"
            )
        if pool.prefork and pool.command and not any("queen-worker" in word for word in pool.command):
            yield (
                f"{at}.prefork is on for a command other than queen-worker: unless the program speaks "
                "the fork-server protocol, set prefork = false"
            )


def _breaches(config: Config, budget: int | None) -> _Breaches:
    for pool in config.pools.values():
        at = ("supervisors", pool.name)
        for key, complaint in (*_sizes(pool), *_times(pool), *_worker(pool, config)):
            yield (*at, key), complaint
        yield from _limits(pool, at)
        yield from _grace(pool, at, config.shutdown_grace)
    yield from _totals(config)
    yield from _lifetimes(config, budget)


def _size_key(pool: Pool) -> str:
    return "processes" if pool.balance == "simple" else "max_processes"


def _sizes(pool: Pool) -> _PoolBreaches:
    least, most, queues = pool.min_processes, pool.max_processes, len(pool.queues)
    at_most = f"must not exceed max_processes ({most}); lower it, or raise max_processes"
    if least > most:
        yield "min_processes", at_most
    elif not least <= pool.processes <= most:
        bounds = f"from min_processes ({least}) to max_processes ({most})"
        yield "processes", f"must be {bounds}; change it, or widen those"
    if pool.balance != "off" and getattr(pool, _size_key(pool)) < queues:
        mend = f'raise it to at least {queues}, or set balance = "off" so that each worker serves them all'
        yield _size_key(pool), f"leaves some of the {queues} queues without a worker; {mend}"
    if pool.min_processes_per_queue and pool.balance != "auto":
        mend = "remove it, or change balance"
        yield "min_processes_per_queue", f'needs balance = "auto", not {shown(pool.balance)}; {mend}'
    elif (promised := pool.min_processes_per_queue * queues) > most:
        needs = f"needs {promised} workers over all queues, more than max_processes ({most})"
        mend = f"lower it to {most // queues}, or raise max_processes to {promised}"
        yield "min_processes_per_queue", f"{needs}; {mend}"
    if pool.balance_max_shift is not None and pool.balance_max_shift > most:
        yield "balance_max_shift", at_most


def _times(pool: Pool) -> _PoolBreaches:
    if pool.retry_after <= (timeout := pool.timeout):
        mend = f"raise it to at least {timeout + 1}, or lower timeout"
        yield "retry_after", f"must exceed timeout ({timeout}), or a running job is delivered again; {mend}"
    if pool.restart_backoff > (most := pool.restart_backoff_max):
        mend = "lower it, or raise restart_backoff_max"
        yield "restart_backoff", f"must not exceed restart_backoff_max ({most}); {mend}"


def _worker(pool: Pool, config: Config) -> _PoolBreaches:
    if pool.command is None and pool.concurrency > 1:
        mend = "remove it, and raise max_processes"
        yield "concurrency", f"needs a command: a Laravel worker runs one job at a time; {mend}"
    if pool.command is None and pool.backoffs not in (None, (pool.backoff,)):
        mend = "put a list on the job, as $backoff"
        yield "backoff", f"must be one whole number in a Laravel pool, which has no command; {mend}"
    if pool.handlers is not None:
        yield from _handlers(pool, pool.handlers)
    if pool.connection not in config.connections:
        mend = choices(pool.connection, config.connections or [DEFAULT_CONNECTION])
        yield "connection", f"is not defined in connections; {mend}"


def _handlers(pool: Pool, handlers: Mapping[str, str]) -> _PoolBreaches:
    if pool.command:
        yield "handlers", "cannot be combined with a command; keep one"
    if odd := sorted(set(handlers) ^ set(pool.queues)):
        yield "handlers", f"must name a class for each of queues, and for no other; check {shown(odd)}"
    if any(queue.startswith("-") for queue in handlers):
        yield "handlers", "has a queue that begins with a dash, which artisan would take for an option"
    if pool.balance == "off":
        yield "balance", 'a worker with a handler serves one queue; write "auto" or "simple"'
    if pool.connection != DEFAULT_CONNECTION:
        yield "connection", f"must be {shown(DEFAULT_CONNECTION)} in a pool with handlers"


def _limits(pool: Pool, at: KeyPath) -> _Breaches:
    sized = any(each != QueueLimits(per_second=each.per_second) for each in pool.limits.values())
    if pool.balance == "off" and sized:
        idle = 'has no effect with balance = "off", where each worker serves every queue'
        yield (*at, "limits"), f'{idle}; remove it, or set balance to "auto" or "simple"'
        return
    for queue, limits in pool.limits.items():
        path, floor = (*at, "limits", queue), pool.min_processes_per_queue
        if queue not in pool.queues:
            yield path, f"is not one of the pool's queues; {choices(queue, pool.queues)}"
        if limits.max is not None and limits.min > limits.max:
            yield (*path, "min"), f"must not exceed max ({limits.max}); lower it, or raise max"
        elif limits.max is not None and floor > limits.max:
            yield (*path, "max"), f"is below min_processes_per_queue ({floor}); raise it, or lower that"
    if pool.balance == "off" or not pool.limits:
        return
    key = "processes" if pool.balance == "simple" else "min_processes"
    if (room := queue_maxima(pool)) < getattr(pool, key) <= pool.max_processes:
        mend = "lower it, or raise a max"
        yield (*at, key), f"is more than the {room} that the queues' maxima add up to; {mend}"
    key = _size_key(pool)
    if (promised := queue_minima(pool)) > getattr(pool, key) >= len(pool.queues):
        needed = f"the {promised} workers that give each of the queues its min, and at least one"
        yield (*at, key), f"is less than {needed}; raise it to {promised}, or lower a min under limits"


def _grace(pool: Pool, at: KeyPath, grace: int) -> _Breaches:
    if grace <= (needed := pool.timeout):
        why = f"{dotted((*at, 'timeout'))} ({needed}), or a shutdown kills running jobs"
    elif pool.handlers is not None and grace <= (needed := pool.timeout + HANDLER_POLL_SECONDS):
        why = f"{needed}, the timeout of {dotted(at)} and its handlers' poll of {HANDLER_POLL_SECONDS} s"
    else:
        return
    yield ("shutdown_grace",), f"must exceed {why}; raise it to at least {needed + 1}, or lower timeout"


def _totals(config: Config) -> _Breaches:
    pools = config.pools.values()
    if not pools:
        yield ("supervisors",), "has no pool; add one, such as [supervisors.jobs]"
    if (slots := reserved_slots(pools)) > config.process_limit:
        shares = ", ".join(
            f"{dotted((pool.name,))}: {pool.max_processes}" + " x 2 for lease_renewal" * pool.lease_renewal
            for pool in pools
        )
        reserved = f"the {slots} slots that the pools reserve ({shares})"
        mend = f"raise it to {slots}, or" if slots <= MOST_PROCESSES else f"it stops at {MOST_PROCESSES}, so"
        yield ("process_limit",), f"is less than {reserved}; {mend} lower max_processes"
    if (lanes := sum(len(pool.queues) for pool in pools)) > MOST_LANES:
        listed = f"the pools list {lanes} queues between them, and the limit is {MOST_LANES}"
        yield ("supervisors",), f"{listed}; move some to another master"


def _lifetimes(config: Config, budget: int | None) -> _Breaches:
    remote, heartbeat = config.remote_status, config.heartbeat_timeout
    if remote and remote.interval >= heartbeat:
        mend = "lower it, or raise heartbeat_timeout"
        yield ("remote_status", "interval"), f"must be less than heartbeat_timeout ({heartbeat}); {mend}"
    if remote and remote.ttl < heartbeat:
        mend = f"raise it to {heartbeat}"
        yield ("remote_status", "ttl"), f"must be at least heartbeat_timeout ({heartbeat}); {mend}"
    lifetimes: dict[KeyPath, int] = {("control_ttl",): config.control_ttl, ("heartbeat_timeout",): heartbeat}
    if config.coordination:
        lifetimes["coordination", "ttl"] = config.coordination.ttl
    for path, seconds in lifetimes.items():
        if budget is not None and seconds <= budget:
            mend = f"raise it to at least {budget + 1}, or lower poll_interval or http_timeout"
            yield path, f"must exceed the control loop's budget of {budget} s; {mend}"
