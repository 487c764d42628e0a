"""Starts and drains workers until each crew runs its size, on current code. Safe to repeat.

An outdated worker is drained only once a successor has proven itself, so for a moment a crew runs more than
its size. After the canary, a quarter of the crew boots at a time.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from queen.supervisor.policy.workers.crew import Crew
from queen.supervisor.policy.workers.roster import Roster

ROLL_BATCHES = 4


class Order(NamedTuple):
    size: int
    # During a roll's trial: how many of the new version run. They replace no old worker yet.
    on_trial: int | None = None


def reconcile(orders: Mapping[Crew, Order], roster: Roster, process_limit: int, now: float) -> Crew | None:
    """`orders` has the most urgent crew first. Returns the one that ran out of slots, if one did."""
    for crew, (size, on_trial) in orders.items():
        if len(crew.staff.running) > size:
            old, current = crew.split()
            successors = sum(worker.seen.proven for worker in current) if on_trial is None else 0
            roster.drain_cheapest(old, len(old) + successors - size, "restart", now)
            roster.drain_cheapest(current, len(current) - max(size, on_trial or 0), "scale_down", now)
    short = None
    for crew in sorted(orders, key=_claim_on_a_slot):
        if short is None and not roster.fill(crew, _missing(crew, *orders[crew]), process_limit, now):
            short = crew
        roster.record_shortage(crew, short is not None)
    return short


def _claim_on_a_slot(crew: Crew) -> tuple[bool, bool]:
    """First a backlog with no worker, then a crew's only worker, which cannot make room for its successor."""
    running = len(crew.staff.running)
    return running > 0 or not crew.has_backlog, not crew.outdated == running == 1


def _missing(crew: Crew, size: int, on_trial: int | None) -> int:
    if on_trial is not None:
        return on_trial - crew.staff.versions[crew.version]
    missing = size - len(crew.staff.running)
    if not crew.outdated:
        return missing
    _, current = crew.split()
    proven = sum(worker.seen.proven for worker in current)
    batch = math.ceil(size / ROLL_BATCHES) if proven else 1
    return max(missing, min(size - len(current), batch - (len(current) - proven)))
