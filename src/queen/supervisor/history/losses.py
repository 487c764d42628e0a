"""How many jobs have failed for good, by queue, so that an incident can say what it cost."""

from collections import deque
from collections.abc import Mapping

from queen.supervisor.history.values import Lane
from queen.supervisor.state.documents import Document

# Jobs fail for good for about this long before a queue counts as failing.
LEAD_SECONDS = 20


class Losses:
    def __init__(self) -> None:
        self._totals: deque[tuple[float, dict[Lane, int]]] = deque()

    def observe(self, lanes: Mapping[Lane, Document], now: float) -> None:
        self._totals.append((now, {key: lane.get("dead") or 0 for key, lane in lanes.items()}))
        while now - self._totals[0][0] > LEAD_SECONDS:
            self._totals.popleft()

    def lately(self, lane: Lane) -> int:
        """The queue's total as it was a little while ago."""
        return self._totals[0][1].get(lane, 0)

    def since(self, totals: Mapping[Lane, int]) -> int:
        return sum(max(0, self._totals[-1][1].get(lane, 0) - total) for lane, total in totals.items())
