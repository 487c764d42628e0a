"""How many of a queue's partitions to ask for with its depth.

The totals are whole whatever is asked. Rows give the watch its partitions, cap a pool whose queue has few,
and count the leases of workers that take several jobs at once.
"""

import math

from queen.supervisor.broker.depth import Reading
from queen.supervisor.broker.watch import MOST_ENTRIES

# Up to this many rows cost little, and their number may be what limits a pool.
FEW_PARTITIONS = 128
RELIST_SECONDS = 30
# The broker lists no fewer.
TOTALS_ONLY = 1


class Rows:
    def __init__(self) -> None:
        self._due = -math.inf
        self._batches_seen = False

    def wanted(self, now: float) -> int:
        return MOST_ENTRIES if now >= self._due else TOTALS_ONLY

    def record(self, asked: int, reading: Reading, now: float) -> bool:
        """Returns whether the reading lists all the partitions that a watch could take."""
        count = reading.depth.partitions
        if asked == TOTALS_ONLY and count is None:
            return False
        self._batches_seen |= reading.batches
        needed = count is not None and (count <= FEW_PARTITIONS or self._batches_seen)
        self._due = now if needed else now + RELIST_SECONDS
        return True
