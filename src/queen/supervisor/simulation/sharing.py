"""Jobs that slow each other down, because they share cores or a service."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Given the jobs that are running and the time, how many jobs' worth of work gets done each second.
Curve = Callable[[int, float], float]


def limited_to(most: float) -> Curve:
    return lambda running, _: min(running, most)


class Sharing(Generic[T]):
    """Running jobs advance at one speed, so each ends when their common progress has grown by its runtime."""

    def __init__(self, curve: Curve) -> None:
        self._curve, self._order = curve, itertools.count()
        self._running: list[tuple[float, int, T]] = []
        self._progress = self._at = 0.0
        self._speed = 1.0

    def progress(self, now: float) -> float:
        return self._progress + self._speed * (now - self._at)

    def next_end(self) -> float:
        return self._at + (self._running[0][0] - self._progress) / self._speed if self._running else math.inf

    def add(self, job: T, runtime: float, now: float) -> None:
        heapq.heappush(self._running, (self.progress(now) + runtime, next(self._order), job))
        self._change_speed(now)

    def pop(self, now: float) -> T:
        job = heapq.heappop(self._running)[2]
        self._change_speed(now)
        return job

    def _change_speed(self, now: float) -> None:
        self._progress, self._at, running = self.progress(now), now, len(self._running)
        self._speed = self._curve(running, now) / running if running else 1
