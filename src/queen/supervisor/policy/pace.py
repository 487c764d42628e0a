"""Moves each lane's `size` towards its `desired`, one limited step for each cooldown."""

import math

from queen.supervisor.config.model import Pool
from queen.supervisor.policy import allocation
from queen.supervisor.policy.cadence import TICK
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.pool import PoolState

# An `event_driven` pool may grow this often inside its cooldown.
WOKEN_STEP_SECONDS = 1
# Bounds that take workers whatever they are doing.
OVERRIDES = ("fixed", "queue_max", "pool_max", "memory", "share")


def start_budget(pool: Pool, running: int, target: int) -> int:
    if pool.balance_max_shift is None:
        return pool.max_processes
    fast = math.ceil((target - running) / 2) if pool.fast_scale_up else 0
    return max(pool.balance_max_shift, allocation.baseline(pool) - running, fast)


def step(pool: PoolState, now: float) -> None:
    config, lanes = pool.config, pool.lanes
    for lane in lanes:
        # A place that nobody wants and nobody holds is given up without a step.
        lane.size = min(lane.size, max(lane.desired, len(lane.running)))
    if all(lane.size == lane.desired for lane in lanes):
        return

    cooldown, elapsed = config.balance_cooldown or 0, now - pool.stepped_at
    informed = config.balance_cooldown is None or pool.read_at > pool.stepped_at
    cooled = informed and elapsed >= cooldown
    woken = informed and pool.watched and config.strategy != "wait" and elapsed >= WOKEN_STEP_SECONDS
    before = [lane.size for lane in lanes]
    if cooled or config.balance == "simple":
        safe = [lane for lane in lanes if _may_shrink(lane, now)]
        _shrink(safe, config.balance_max_shift or allocation.UNBOUNDED)
    # A lowered maximum does not wait for steps, and neither does a raised minimum.
    _shrink(lanes, pool.size - config.max_processes)
    desired = sum(lane.desired for lane in lanes)
    budget = start_budget(config, pool.size, desired) if cooled or woken else 0
    budget = max(budget, allocation.baseline(config) - pool.size)
    _grow(pool, min(budget, max(desired, sum(before)) - pool.size, config.max_processes - pool.size))
    if before != [lane.size for lane in lanes]:
        pool.stepped_at = now


def urgency(lane: Lane, workers: int) -> tuple[bool, bool, int, float]:
    """Sorts first the lane whose next worker matters most, given that it has `workers`."""
    starved = workers == 0 and lane.has_backlog
    below_floor = workers < allocation.floor_of(lane.pool, lane.queue)
    priority = allocation.priority_of(lane.pool, lane.queue)
    return not starved, not below_floor, -priority, workers / max(lane.desired, 1)


def _may_shrink(lane: Lane, now: float) -> bool:
    """For workers that may drop a job, only an answer from a moment ago is evidence that they have none."""
    return lane.graceful or lane.bound in OVERRIDES or now - lane.depth_at <= 2 * TICK


def _shrink(lanes: list[Lane], budget: int) -> None:
    for lane in sorted(lanes, key=lambda lane: lane.busy - lane.size):
        given = max(0, min(budget, lane.size - lane.desired))
        lane.size -= given
        budget -= given


def _grow(pool: PoolState, budget: int) -> None:
    places = [
        (urgency(lane, workers), index)
        for index, lane in enumerate(pool.lanes)
        for workers in range(lane.size, min(lane.desired, lane.size + budget))
    ]
    for _, index in sorted(places)[: max(0, budget)]:
        pool.lanes[index].size += 1
