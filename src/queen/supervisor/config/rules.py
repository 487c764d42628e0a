"""The rules that span several keys, the same for every source and for `queen-ctl scale`."""

from collections.abc import Iterable, Iterator, Mapping

from attrs import frozen

from queen.supervisor.config.faults import Faults, KeyPath, choices, dotted, shown
from queen.supervisor.config.keys import DEFAULT_CONNECTION, HANDLER_POLL_SECONDS, MOST_LANES, MOST_PROCESSES
from queen.supervisor.config.model import Config, Pool, QueueLimits

_BUDGET_INPUTS = "poll_interval http_timeout max_processes balance"


@frozen
class _Breach:
    path: KeyPath
    # None if the rule is about a whole table.
    value: object
    complaint: str
    # The names of the other keys that the rule reads, with spaces between; `TABLE.*` is any entry.
    reads: str = ""

    def echoes(self, doubted: KeyPath) -> bool:
        """Whether the breach may only be the result of a default standing in for that refused key."""
        if self.path[0] == doubted[0] == "supervisors" and self.path[1:2] not in ((), doubted[1:2]):
            return False
        names = {doubted[-1], f"{doubted[0]}.*"} if len(doubted) == 2 else {doubted[-1]}
        return doubted == self.path or not names.isdisjoint(self.reads.split())


def check(config: Config, budget: int | None, faults: Faults) -> None:
    """Add a fault for each broken rule. With no `budget`, the rules about it are left out."""
    for breach in _breaches(config, budget):
        if not any(map(breach.echoes, faults.doubted)):
            told = "" if breach.value is None else f" = {shown(breach.value)}"
            faults.add(f"{dotted(breach.path)}{told}: {breach.complaint}")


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


def _breaches(config: Config, budget: int | None) -> Iterator[_Breach]:
    for pool in config.pools.values():
        yield from _sizes(pool)
        yield from _limits(pool)
        yield from _times(pool, config)
        if pool.command is None:
            yield from _laravel(pool)
        if pool.handlers is not None:
            yield from _handlers(pool, pool.handlers, config)
        if pool.connection not in config.connections:
            yield _Breach(
                ("supervisors", pool.name, "connection"),
                pool.connection,
                f"is not defined in connections; {choices(pool.connection, config.connections or ['queen'])}",
                "connections connections.* queen",
            )
    yield from _totals(config)
    yield from _remote_status(config)
    if budget is not None:
        yield from _lifetimes(config, budget)


def _breach(pool: Pool, key: str, complaint: str, reads: str) -> _Breach:
    return _Breach(("supervisors", pool.name, key), getattr(pool, key), complaint, reads)


def _size_key(pool: Pool) -> str:
    return "processes" if pool.balance == "simple" else "max_processes"


def _sizes(pool: Pool) -> Iterator[_Breach]:
    least, most, queues = pool.min_processes, pool.max_processes, len(pool.queues)
    at_most = f"must not exceed max_processes ({most}); lower it, or raise max_processes"
    if least > most:
        yield _breach(pool, "min_processes", at_most, "max_processes")
    elif not least <= pool.processes <= most:
        yield _breach(
            pool,
            "processes",
            f"must be from min_processes ({least}) to max_processes ({most}); change it, or widen those",
            "min_processes max_processes",
        )
    if pool.balance != "off" and getattr(pool, _size_key(pool)) < queues:
        yield _breach(
            pool,
            _size_key(pool),
            f"leaves some of the {queues} queues without a worker; raise it to at least {queues}, "
            'or set balance = "off" so that each worker serves them all',
            "balance queues",
        )
    if pool.min_processes_per_queue and pool.balance != "auto":
        yield _breach(
            pool,
            "min_processes_per_queue",
            f'needs balance = "auto", not {shown(pool.balance)}; remove it, or change balance',
            "balance",
        )
    elif (promised := pool.min_processes_per_queue * queues) > most:
        yield _breach(
            pool,
            "min_processes_per_queue",
            f"needs {promised} workers in all, more than max_processes ({most}); "
            f"lower it to {most // queues}, or raise max_processes to {promised}",
            "max_processes queues",
        )
    if pool.balance_max_shift is not None and pool.balance_max_shift > most:
        yield _breach(pool, "balance_max_shift", at_most, "max_processes")


def _limits(pool: Pool) -> Iterator[_Breach]:
    if not pool.limits:
        return
    path = ("supervisors", pool.name, "limits")
    sized = any(each != QueueLimits(per_second=each.per_second) for each in pool.limits.values())
    if pool.balance == "off" and sized:
        yield _Breach(
            path,
            None,
            'has no effect with balance = "off", where each worker serves every queue; '
            'remove it, or set balance to "auto" or "simple"',
        )
        return
    for queue, limits in pool.limits.items():
        if queue not in pool.queues:
            yield _Breach(
                (*path, queue),
                None,
                f"is not one of the pool's queues; {choices(queue, pool.queues)}",
                "queues",
            )
        if limits.max is not None and limits.min > limits.max:
            yield _Breach(
                (*path, queue, "min"),
                limits.min,
                f"must not exceed max ({limits.max}); lower it, or raise max",
            )
        elif limits.max is not None and pool.min_processes_per_queue > limits.max:
            yield _Breach(
                (*path, queue, "max"),
                limits.max,
                f"is below min_processes_per_queue ({pool.min_processes_per_queue}); raise it, or lower that",
            )
    if pool.balance == "off":
        return
    least_key = "processes" if pool.balance == "simple" else "min_processes"
    if (room := queue_maxima(pool)) < getattr(pool, least_key) <= pool.max_processes:
        complaint = f"is more than the {room} that the queues' maxima add up to; lower it, or raise a max"
        yield _breach(pool, least_key, complaint, "balance queues")
    key = _size_key(pool)
    if (promised := queue_minima(pool)) > getattr(pool, key) >= len(pool.queues):
        yield _breach(
            pool,
            key,
            f"is less than the {promised} workers that give each queue its min, and at least one; "
            f"raise it to {promised}, or lower a min under limits",
            "balance queues",
        )


