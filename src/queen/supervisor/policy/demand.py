"""From what was observed of a pool's queues to what each one asks for."""

import math
from functools import reduce
from operator import add

from attrs import evolve

from queen.supervisor.policy.allocation import Demand, workers_for
from queen.supervisor.policy.cadence import TICK
from queen.supervisor.policy.lane import UNKNOWN_BOOT_SECONDS, Lane
from queen.supervisor.policy.observations import ALONE, Depth, Share
from queen.supervisor.policy.pool import PoolState

# A queue with no worker gets one when its depth has been unknown this long: the workers' own way to the
# broker may be open when ours is not.
BLIND_SECONDS = 30
# Under `wait`, the last worker stays this long after the last job, so that a trickle finds it booted.
LAST_WORKER_SECONDS = 10
# A backlog this many jobs deep in each partition that holds it is waiting for those partitions, not for
# workers, and spare ones would not help.
DEEP_PARTITION = 3
# Forked workers boot sooner, but following the load that closely would only start and stop more of them.
QUICKEST_BOOT_SECONDS = 0.5


def demands(pool: PoolState, now: float) -> list[Demand]:
    config = pool.config
    asked = []
    for turn, lane in enumerate(pool.lanes):
        # Under `off` the first lane has every worker, and they serve all the queues.
        depth = served_depth(pool, lane) if config.strategy == "wait" else lane.depth
        if config.balance == "off" and turn and config.strategy == "wait":
            asked.append(Demand())
        elif depth is None:
            asked.append(Demand(usable=0, kept=_kept(lane, now)))
        elif config.strategy == "wait":
            asked.append(_wait_demand(lane, depth, pool.share, turn, now))
        else:
            weight = depth.pending * (1 if config.strategy == "size" else runtime_of(lane))
            asked.append(Demand(weight=weight, usable=depth.holding, asked=workers_for(config, weight)))
    if config.balance == "off":
        return _held_while_any_is_unknown(pool, asked, now)
    return asked


def served_depth(pool: PoolState, lane: Lane) -> Depth | None:
    """The depth of all that this lane's workers serve."""
    if pool.config.balance != "off":
        return lane.depth
    known = [each.depth for each in pool.lanes if each.depth]
    return reduce(add, known) if known else None


def busy_workers(lane: Lane, depth: Depth | None, share: Share) -> int:
    """What workers report, else this master's part of the leases."""
    if lane.reporting or depth is None:
        return lane.busy
    return min(len(lane.running), share.of(depth.pending if depth.leased is None else depth.leased))


def runtime_of(lane: Lane, share: Share = ALONE) -> float:
    """Seconds that one job takes, from the best source there is."""
    default = lane.pool.default_runtime_seconds
    if lane.pool.strategy != "wait":
        return lane.telemetry_runtime or default
    if share.replicas > 1:
        return lane.counted_runtime.mean or default
    learned = lane.reported_runtime.mean or lane.telemetry_runtime or lane.counted_runtime.mean
    # A job far older than the mean says that the jobs have changed before any of the new kind has finished.
    return max(learned, lane.oldest_job / 10) if learned else max(default, lane.oldest_job)


def _kept(lane: Lane, now: float) -> int:
    if lane.depth_error is None:
        return 0
    never_read = lane.depth_at == -math.inf
    blind = never_read or now - lane.failing_since >= BLIND_SECONDS
    return max(lane.desired, 1 if blind else 0)


def _held_while_any_is_unknown(pool: PoolState, asked: list[Demand], now: float) -> list[Demand]:
    """Under `off` one unknown queue stops the whole pool from shrinking, since any worker may be on it."""
    kept = max(_kept(lane, now) for lane in pool.lanes)
    if any(lane.depth_error for lane in pool.lanes):
        kept = max(kept, pool.lanes[0].desired)
    return [evolve(demand, kept=0 if i else kept) for i, demand in enumerate(asked)]


def _wait_demand(lane: Lane, depth: Depth, share: Share, turn: int, now: float) -> Demand:
    pool, alone = lane.pool, share.replicas == 1
    # Masters in a fleet must reach one total, so they use only what all see: the broker's counts.
    if alone:
        busy = busy_workers(lane, depth, share)
    elif depth.leased is None:
        busy = min(depth.pending, len(lane.running) * share.replicas)
    else:
        busy = depth.leased
    waiting = max(0, depth.pending - busy) if depth.waiting is None else depth.waiting

    reported = alone and lane.reporting
    seen_at = lane.observed_at if reported else now
    if lane.forecast_at is not None and seen_at > lane.forecast_at:
        seconds = seen_at - lane.forecast_at
        average = min(lane.busy_seconds / seconds, max(lane.size, busy)) if reported else busy
        lane.forecast.observe(average, seconds)
    lane.forecast_at, lane.busy_seconds = seen_at, 0
    if busy or waiting:
        lane.active_at = now

    runtime = runtime_of(lane, share)
    lingering = pool.scale_down_delay is None and now - lane.active_at < LAST_WORKER_SECONDS
    # A job that is leased elsewhere comes back if its worker has died.
    jobs = waiting + busy or min(1, depth.pending)
    # Counts overstate a short job's runtime, as arrivals hide its end. That is safe for a real backlog. Short
    # of one it would keep needless workers, so a fleet goes by the runtime that all its masters are told.
    usual = runtime if alone else min(runtime, pool.default_runtime_seconds)
    lead = TICK + (max(lane.boot_seconds, QUICKEST_BOOT_SECONDS) if alone else UNKNOWN_BOOT_SECONDS)
    least = int(lingering or jobs > 0)
    steady = max(lane.forecast.to_keep_up(busy, usual, pool.target_wait_seconds, lead), least)
    each = runtime if waiting > busy else usual
    needed = lane.forecast.to_catch_up(busy, waiting, each, pool.target_wait_seconds)
    asked = max(steady, needed)

    usable = depth.partitions
    if waiting and depth.holding is not None:
        needed = min(needed, max(busy, depth.holding))
        if depth.pending >= DEEP_PARTITION * depth.holding:
            usable = depth.holding
    wanted = max(steady, needed) if usable is None else min(max(steady, needed), usable)
    ours = share.of(wanted, turn)
    return Demand(
        weight=jobs * runtime if ours else 0,
        usable=usable,
        asked=asked,
        needed=share.of(min(needed, wanted), turn),
        wanted=ours,
    )
