"""Keeps a worker within `memory`: it takes no job that would not fit, and leaves once it is over."""

import math
import resource
import time

MIB = 1024 * 1024
CHECK_SECONDS = 0.01
SAMPLE_SECONDS = 0.1
GROWTH = 4


class Memory:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._check_at = self._sample_at = 0.0
        self._least, self._peak, self._room = math.inf, 0.0, 1.0
        # At the last sample, and the most jobs that have run from one sample to the next.
        self._was_resident, self._was_running, self._most_grown = 0.0, 0, 0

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
        if self._limit and (now := time.monotonic()) >= self._sample_at:
            self._sample_at = now + SAMPLE_SECONDS
            self._sample(self._resident(), running)
        return not self._limit or running < self._room

    def _sample(self, resident: float, running: int) -> None:
        grown = min(running, self._was_running)
        self._least, self._peak = min(self._least, resident), max(self._peak, resident)
        self._most_grown = max(self._most_grown, grown)
        size = max(0.01, self._peak - self._least) / max(1, self._most_grown)
        fitting = grown + math.floor((self._limit - resident) / size) - 1
        # What ended jobs have freed may stay resident, and new jobs use it again.
        if resident < min(self._limit, self._was_resident + size / 2):
            fitting = max(fitting, min(running + 1, self._most_grown))
        # Jobs need time to show their size, so their number grows by steps.
        self._room = max(1, min(fitting, GROWTH * max(1, self._most_grown)))
        self._was_resident, self._was_running = resident, running

    def _resident(self) -> float:
        import psutil  # Slow to import, and most workers never get here.

        try:
            return psutil.Process().memory_info().rss / MIB
        except Exception:  # There is no /proc.
            return 0
