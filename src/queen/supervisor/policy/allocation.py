"""From each queue's demand to each queue's target, inside the pool's bounds.

Workers are handed out in order of need: per-queue minima, a first worker for every queue with backlog, what
queues of unknown depth already had, demand by priority, and last the rest of `min_processes`.
"""

import heapq
import math
from collections.abc import Sequence
from functools import lru_cache

from attrs import frozen

from queen.supervisor.config.model import Pool, QueueLimits
from queen.supervisor.policy.observations import ALONE, Share

NO_LIMITS = QueueLimits()
UNBOUNDED = 2**62
Counts = tuple[int, ...]


@frozen(kw_only=True)
class Demand:
    # Unfinished work: jobs under `size`, seconds otherwise.
    weight: float = 0
    # The most workers that can lease a job, when the broker says.
    usable: int | None = None
    # The workers that this queue would have if nothing bound it.
    asked: int = 0
    # Under `wait`: workers for the jobs present, and those plus the spare ones.
    needed: int = 0
    wanted: int = 0
    # With depth unknown: the workers to keep.
    kept: int = 0


def floor_of(pool: Pool, queue: str) -> int:
    return max(pool.min_processes_per_queue, pool.limits.get(queue, NO_LIMITS).min)


def ceiling_of(pool: Pool, queue: str) -> int:
    own = pool.limits.get(queue, NO_LIMITS).max
    return pool.max_processes if own is None else own


def priority_of(pool: Pool, queue: str) -> int:
    return pool.limits.get(queue, NO_LIMITS).priority


def baseline(pool: Pool) -> int:
    """The workers that the pool runs with nothing to do."""
    if pool.balance == "simple":
        return pool.processes
    return max(pool.min_processes, sum(floor_of(pool, queue) for queue in pool.queues))


def work_per_worker(pool: Pool) -> float:
    return pool.target_jobs_per_process if pool.strategy == "size" else pool.target_clear_seconds


def workers_for(pool: Pool, weight: float) -> int:
    """What `size` or `time` asks for. An overflowing weight asks for more than any pool may have."""
    return math.ceil(min(weight / work_per_worker(pool), UNBOUNDED))


def targets(pool: Pool, demands: Sequence[Demand], most: int, share: Share = ALONE) -> Counts:
    """Workers for each of the pool's queues, at most `most` in all."""
    if pool.balance == "off":
        asked = max(_asked(pool, demands, share), demands[0].kept)
        return (max(pool.min_processes, min(asked, most)), *[0] * (len(demands) - 1))

    floors = tuple(floor_of(pool, queue) for queue in pool.queues)
    ceilings = tuple(ceiling_of(pool, queue) for queue in pool.queues)
    even = (1.0,) * len(floors)
    if pool.balance == "simple":
        covered = _fill(floors, pool.processes, tuple(min(1, ceiling) for ceiling in ceilings), even)
        return _fill(covered, pool.processes, ceilings, even)

    unserved = [i for i, d in enumerate(demands) if d.weight > 0 and not floors[i] and ceilings[i]]
    covering = sum(floors) + math.ceil(len(unserved) / share.replicas)
    asked = _asked(pool, demands, share) + sum(d.kept for d in demands)
    total = min(most, max(asked, covering, pool.min_processes))
    counts = _first_workers(pool, floors, total, unserved, share)
    counts = _fill(counts, total, _capped([d.kept for d in demands], ceilings), even)
    weights = tuple(max(d.weight, 1) for d in demands)
    if pool.strategy == "wait":
        # Equal weights give a small demand all of it, and split the rest evenly between large ones.
        for tier in _tiers(pool):
            counts = _fill(counts, total, _capped([d.needed for d in demands], ceilings, tier), even)
            counts = _fill(counts, total, _capped([d.wanted for d in demands], ceilings, tier), even)
    else:
        usable = _capped([UNBOUNDED if d.usable is None else d.usable for d in demands], ceilings)
        if total == most:
            for tier in _tiers(pool)[:-1]:
                counts = _fill(counts, total, _capped([d.asked for d in demands], usable, tier), weights)
        counts = _fill(counts, total, usable, weights)
    return _fill(counts, pool.min_processes, ceilings, even if pool.strategy == "wait" else weights)


def _asked(pool: Pool, demands: Sequence[Demand], share: Share) -> int:
    """The workers that the queues of known depth ask of this master, before the pool's bounds."""
    pairs = list(zip(demands, pool.queues, strict=True))
    if pool.strategy == "wait":
        return sum(max(demand.wanted, floor_of(pool, queue)) for demand, queue in pairs)
    pressure, unused_floors = 0.0, 0
    for demand, queue in pairs:
        own_max = pool.limits.get(queue, NO_LIMITS).max
        usable = min(
            math.inf if demand.usable is None else demand.usable,
            math.inf if own_max is None else own_max * share.replicas,
        )
        pressure += min(demand.weight, usable * work_per_worker(pool))
        unused_floors += max(0, floor_of(pool, queue) - share.of(demand.asked))
    # Upstream takes per-queue minima out of the total. They must not come out of a total that caps have cut.
    uncapped = workers_for(pool, sum(demand.weight for demand in demands))
    asked = min(share.of(uncapped), share.of(workers_for(pool, pressure)) + unused_floors)
    backlogged = sum(d.weight > 0 for d in demands) if pool.balance == "auto" else 0
    return max(asked, math.ceil(backlogged / share.replicas))


def _first_workers(pool: Pool, floors: Counts, total: int, unserved: list[int], share: Share) -> Counts:
    """Each master starts at another queue, so that together they cover all of them."""
    start = share.rank * len(unserved) // share.replicas
    order = unserved[start:] + unserved[:start]
    order.sort(key=lambda i: -priority_of(pool, pool.queues[i]))
    chosen = set(order[: max(0, total - sum(floors))])
    return tuple(floor + (i in chosen) for i, floor in enumerate(floors))


def _tiers(pool: Pool) -> list[list[bool]]:
    """For each priority, highest first, which queues have it."""
    priorities = [priority_of(pool, queue) for queue in pool.queues]
    return [[own == level for own in priorities] for level in sorted(set(priorities), reverse=True)]


def _capped(counts: Sequence[int], ceilings: Counts, tier: Sequence[bool] | None = None) -> Counts:
    capped = tuple(map(min, counts, ceilings))
    return capped if tier is None else tuple(n * member for n, member in zip(capped, tier, strict=True))


@lru_cache(maxsize=64)
def _fill(counts: Counts, total: int, ceilings: Counts, weights: tuple[float, ...]) -> Counts:
    """Raise `counts` to `total`, giving each worker to the queue with the most weight per worker."""
    filled = list(counts)
    heap = [(-weights[i] / (n + 1), i) for i, n in enumerate(counts) if n < ceilings[i]]
    heapq.heapify(heap)
    for _ in range(total - sum(counts)):
        if not heap:
            break
        i = heapq.heappop(heap)[1]
        filled[i] += 1
        if filled[i] < ceilings[i]:
            heapq.heappush(heap, (-weights[i] / (filled[i] + 1), i))
    return tuple(filled)