def _laravel(pool: Pool) -> Iterator[_Breach]:
    if pool.concurrency > 1:
        complaint = (
            "needs a command: a Laravel worker runs one job at a time; remove it, and raise max_processes"
        )
        yield _breach(pool, "concurrency", complaint, "command")
    if pool.backoffs not in (None, (pool.backoff,)):
        complaint = "must be one whole number in a Laravel pool; put a list on the job, as $backoff"
        yield _Breach(("supervisors", pool.name, "backoff"), pool.backoffs, complaint, "command")


def _handlers(pool: Pool, handlers: Mapping[str, str], config: Config) -> Iterator[_Breach]:
    path = ("supervisors", pool.name, "handlers")
    if pool.command:
        yield _Breach(path, None, "cannot be combined with a command; keep one")
    if odd := sorted(set(handlers) ^ set(pool.queues)):
        complaint = f"must name a class for each of queues, and for no other; check {shown(odd)}"
        yield _Breach(path, None, complaint, " ".join(["queues", *odd]))
    if any(queue.startswith("-") for queue in handlers):
        yield _Breach(
            path, None, "has a queue that begins with a dash, which artisan would take for an option"
        )
    if pool.balance == "off":
        yield _breach(
            pool, "balance", 'a worker with a handler serves one queue; write "auto" or "simple"', ""
        )
    if pool.connection != DEFAULT_CONNECTION:
        yield _breach(pool, "connection", f"must be {shown(DEFAULT_CONNECTION)} in a pool with handlers", "")
    if pool.timeout < config.shutdown_grace <= (needed := pool.timeout + HANDLER_POLL_SECONDS):
        complaint = (
            f"must exceed {needed}, the timeout of {dotted(path[:2])} and its handlers' poll of "
            f"{HANDLER_POLL_SECONDS} s; raise it to at least {needed + 1}, or lower timeout"
        )
        yield _Breach(("shutdown_grace",), config.shutdown_grace, complaint, "timeout")


def _times(pool: Pool, config: Config) -> Iterator[_Breach]:
    mend = f"raise it to at least {pool.timeout + 1}, or lower timeout"
    if pool.retry_after <= pool.timeout:
        yield _breach(
            pool,
            "retry_after",
            f"must exceed timeout ({pool.timeout}), or a running job is delivered again; {mend}",
            "timeout",
        )
    if config.shutdown_grace <= pool.timeout:
        timeout = dotted(("supervisors", pool.name, "timeout"))
        yield _Breach(
            ("shutdown_grace",),
            config.shutdown_grace,
            f"must exceed {timeout} ({pool.timeout}), or a shutdown kills running jobs; {mend}",
            "timeout",
        )
    if pool.restart_backoff > pool.restart_backoff_max:
        yield _breach(
            pool,
            "restart_backoff",
            f"must not exceed restart_backoff_max ({pool.restart_backoff_max}); "
            "lower it, or raise restart_backoff_max",
            "restart_backoff_max",
        )


def _totals(config: Config) -> Iterator[_Breach]:
    pools = config.pools.values()
    if not pools:
        yield _Breach(
            ("supervisors",), None, "has no pool; add one, such as [supervisors.jobs]", "supervisors.*"
        )
    if (slots := reserved_slots(pools)) > config.process_limit:
        shares = ", ".join(
            f"{dotted((pool.name,))}: {pool.max_processes}" + " x 2 for lease_renewal" * pool.lease_renewal
            for pool in pools
        )
        mend = f"raise it to {slots}, or" if slots <= MOST_PROCESSES else f"it stops at {MOST_PROCESSES}, so"
        yield _Breach(
            ("process_limit",),
            config.process_limit,
            f"is less than the {slots} slots that the pools reserve ({shares}); {mend} lower max_processes",
            "max_processes lease_renewal",
        )
    if (lanes := sum(len(pool.queues) for pool in pools)) > MOST_LANES:
        yield _Breach(
            ("supervisors",),
            None,
            f"the pools list {lanes} queues between them, and the limit is {MOST_LANES}; "
            "move some to another master",
        )


def _remote_status(config: Config) -> Iterator[_Breach]:
    if (remote := config.remote_status) is None:
        return
    heartbeat = config.heartbeat_timeout
    if remote.interval >= heartbeat:
        yield _Breach(
            ("remote_status", "interval"),
            remote.interval,
            f"must be less than heartbeat_timeout ({heartbeat}); lower it, or raise heartbeat_timeout",
            "heartbeat_timeout",
        )
    if remote.ttl < heartbeat:
        yield _Breach(
            ("remote_status", "ttl"),
            remote.ttl,
            f"must be at least heartbeat_timeout ({heartbeat}); raise it to {heartbeat}",
            "heartbeat_timeout",
        )


def _lifetimes(config: Config, budget: int) -> Iterator[_Breach]:
    lifetimes: dict[KeyPath, int] = {
        ("control_ttl",): config.control_ttl,
        ("heartbeat_timeout",): config.heartbeat_timeout,
    }
    if config.coordination:
        lifetimes["coordination", "ttl"] = config.coordination.ttl
    for path, seconds in lifetimes.items():
        if seconds <= budget:
            yield _Breach(
                path,
                seconds,
                f"must exceed the control loop's budget of {budget} s; "
                f"raise it to at least {budget + 1}, or lower poll_interval or http_timeout",
                _BUDGET_INPUTS,
            )
