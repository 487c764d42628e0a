"""Which depths to read now, and which lanes need a closer look than the regular poll gives."""

from collections import defaultdict
from collections.abc import Iterable

from queen.supervisor.policy.cadence import (
    CONNECTION_READS_PER_SECOND,
    CONNECTION_READS_PER_TICK,
    RateLimit,
)
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.pace import WOKEN_STEP_SECONDS
from queen.supervisor.policy.pool import PoolState


class Reads:
    def __init__(self) -> None:
        self._limits: defaultdict[str, RateLimit] = defaultdict(
            lambda: RateLimit(CONNECTION_READS_PER_SECOND)
        )

    def on_tick(self, pools: Iterable[PoolState], poll_interval: int, now: float) -> list[Lane]:
        regular: list[Lane] = []
        eager: defaultdict[str, list[Lane]] = defaultdict(list)
        for pool in pools:
            for lane in pool.lanes:
                if now >= lane.cadence.due:
                    regular.append(lane)
                elif pool.watched and _worth_reading(pool, lane, now):
                    eager[lane.pool.connection].append(lane)
        chosen = [lane for lane in regular if lane.cadence.possible(now)]
        for lanes in eager.values():
            lanes.sort(key=lambda lane: lane.cadence.limit.last)
            chosen += [lane for lane in lanes[:CONNECTION_READS_PER_TICK] if self._admit(lane, now)]
        for lane in chosen:
            lane.cadence.begin(poll_interval, now)
        return chosen

    def on_wake(self, pool: PoolState, lane: Lane, poll_interval: int, now: float) -> bool:
        """A push to a quiet queue is read at once; a busy queue's waits for the coming tick."""
        lane.cadence.woken = True
        quiet = not lane.running or (
            lane.depth is not None and not lane.depth.pending and not lane.forecast.load
        )
        if quiet and _worth_reading(pool, lane, now) and self._admit(lane, now):
            lane.cadence.begin(poll_interval, now)
            return True
        return False

    def _admit(self, lane: Lane, now: float) -> bool:
        limit = self._limits[lane.pool.connection]
        if not (lane.cadence.possible(now) and limit.allows(now)):
            return False
        limit.use(now)
        return True


def _worth_reading(pool: PoolState, lane: Lane, now: float) -> bool:
    if lane.depth is None or pool.paused:
        return False
    if pool.config.strategy != "wait":
        climbing = lane.size < lane.desired
        room = pool.size < pool.config.max_processes
        return (lane.cadence.woken or climbing) and room and now - pool.stepped_at >= WOKEN_STEP_SECONDS
    served_by = pool.lanes[0] if pool.config.balance == "off" else lane
    if lane.cadence.woken or lane.has_backlog:
        return True
    if served_by.reporting and pool.share.replicas == 1:
        saturated = served_by.busy > 0 and served_by.idle == 0
        # One more read when the work ends, or the status would show finished jobs until the next poll.
        just_finished = lane.depth.pending > 0 and not served_by.busy and served_by.active_at > lane.depth_at
        return saturated or just_finished
    return lane.depth.pending > 0
