"""Starts and drains workers until each crew runs its size, on current code. Safe to repeat.

An outdated worker is drained only once a successor has proven itself, so for a moment a crew runs more than
its size. The first successor goes alone; after it a quarter of the crew boots at a time.
"""

import math
from collections.abc import Mapping

from queen.supervisor.policy.workers.crew import Crew
from queen.supervisor.policy.workers.roster import Roster

ROLL_BATCHES = 4


def reconcile(sizes: Mapping[Crew, int], roster: Roster, process_limit: int, now: float) -> Crew | None:
    """`sizes` has the most urgent crew first. Returns the one that ran out of slots, if one did."""
    for crew, size in sizes.items():
        if len(crew.staff.running) > size:
            old, current = crew.split()
            serving = len(old) + sum(worker.seen.proven for worker in current)
            roster.drain_cheapest(old, serving - size, "restart", now)
            roster.drain_cheapest(current, len(current) - size, "scale_down", now)
    short = None
    for crew in sorted(sizes, key=_claim_on_a_slot):
        if short is None and not roster.fill(crew, _missing(crew, sizes[crew]), process_limit, now):
            short = crew
        roster.record_shortage(crew, short is not None)
    return short


def _claim_on_a_slot(crew: Crew) -> tuple[bool, bool]:
    """First a backlog with no worker, then a crew's only worker, which cannot make room for its successor."""
    running = len(crew.staff.running)
    return running > 0 or not crew.has_backlog, not crew.outdated == running == 1


def _missing(crew: Crew, size: int) -> int:
    missing = size - len(crew.staff.running)
    if not crew.outdated:
        return missing
    _, current = crew.split()
    proven = sum(worker.seen.proven for worker in current)
    batch = math.ceil(size / ROLL_BATCHES) if proven else 1
    return max(missing, min(size - len(current), batch - (len(current) - proven)))
