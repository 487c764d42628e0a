"""Sets each lane's `desired`: its target, or more while a shrink is held back."""

import math

from queen.supervisor.policy import allocation
from queen.supervisor.policy.demand import busy_workers, demands, runtime_of, served_depth
from queen.supervisor.policy.lane import Bound, Lane
from queen.supervisor.policy.pool import PoolState

# With no `scale_down_delay`, `wait` keeps a worker for twice as long as another would take to boot.
HOLD_BOOTS = 2
HOLD_SECONDS = (1, 30)
# A shortage of this many square roots of a lane's size comes and goes by itself.
CHANCE = 2


def size_pool(pool: PoolState, now: float) -> None:
    config = pool.config
    asked = demands(pool, now)
    most = config.max_processes
    if pool.memory_ceiling is not None:
        most = min(most, max(pool.memory_ceiling, allocation.baseline(config), 1))
    targets = allocation.targets(config, asked, most, pool.share)
    full = sum(targets) >= most
    for lane, demand, target in zip(pool.lanes, asked, targets, strict=True):
        lane.demand, lane.target = demand, target
        lane.bound = _bound(pool, lane, full, most)
        _hold(pool, lane, now)
    _make_room(pool, most)


def hold_seconds(lane: Lane) -> float:
    if lane.pool.scale_down_delay is not None:
        return lane.pool.scale_down_delay
    return min(max(HOLD_BOOTS * lane.boot_seconds, HOLD_SECONDS[0]), HOLD_SECONDS[1])


def _hold(pool: PoolState, lane: Lane, now: float) -> None:
    """Falling demand shrinks a lane late, and not into work."""
    config, depth = pool.config, served_depth(pool, lane)
    lane.rebalancing = lane.rebalancing and lane.size > lane.target
    if config.balance == "simple" or lane.rebalancing:
        lane.desired = lane.target
        return
    busy = busy_workers(lane, depth, pool.share)
    if pool.share.replicas > 1 and depth and depth.leased is not None:
        # Each host has all its few workers busy now and then, so their own peaks add up to too many.
        busy = min(busy, pool.share.of(depth.leased))
    peak = lane.hold.peak(max(lane.target, busy), hold_seconds(lane), now)
    held = min(lane.size, peak)
    bound: Bound = "hold"
    if held < lane.size and not lane.graceful and (depth is None or depth.may_be_leased):
        held, bound = lane.size, "lease"
    held = min(held, allocation.ceiling_of(config, lane.queue))
    lane.desired = max(lane.target, held)
    if held > lane.target:
        lane.bound = bound


def _make_room(pool: PoolState, most: int) -> None:
    """In a full pool, held workers go to the lanes that are below their target."""
    excess = sum(lane.desired for lane in pool.lanes) - most
    if excess <= 0:
        return
    donors = [lane for lane in pool.lanes if lane.desired > lane.target]
    donors.sort(key=lambda lane: (lane.bound == "lease", lane.busy - lane.desired))
    short = [lane for lane in pool.lanes if lane.target > lane.size]
    if pool.config.strategy == "wait":
        # A move costs a boot, and by its end a shortage that was mere chance has passed.
        excess = _leave_short([lane for lane in short if _is_short_by_chance(lane, donors)], excess)
    for donor in donors:
        if donor.bound == "lease":
            # A worker that may drop its job is not taken for the sake of a mere spare one.
            excess = _leave_short([lane for lane in short if not lane.has_backlog], excess)
        excess -= _cut(donor, donor.target, excess)


def _is_short_by_chance(lane: Lane, donors: list[Lane]) -> bool:
    own, *others = (allocation.priority_of(lane.pool, each.queue) for each in (lane, *donors))
    if any(own > other for other in others):
        return False
    if not lane.has_backlog:
        return True
    slight = lane.demand.needed - lane.size <= CHANCE * math.sqrt(lane.size)
    passing = runtime_of(lane) <= 2 * hold_seconds(lane)
    return slight and passing and all(donor.size <= 2 * lane.size for donor in donors)


def _leave_short(lanes: list[Lane], excess: int) -> int:
    for lane in lanes:
        excess -= _cut(lane, max(lane.size, allocation.floor_of(lane.pool, lane.queue)), excess)
    return excess


def _cut(lane: Lane, least: int, most_taken: int) -> int:
    taken = max(0, min(most_taken, lane.desired - least))
    if taken:
        lane.desired, lane.bound = lane.desired - taken, "pool_max"
    return taken


def _bound(pool: PoolState, lane: Lane, full: bool, most: int) -> Bound:
    config, demand, target = pool.config, lane.demand, lane.target
    asked = demand.asked
    if config.balance == "simple":
        return "fixed"
    if config.balance == "off":
        if lane is not pool.lanes[0]:
            return "first_queue"
        asked = sum(each.demand.asked for each in pool.lanes[1:]) + demand.asked
    if lane.depth_error:
        return "unknown_depth"
    if target >= asked:
        at_minimum = target > asked and (config.min_processes or allocation.floor_of(config, lane.queue))
        return "minimum" if at_minimum else "demand"
    if demand.usable is not None and demand.usable <= target:
        return "partitions"
    if config.max_processes > target >= allocation.ceiling_of(config, lane.queue):
        return "queue_max"
    if full:
        return "pool_max" if most == config.max_processes else "memory"
    if pool.share.replicas > 1:
        return "share"
    return "partitions" if config.strategy == "wait" else "demand"
