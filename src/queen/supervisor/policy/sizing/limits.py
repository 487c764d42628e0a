"""What may keep a crew from the size that it asks for, each with its reason."""

import math
from collections.abc import Iterator

from attrs import evolve

from queen.supervisor.policy.sizing.contention import bottlenecks
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import BY_DEMAND, Ceiling, Demand, Reason, SizedCrew
from queen.supervisor.policy.sizing.strategies.wait import DEEP_PARTITION
from queen.supervisor.policy.words import count
from queen.supervisor.policy.workers.troubles import braked, idle_leases

MAINTENANCE = "the application is in maintenance mode"
WITHHELD = "the broker is holding the waiting jobs back (delayedProcessing, windowBuffer or retryDelay)"
PAUSED = Reason("paused", "paused")
UNKNOWN_DEPTH = Reason(
    "unknown_depth",
    "until the broker answers, the size is kept, or grows if every worker reports that it is busy",
)
MEMORY = Reason("memory", "capped by the container's memory headroom; raise its memory limit", forces=True)
LEASE = Reason(
    "lease", "kept until no job is leased, since SIGTERM may drop one; set graceful = true if it cannot"
)


def ceiling_of(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    """The lowest binds in every strategy, also over a shrink that is put off. Other crews get its workers."""
    found = [each for each in (_standstill(pool, crew, now), _queue_max(crew)) if each]
    for workers, reason in (*_of_no_use(pool, crew), *bottlenecks.ceilings(pool, crew)):
        found.append(Ceiling(max(workers, pool.least_of(crew)), reason))
    return min(found, key=lambda ceiling: ceiling.workers, default=None)


def _queue_max(crew: SizedCrew) -> Ceiling | None:
    if (most := crew.limits.max) is None:
        return None
    return Ceiling(most, Reason("queue_max", f"capped by limits.{crew.id.name}.max = {most}", forces=True))


def _standstill(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    """What stops jobs whatever the number of workers. A worker is kept to learn of its end."""
    if words := pool.settings.held_back:
        return Ceiling(0, Reason("held_back", words, forces=True))
    if crew.suspended:
        cause = "queue:pause is in force" if crew.suspended == "paused" else MAINTENANCE
        kept = max(1, pool.least_of(crew), crew.size.allowed)
        return Ceiling(kept, Reason("held", f"{cause}, so its workers take no jobs"))
    return Ceiling(1, Reason("brake", braked(crew), forces=True)) if crew.is_stopped(now) else None


def _of_no_use(pool: SizedPool, crew: SizedCrew) -> Iterator[Ceiling]:
    """Jobs that cannot run now are no demand, so the crew grows only as far as it keeps its workers busy."""
    busy, withheld = crew.workers_for(crew.in_hand), crew.contended.withheld
    if not all(held.only_paces for held in crew.brake.held.values()):
        yield Ceiling(max(crew.size.allowed, 2 * busy + 1), Reason("brake", braked(crew)))
    if crew.seen.work.is_mostly_put_back:
        words = "most tries only put their job back, as behind a rate limit, so more workers would not help"
        enough = math.ceil(1 + 1.5 * crew.seen.work.peak_load)
        yield Ceiling(crew.workers_for(enough), Reason("put_back", words))
    if rate := crew.limited_rate:
        load = rate / pool.share.replicas * pool.strategy.runtime(crew)
        words = f"enough for the {rate:g} tries a second that per_second allows"
        enough = max(math.ceil(load + 2 * math.sqrt(load)), crew.in_hand)
        yield Ceiling(crew.workers_for(enough), Reason("rate", words))
    if (workers := withheld.most_workers(crew, crew.size.allowed)) is not None:
        words = "it has idle workers that have yet to get one of the waiting jobs"
        yield Ceiling(workers, Reason("withheld", WITHHELD if withheld.sure else words))


def pool_full(pool: SizedPool) -> Reason:
    return Reason(
        "pool_max", f"the pool is full at max_processes = {pool.settings.max_processes}", forces=True
    )


def lingering(pool: SizedPool, crew: SizedCrew) -> Reason:
    setting = "" if pool.settings.scale_down_delay is None else " (scale_down_delay)"
    seconds = pool.strategy.hold_seconds(crew)
    return Reason("hold", f"kept at the highest need of the last {seconds:.3g} s{setting}")


def why_target(
    pool: SizedPool,
    crew: SizedCrew,
    demand: Demand,
    target: int,
    ceiling: Ceiling | None,
    *,
    full: bool,
    now: float,
) -> Reason:
    settings, replicas = pool.settings, pool.share.replicas
    if standstill := _standstill(pool, crew, now):
        return standstill.reason
    if crew.in_hand < crew.capacity and (idle := next(idle_leases(crew, now), None)):
        return Reason("dead_lease" if crew.orphaned_leases(now) else "lost_lease", idle.text)
    if not pool.strategy.follows_load:
        if crew.has_backlog and crew.depth and 0 < (crew.depth.holding or 0) < crew.capacity:
            return evolve(_partitions(crew), forces=True)
        if ceiling and crew.has_backlog and ceiling.workers <= target:
            return ceiling.reason
        words = f'fixed: balance = "simple" splits processes = {settings.processes} between the queues'
        return Reason("fixed", words, forces=True)
    if any(queue.error for queue in crew.queues):
        return UNKNOWN_DEPTH
    if target >= demand.asked:
        return _minimum(crew, target) if target > demand.asked else BY_DEMAND
    if ceiling and settings.max_processes > target >= ceiling.workers:
        return ceiling.reason
    if demand.usable is not None and demand.usable <= target:
        return _partitions(crew)
    if full:
        return pool_full(pool) if pool.most == settings.max_processes else MEMORY
    if replicas > 1:
        return Reason("share", f"this master's share, as one of {replicas}", forces=True)
    if target >= demand.wanted:
        return _partitions(crew)
    others = sum(each.floor for each in pool.crews if each is not crew)
    words = f"{settings.strategy} gives the pool one total, and the other queues' floors take {others} of it"
    return Reason("floors", f'{words}; strategy = "wait" adds them on top') if others else BY_DEMAND


def _minimum(crew: SizedCrew, target: int) -> Reason:
    settings, floor = crew.settings, crew.floor
    if floor >= target:
        key = (
            f"limits.{crew.id.name}.min"
            if floor > settings.min_processes_per_queue
            else "min_processes_per_queue"
        )
        return Reason("minimum", f"raised to {key} = {floor}")
    if settings.min_processes:
        return Reason("minimum", f"raised by its part of min_processes = {settings.min_processes}")
    return BY_DEMAND


def _partitions(crew: SizedCrew) -> Reason:
    depth = crew.depth
    if depth is None or not depth.pending:
        return BY_DEMAND
    usable = (depth.holding if crew.has_backlog or depth.partitions is None else depth.partitions) or 0
    if usable < (depth.partitions or 0) and depth.pending < DEEP_PARTITION * usable:
        # A few jobs in a queue with partitions to spare: spreading them further would not help.
        return Reason("few_jobs", f"its jobs are in {count(usable, 'partition')}, so more workers would idle")
    words = f"only {count(usable, 'partition')} can be worked on, one job at a time in each"
    return Reason("partitions", f"capped by partitions: {words}; spread the jobs over more partitions")
