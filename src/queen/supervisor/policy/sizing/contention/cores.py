"""How many workers of each crew the host's cores can keep busy. All pools share them."""

import math
from collections.abc import Collection

from queen.supervisor.policy.sizing.contention.contended import CoreLimit
from queen.supervisor.policy.sizing.size import SizedCrew

# Jobs that partly wait do so at random moments, so it takes this many more of them to keep a core busy.
OVERBOOKING = 0.5
# Until a crew's jobs have been measured it has one worker for each core, but for no longer than this.
MEASURING_SECONDS = 1.5
# A ceiling stays as it is within this factor, or noise would start and stop workers.
STEADY = 1.25


def core_limits(crews: Collection[SizedCrew], cores: float, now: float) -> dict[SizedCrew, CoreLimit | None]:
    """Each gets what the others leave, and at least an equal part."""
    needs = {
        crew: each * (crew.size.decision.demand.asked if crew.has_backlog else crew.workers_for(crew.in_hand))
        for crew in crews
        if (each := crew.seen.cpu.cores_per_worker) is not None
    }
    fair, left = cores, cores
    for place, need in enumerate(sorted(needs.values())):
        fair = left / (len(needs) - place)
        if need > fair:
            break
        left -= need
    taken = sum(min(need, fair) for need in needs.values())
    limits: dict[SizedCrew, CoreLimit | None] = {}
    for crew in crews:
        each, before = crew.seen.cpu.cores_per_worker, crew.contended.core_limit
        if each is None:
            measuring = now - crew.contended.first_burst_at < MEASURING_SECONDS
            limits[crew] = CoreLimit(math.ceil(cores), cores, cores) if measuring else None
            continue
        share = max(
            fair if needs[crew] > fair else 0, cores - taken + min(needs[crew], fair), cores / len(needs)
        )
        workers = share / max(each, 1e-4) * (1 + OVERBOOKING * max(0, 1 - each))
        steady = before and before.workers / STEADY <= workers <= before.workers * STEADY
        limits[crew] = CoreLimit(
            before.workers if before and steady else max(1, math.ceil(workers - 0.3)), share, cores
        )
    return limits
