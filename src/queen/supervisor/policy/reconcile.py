"""Starts and drains workers until each lane runs its `size`, on current code. Safe to repeat.

An outdated worker is drained only once a successor has proven itself, so for a moment a lane runs more than
its size. The first successor goes alone; after it a quarter of the lane boots at a time.
"""

import math
from collections.abc import Sequence

from queen.supervisor.policy.lane import Lane, ReadReport
from queen.supervisor.policy.pace import urgency
from queen.supervisor.policy.roster import Roster

ROLL_BATCHES = 4


def reconcile(
    lanes: Sequence[Lane], roster: Roster, process_limit: int, read_report: ReadReport, now: float
) -> Lane | None:
    """Returns the lane that had to stop starting workers for lack of a slot, if one did."""
    unsettled = [lane for lane in lanes if lane.outdated or len(lane.running) != lane.size]
    for lane in unsettled:
        if not (lane.outdated and _awaits_first_lane(lane, lanes)):
            _drain_surplus(lane, roster, read_report, now)
    # A lane's only worker cannot make room for its own successor, so it has first call on a free slot.
    unsettled.sort(
        key=lambda lane: (not lane.outdated == len(lane.running) == 1, urgency(lane, len(lane.running)))
    )
    unsettled.sort(key=lambda lane: bool(lane.running) or not lane.has_backlog)
    short = None
    for lane in unsettled:
        if short is None and not _start_missing(lane, roster, process_limit, now):
            short = lane
        lane.short_of_slots = short is not None
    return short


def _awaits_first_lane(lane: Lane, lanes: Sequence[Lane]) -> bool:
    """Under `off`, the successors of every lane's workers are in the pool's first lane."""
    if lane.pool.balance != "off" or lane.queue == lane.pool.queues[0]:
        return False
    first = next(each for each in lanes if each.pool is lane.pool)
    return first.size > 0 and not any(w.proven and not w.outdated for w in first.running.values())


def _drain_surplus(lane: Lane, roster: Roster, read_report: ReadReport, now: float) -> None:
    if len(lane.running) <= lane.size:
        return
    if lane.observed_at < now:
        lane.observe(read_report, now)
    workers = list(lane.running.values())
    if lane.outdated:
        serving = sum(worker.outdated or worker.proven for worker in workers)
        roster.drain_cheapest([w for w in workers if w.outdated], serving - lane.size, "restart", now)
    current = [worker for worker in workers if not worker.outdated]
    roster.drain_cheapest(current, len(current) - lane.size, "scale_down", now)


def _start_missing(lane: Lane, roster: Roster, process_limit: int, now: float) -> bool:
    missing = lane.size - len(lane.running)
    if lane.outdated:
        current = [worker for worker in lane.running.values() if not worker.outdated]
        proven = sum(worker.proven for worker in current)
        batch = math.ceil(lane.size / ROLL_BATCHES) if proven else 1
        missing = max(missing, min(lane.size - len(current), batch - (len(current) - proven)))
    lane.cooling = [until for until in lane.cooling if until > now]
    missing -= len(lane.cooling)
    lane.clean_vacancies = max(0, min(lane.clean_vacancies, missing))
    for _ in range(missing):
        if not (lane.clean_vacancies or lane.circuit.admits(now)):
            break
        if roster.used + lane.pool.cost > process_limit:
            return False
        worker = roster.start(lane, now)
        if lane.clean_vacancies:
            lane.clean_vacancies -= 1
        else:
            lane.circuit.started(worker)
    return True
