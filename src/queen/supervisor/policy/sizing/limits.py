"""What may keep a crew from the size that it asks for, each with its reason."""

from collections.abc import Callable
from typing import NamedTuple

from queen.supervisor.policy.sizing.contention.bottlenecks import (
    Bottleneck,
    cpu_bottleneck,
    shared_bottleneck,
    shared_limit,
)
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import BY_DEMAND, Demand, Reason, SizedCrew
from queen.supervisor.policy.sizing.strategies.wait import DEEP_PARTITION
from queen.supervisor.policy.words import count
from queen.supervisor.policy.workers.troubles import braked, lost, orphaned

PAUSED = Reason("paused", "paused")
UNKNOWN_DEPTH = Reason(
    "unknown_depth",
    "until the broker answers, the size is kept, or grows if every worker reports that it is busy",
)
MEMORY = Reason("memory", "capped by the container's memory headroom; raise its memory limit", forces=True)
LEASE = Reason(
    "lease", "held until no job is leased, since SIGTERM may drop one; set graceful = true if it cannot"
)


class Ceiling(NamedTuple):
    workers: int
    reason: Reason


def _queue_max(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    if (most := crew.limits.max) is None:
        return None
    return Ceiling(most, Reason("queue_max", f"capped by limits.{crew.id.name}.max = {most}", forces=True))


def _brake(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    """Held jobs are no demand, so the crew grows only as far as it keeps its workers busy."""
    if all(held.only_paces for held in crew.brake.held.values()):
        return None
    if crew.is_stopped(now):
        return Ceiling(1, Reason("brake", braked(crew), forces=True))
    busy = crew.workers_for(crew.in_hand)
    return Ceiling(max(crew.size.allowed, 2 * busy + 1, pool.least_of(crew)), Reason("brake", braked(crew)))


def _held(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    """It keeps a worker, which is the first to know when that ends."""
    if crew.held is None:
        return None
    cause = (
        "the application is in maintenance mode" if crew.held == "maintenance" else "queue:pause is in force"
    )
    return Ceiling(
        max(1, pool.least_of(crew), crew.size.allowed),
        Reason("held", f"{cause}, so its workers take no jobs"),
    )


def _held_back(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    words = pool.settings.held_back
    return None if words is None else Ceiling(0, Reason("held_back", words, forces=True))


def _withheld(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    if (workers := crew.size.withheld.most_workers(crew, crew.size.allowed)) is None:
        return None
    words = "it has idle workers that have yet to get one of the waiting jobs"
    if crew.size.withheld.sure:
        words = "the broker is holding the waiting jobs back (delayedProcessing, windowBuffer or retryDelay)"
    return Ceiling(max(workers, pool.least_of(crew)), Reason("withheld", words))


def _cores(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    if (limit := crew.size.core_limit) is None or not pool.strategy.anticipates:
        return None
    words = "its first jobs are being measured, to see whether they need the CPU"
    return _contended(pool, crew, limit.workers, cpu_bottleneck(crew), words)


def _useful_size(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    if (limit := shared_limit(pool, crew)) is None or not pool.strategy.anticipates:
        return None
    words = f"trying {count(limit, 'worker')} for a moment, to see whether more are of any use"
    return _contended(pool, crew, pool.size.share.of(limit), shared_bottleneck(pool, crew), words)


def _contended(
    pool: SizedPool, crew: SizedCrew, workers: int, found: Bottleneck | None, otherwise: str
) -> Ceiling:
    return Ceiling(
        max(workers, pool.least_of(crew)),
        Reason("bottleneck" if found else "measuring", found.text if found else otherwise),
    )


# The lowest binds in every strategy, over floors and over a held shrink. Its workers go to other crews.
CEILINGS: tuple[Callable[[SizedPool, SizedCrew, float], Ceiling | None], ...] = (
    _queue_max,
    _brake,
    _held,
    _held_back,
    _withheld,
    _cores,
    _useful_size,
)


def ceiling_of(pool: SizedPool, crew: SizedCrew, now: float) -> Ceiling | None:
    found = [ceiling for limit in CEILINGS if (ceiling := limit(pool, crew, now))]
    return min(found, key=lambda ceiling: ceiling.workers) if found else None


def pool_full(pool: SizedPool) -> Reason:
    return Reason(
        "pool_max", f"the pool is full at max_processes = {pool.settings.max_processes}", forces=True
    )


def held(pool: SizedPool, crew: SizedCrew) -> Reason:
    setting = "" if pool.settings.scale_down_delay is None else " (scale_down_delay)"
    return Reason(
        "hold", f"held at the highest need of the last {pool.strategy.hold_seconds(crew):.3g} s{setting}"
    )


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
    settings, replicas = pool.settings, pool.size.share.replicas
    # These hold jobs back whatever the number of workers.
    stopped = _brake(pool, crew, now) if crew.is_stopped(now) else None
    if standstill := _held_back(pool, crew, now) or _held(pool, crew, now) or stopped:
        return standstill.reason
    if crew.in_hand < crew.capacity and (words := orphaned(crew, now)):
        return Reason("dead_lease", words)
    if crew.in_hand < crew.capacity and (words := lost(crew, now)):
        return Reason("lost_lease", words)
    if not pool.strategy.follows_load:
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
    if pool.strategy.anticipates:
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
