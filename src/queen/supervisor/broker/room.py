"""How long a watch may hold one of a node's few places for heavy reads.

A parked fetch keeps its place, and depth reads need the same places. The broker serves those that wait in
order, and refuses them after two seconds. Masters need not know of each other to stay clear of that:

- A park is brief, and is called off when it is overdue. So a read finds a place in time behind any number.
- It is long only after a depth read beside it was answered at once, which shows that a place is left over.
- A master whose depth read or fetch is kept waiting stops parking for a while, and only glances.
"""

import math
from collections.abc import Callable

# Together, these two are well short of the broker's patience.
BRIEF_PARK_SECONDS = 1
OVERDUE_SECONDS = 0.5
LONG_PARK_SECONDS = 20
# An answer this close to the quickest so far has not waited for a place.
AT_ONCE_SECONDS = 0.05
FIRST_ABSENCE_SECONDS = 10
LONGEST_ABSENCE_SECONDS = 300
# Having parked this long undisturbed, a master starts again from the shortest absence.
CALM_SECONDS = 600


class Room:
    def __init__(self, chance: Callable[[], float]) -> None:
        """`chance` gives a number from 0 to 1. It keeps the masters that left together from returning so."""
        self._chance = chance
        self._quickest = math.inf
        self._place_to_spare = False
        self._absence: float = FIRST_ABSENCE_SECONDS
        self._absent_until = -math.inf

    def park_seconds(self, now: float) -> float:
        if now < self._absent_until:
            return 0
        return LONG_PARK_SECONDS if self._place_to_spare else BRIEF_PARK_SECONDS

    def is_calm(self, now: float) -> bool:
        return now - self._absent_until > CALM_SECONDS

    def record_read(self, seconds: float, *, beside_a_park: bool) -> None:
        self._quickest = min(self._quickest, seconds)
        if beside_a_park and seconds <= self._quickest + AT_ONCE_SECONDS:
            self._place_to_spare = True

    def record_leaving(self) -> None:
        """Another master may take the place meanwhile."""
        self._place_to_spare = False

    def record_crowding(self, now: float) -> None:
        self.record_leaving()
        if self.is_calm(now):
            self._absence = FIRST_ABSENCE_SECONDS
        elif now >= self._absent_until:
            self._absence = min(2 * self._absence, LONGEST_ABSENCE_SECONDS)
        self._absent_until = max(self._absent_until, now + self._absence * (1 + self._chance()))
