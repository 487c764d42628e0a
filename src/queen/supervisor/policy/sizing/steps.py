"""From each crew's desired size to what it is allowed now: one limited step for each cooldown."""

import math

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import UNBOUNDED, SizedCrew
from queen.supervisor.policy.timing import TICK

# An `event_driven` pool may grow this often inside its cooldown.
WOKEN_STEP_SECONDS = 1
# A crew whose brake has lifted takes no steps for this long, which covers the next depth read.
RELEASED_SECONDS = 5

Sizes = dict[SizedCrew, int]


def start_budget(pool: Pool, baseline: int, running: int, target: int) -> int:
    if pool.balance_max_shift is None:
        return pool.max_processes
    fast = math.ceil((target - running) / 2) if pool.fast_scale_up else 0
    return max(pool.balance_max_shift, baseline - running, fast)


def may_grow_when_woken(pool: SizedPool, now: float) -> bool:
    return now - pool.size.stepped_at >= WOKEN_STEP_SECONDS and pool.allowed < pool.settings.max_processes


def without_vacancies(pool: SizedPool) -> Sizes:
    """A place that nobody wants and nobody holds is given up without a step."""
    return {
        crew: min(crew.size.allowed, max(crew.size.decision.desired, len(crew.staff.running)))
        for crew in pool.crews
    }


def step(pool: SizedPool, before: Sizes, now: float) -> Sizes:
    if all(size == crew.size.decision.desired for crew, size in before.items()):
        return before
    settings, stepped_at = pool.settings, pool.size.stepped_at
    informed = settings.balance_cooldown is None or any(
        queue.answered_at > stepped_at for crew in pool.crews for queue in crew.queues
    )
    cooled = informed and now - stepped_at >= (settings.balance_cooldown or 0)
    woken = informed and pool.steps_on_pushes and now - stepped_at >= WOKEN_STEP_SECONDS
    # The brake's slow start is its own pace.
    sizes = {crew: crew.size.decision.desired if _is_braking(crew, now) else n for crew, n in before.items()}
    if cooled or not pool.strategy.follows_load:
        safe = [crew for crew in pool.crews if _may_shrink(crew, now)]
        sizes = _shrunk(sizes, safe, settings.balance_max_shift or UNBOUNDED)
    # A lowered maximum does not wait for steps, and neither does a raised minimum.
    sizes = _shrunk(sizes, list(pool.crews), sum(sizes.values()) - settings.max_processes)
    total, desired = sum(sizes.values()), sum(crew.size.decision.desired for crew in pool.crews)
    budget = start_budget(settings, pool.baseline, total, desired) if cooled or woken else 0
    most = min(max(desired, sum(before.values())), settings.max_processes)
    return _grown(sizes, min(max(budget, pool.baseline - total), most - total))


def _is_braking(crew: SizedCrew, now: float) -> bool:
    released = now - crew.brake.lifted_at < RELEASED_SECONDS
    return released or (
        crew.brake.engaged and (crew.is_stopped(now) or crew.size.allowed < crew.size.decision.desired)
    )


def _may_shrink(crew: SizedCrew, now: float) -> bool:
    """For workers that may drop a job, only an answer from a moment ago is evidence that they have none."""
    return crew.graceful or crew.size.decision.reason.forces or now - crew.depth_at <= 2 * TICK


def _shrunk(before: Sizes, crews: list[SizedCrew], budget: int) -> Sizes:
    sizes = dict(before)
    for crew in (
        sorted(crews, key=lambda crew: crew.workers_for(crew.in_hand) - before[crew]) if budget > 0 else ()
    ):
        given = max(0, min(budget, sizes[crew] - crew.size.decision.desired))
        sizes[crew] -= given
        budget -= given
    return sizes


def _grown(before: Sizes, budget: int) -> Sizes:
    places = [
        (crew, workers)
        for crew, size in before.items()
        for workers in range(size, min(crew.size.decision.desired, size + budget))
    ]
    sizes = dict(before)
    for crew, _ in sorted(places, key=lambda place: place[0].urgency(place[1]))[: max(0, budget)]:
        sizes[crew] += 1
    return sizes
