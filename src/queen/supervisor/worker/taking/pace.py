"""The worker's side of the brake: how long the master wants it to leave between tries."""

import math
from contextlib import suppress

from queen.supervisor.worker.job import Job

FRESH_SECONDS = 0.1


class Pace:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._read_at = self._began_at = -math.inf
        self._line = 0.0, 0, 0.0
        self._streak = 0

    def gap(self, now: float) -> float:
        """The least time from the start of one try to the request for the next."""
        if self._path and now - self._read_at >= FRESH_SECONDS:
            self._read_at = now
            with suppress(OSError, ValueError), open(self._path, "rb", buffering=0) as file:
                self._line = _parse(file.read(128))
        gap, streak, slow = self._line
        return max(gap, slow) if self._streak >= streak else gap

    def delay(self, now: float) -> float:
        return self._began_at + self.gap(now) - now

    def began(self, now: float) -> None:
        self._began_at = now

    def succeeded(self) -> None:
        self._streak = 0

    def failed(self, job: Job) -> None:
        # A retry's failure says no more than the job's first did.
        self._streak += job.attempt == 1


def _parse(content: bytes) -> tuple[float, int, float]:
    line, _ = content.split(b"\n", 1)
    gap, streak, slow = line.split()
    numbers = float(gap), int(streak), float(slow)
    if not all(0 <= number < math.inf for number in numbers):
        raise ValueError(line)
    return numbers
