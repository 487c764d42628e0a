"""From each crew's demand to each crew's target, inside the pool's bounds.

Workers are handed out in order of need: floors, a first worker for every crew with backlog, what crews of
unknown depth already had, the strategy's own rounds, and last the rest of `min_processes`.
"""

import heapq
import math
from collections.abc import Sequence
from functools import lru_cache

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Share
from queen.supervisor.policy.sizing.strategy import Claim, Strategy

Counts = tuple[int, ...]


def divide(strategy: Strategy, pool: Pool, claims: Sequence[Claim], most: int, share: Share) -> Counts:
    """Workers for each claim, at most `most` in all."""
    ceilings = tuple(pool.max_processes if claim.ceiling is None else claim.ceiling for claim in claims)
    floors = tuple(min(claim.floor, ceiling) for claim, ceiling in zip(claims, ceilings, strict=True))
    kept = [claim.demand.kept for claim in claims]
    unserved = [
        i for i, claim in enumerate(claims) if claim.demand.weight > 0 and not floors[i] and ceilings[i]
    ]
    # Under `off` one worker anywhere in a fleet serves every queue.
    covering = sum(floors) + math.ceil(len(unserved) / share.replicas) if pool.balance == "auto" else 0
    total = min(most, max(strategy.total(pool, claims, share) + sum(kept), covering, pool.min_processes))

    # Each master starts at another crew, so that together they cover all of them.
    start = share.rank * len(unserved) // share.replicas
    order = sorted(unserved[start:] + unserved[:start], key=lambda i: -claims[i].priority)
    first = set(order[: max(0, total - sum(floors))])
    counts = tuple(floor + (i in first) for i, floor in enumerate(floors))

    for reach, weights in ((kept, (1.0,) * len(claims)), *strategy.rounds(claims, full=total == most)):
        counts = _fill(counts, total, tuple(map(min, reach, ceilings)), weights)
    return _fill(counts, pool.min_processes, ceilings, weights)


@lru_cache(maxsize=64)
def _fill(counts: Counts, total: int, ceilings: Counts, weights: tuple[float, ...]) -> Counts:
    """Raise `counts` to `total`, giving each worker to the crew with the most weight per worker."""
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
