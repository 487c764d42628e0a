"""What a crew's workers are waiting for when more of them would not help, with the evidence."""

import math
from typing import Literal, NamedTuple

from queen.supervisor.policy.sizing.contention.measuring import Reading
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.words import count


class Bottleneck(NamedTuple):
    kind: Literal["cpu", "shared"]
    # The workers that are of use.
    workers: int
    text: str


def bottleneck_of(pool: SizedPool, crew: SizedCrew) -> Bottleneck | None:
    """Only one that binds, or would if the strategy heeded it."""
    asked = max(crew.size.decision.demand.asked, crew.size.allowed) if crew.has_backlog else 0
    # Cores are this master's own; what the jobs share is the whole fleet's.
    most = {"cpu": pool.most, "shared": pool.most * pool.size.share.replicas}
    found = [
        each
        for each in (cpu_bottleneck(crew), shared_bottleneck(pool, crew))
        if each and each.workers < min(asked, most[each.kind])
    ]
    if not pool.strategy.anticipates:
        found = [each for each in found if each.workers < len(crew.staff.running)]
    return min(found, key=lambda each: each.workers, default=None)


def shared_limit(pool: SizedPool, crew: SizedCrew) -> int | None:
    """For the whole fleet."""
    return crew.size.useful.limit if pool.size.share.rank == 0 else crew.size.fleet_limit


def reading_of(pool: SizedPool, crew: SizedCrew, load: float) -> Reading:
    """In a fleet, the other masters' workers are known only by their leases."""
    depth, size, replicas = crew.depth, crew.size, pool.size.share.replicas
    assert depth is not None
    here = len(crew.staff.running) if not crew.reporting else crew.ready_capacity // crew.settings.concurrency
    here += sum(worker.seen.in_hand > 0 for worker in crew.staff.draining.values())
    most = min(pool.most * replicas, math.inf if depth.holding is None else crew.workers_for(depth.holding))
    ordered, waiting = size.allowed, depth.waiting or 0
    if replicas > 1:
        ordered = min(size.allowed * replicas, size.useful.limit or size.allowed * replicas)
        here = crew.workers_for(round(load))
    disturbed = size.withheld.sure or crew.outdated or crew.held or crew.brake.engaged
    return Reading(
        workers=here,
        ordered=ordered,
        least=max(1, pool.least_of(crew) * replicas),
        most=int(most),
        saturated=waiting > 0 and size.allowed > 0 and not disturbed,
        waiting=waiting,
        load=load,
        runtimes=crew.seen.runtimes,
        quickest=crew.seen.quickest,
        lighter=crew.seen.lighter_loads(),
        slowest_change=2 * crew.version.program.boot_seconds
        + max(6 * (crew.measured_runtime or 0), crew.seen.oldest_job_seconds),
        boot_seconds=crew.version.program.boot_seconds,
    )


def cpu_bottleneck(crew: SizedCrew) -> Bottleneck | None:
    limit, each = crew.size.core_limit, crew.seen.cpu.cores_per_worker
    if limit is None or each is None:
        return None
    part = "" if limit.share > 0.9 * limit.cores else f", of which other queues leave it {limit.share:.2g}"
    waiting = crew.seen.cpu.waiting_share
    queueing = f"; its workers wait for a core {waiting:.0%} of the time" if waiting >= 0.1 else ""
    use = f"a worker keeps {each:.2g} of a core busy, and there are {limit.cores:g}{part}"
    work = f"which is work for {count(limit.workers, 'worker')}"
    return Bottleneck("cpu", limit.workers, f"the CPU is the bottleneck: {use}, {work}{queueing}")


def shared_bottleneck(pool: SizedPool, crew: SizedCrew) -> Bottleneck | None:
    cause = "something that the jobs share, such as a database, is the bottleneck"
    if pool.size.share.rank > 0:
        limit = crew.size.fleet_limit
        words = f"{cause}: the fleet's first master has found no use for more than {limit} workers in all"
        return None if limit is None else Bottleneck("shared", limit, words)
    if (evidence := crew.size.useful.evidence) is None:
        return None
    small, large = evidence
    more = f"{large.workers} workers did {large.per_second:.3g} jobs a second"
    return Bottleneck(
        "shared", small.workers, f"{cause}: {more}, and {small.workers} did {small.per_second:.3g}"
    )
