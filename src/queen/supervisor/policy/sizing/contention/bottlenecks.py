"""What a crew's workers are waiting for when more of them would not help, with the evidence."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import Ceiling, Reason, SizedCrew
from queen.supervisor.policy.words import count


class Bottleneck(NamedTuple):
    kind: Literal["cpu", "shared"]
    # The workers that are of use.
    workers: int
    text: str


def bottleneck_of(pool: SizedPool, crew: SizedCrew) -> Bottleneck | None:
    """Only one that binds, or would if the strategy heeded it."""
    asked = max(crew.size.decision.demand.asked, crew.size.allowed) if crew.has_backlog else 0
    if not pool.strategy.heeds_bottlenecks:
        asked = min(asked, len(crew.staff.running))
    # Cores are this master's own; what the jobs share is the whole fleet's.
    found = ((_cpu(crew), pool.most), (_shared(pool, crew), pool.most * pool.share.replicas))
    binding = [each for each, most in found if each and each.workers < min(asked, most)]
    return min(binding, key=lambda each: each.workers, default=None)


def ceilings(pool: SizedPool, crew: SizedCrew) -> Iterator[Ceiling]:
    if not pool.strategy.heeds_bottlenecks:
        return
    if cores := crew.contended.core_limit:
        words = "its first jobs are being measured, to see whether they need the CPU"
        yield _ceiling(cores.workers, _cpu(crew), words)
    if pool.share.rank and (limit := crew.size.fleet_limit):
        words = f"the trials of the fleet's first master allow {count(limit, 'worker')} in all"
        yield Ceiling(pool.share.of(limit), Reason("share", words))
    elif not pool.share.rank and (limit := crew.contended.trials.limit):
        words = f"trying {count(limit, 'worker')} for a moment, to see whether more are of any use"
        yield _ceiling(pool.share.of(limit), _shared(pool, crew), words)


def _ceiling(workers: int, found: Bottleneck | None, otherwise: str) -> Ceiling:
    return Ceiling(workers, Reason("bottleneck", found.text) if found else Reason("measuring", otherwise))


def _cpu(crew: SizedCrew) -> Bottleneck | None:
    limit, cpu = crew.contended.core_limit, crew.seen.cpu
    if limit is None or not cpu.is_settled:
        return None
    part = "" if limit.share > 0.9 * limit.cores else f", of which other queues leave it {limit.share:.2g}"
    waiting = cpu.waiting_share
    queueing = f"; its workers wait for a core {waiting:.0%} of the time" if waiting >= 0.1 else ""
    use = f"a worker keeps {cpu.cores_per_worker:.2g} of a core busy, and there are {limit.cores:g}{part}"
    work = f"which is work for {count(limit.workers, 'worker')}"
    return Bottleneck("cpu", limit.workers, f"the CPU is the bottleneck: {use}, {work}{queueing}")


def _shared(pool: SizedPool, crew: SizedCrew) -> Bottleneck | None:
    """The other masters of a fleet are not told whether a limit is proven, so they name no cause."""
    if pool.share.rank or (found := crew.contended.trials.found) is None:
        return None
    cause = "something that the jobs share, such as a database, is the bottleneck"
    proof = f"{found.times:.1f} times as long with {found.large} workers as with {found.small}"
    return Bottleneck("shared", found.workers, f"{cause}: the same jobs took {proof}")
