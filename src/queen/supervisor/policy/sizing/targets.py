"""From what has been observed of a pool to each crew's target."""

import math

from queen.supervisor.policy.sizing import limits
from queen.supervisor.policy.sizing.division import divide
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import Decision, Demand, SizedCrew
from queen.supervisor.policy.sizing.strategy import Claim

# A crew with no worker gets one when a depth has been unknown this long: the workers' own way to the broker
# may be open when ours is not.
BLIND_SECONDS = 30
# With a depth unknown, a crew doubles once all its workers have been busy for this long.
SATURATED_SECONDS = 1


def targets(pool: SizedPool, now: float) -> list[Decision]:
    ceilings = [limits.ceiling_of(pool, crew, now) for crew in pool.crews]
    claims = [
        Claim(_demand(pool, crew, turn, now), crew.floor, ceiling and ceiling.workers, crew.limits.priority)
        for turn, (crew, ceiling) in enumerate(zip(pool.crews, ceilings, strict=True))
    ]
    most = pool.most
    counts = divide(pool.strategy, pool.settings, claims, most, pool.share)
    full = sum(counts) >= most
    return [
        Decision(
            claim.demand,
            target,
            target,
            limits.why_target(pool, crew, claim.demand, target, ceiling, full=full, now=now),
        )
        for crew, claim, ceiling, target in zip(pool.crews, claims, ceilings, counts, strict=True)
    ]


def _demand(pool: SizedPool, crew: SizedCrew, turn: int, now: float) -> Demand:
    depth = crew.depth
    demand = pool.strategy.demand(crew, depth, turn, now) if depth else Demand(usable=0)
    failing = [queue for queue in crew.queues if queue.error]
    if not (failing and pool.strategy.follows_load):
        return demand
    # One unknown queue stops a whole crew from shrinking, since any of its workers may be on it.
    blind = any(
        queue.depth_at == -math.inf or now - queue.failing_since >= BLIND_SECONDS for queue in failing
    )
    return Demand(
        usable=0, kept=max(crew.size.decision.desired, int(blind), demand.wanted, _by_reports(crew, now))
    )


def _by_reports(crew: SizedCrew, now: float) -> int:
    """Workers that find a job each time they ask are all the sign of a backlog that there is."""
    seen, running = crew.seen, len(crew.staff.running)
    full = seen.ready_workers >= running and seen.jobs_in_hand > (crew.settings.concurrency - 1) * running
    since = max(seen.saturated_since, crew.staff.grew_at + crew.version.program.boot_seconds)
    return 2 * running if crew.reporting and full and now - since >= SATURATED_SECONDS else 0
