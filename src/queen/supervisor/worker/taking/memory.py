"""Keeps a worker within `memory`: it takes no job that would not fit, and leaves once it is over."""

import math
import resource
import time
from collections import deque
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MIB = 1024 * 1024
CHECK_SECONDS = 0.01
SAMPLE_SECONDS = 0.05
# A job's size is the largest of this many samples, since one that has just begun has yet to grow.
SAMPLES = 40


class Memory:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._idle = 0.0
        self._sizes = deque[float](maxlen=SAMPLES)
        self._check_at = self._sample_at = 0.0
        self._room = 1.0

    def excess(self) -> float | None:
        """The MiB that are resident, if that is too many."""
        if (now := time.monotonic()) < self._check_at:
            return None
        # The peak is far cheaper to read. It is in KiB; macOS gives bytes, and so always goes on.
        has_reached = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >= self._limit * 1024
        if has_reached and (resident := self._resident()) >= self._limit:
            return resident
        self._check_at = now + CHECK_SECONDS
        return None

    def has_room(self, running: int) -> bool:
        if not self._limit:
            return True
        if (now := time.monotonic()) >= self._sample_at or not self._idle:
            self._sample_at, resident = now + SAMPLE_SECONDS, self._resident()
            if running and self._idle:
                self._sizes.append((resident - self._idle) / running)
            else:
                self._idle = resident
            size = max(self._sizes, default=0)
            fitting = math.floor((self._limit - self._idle) / size) - 1 if size > 0 else math.inf
            # Until jobs have had time to show their size, their number only doubles from sample to sample.
            known = len(self._sizes) == SAMPLES
            self._room = min(fitting, math.inf if known else max(self._room, 2 * running))
        return running < max(1, self._room)

    def _resident(self) -> float:
        try:
            return _process().memory_info().rss / MIB
        except Exception:  # There is no /proc.
            return 0


@cache
def _process() -> "Process":
    import psutil  # Slow to import, and most workers never get here.

    return psutil.Process()
