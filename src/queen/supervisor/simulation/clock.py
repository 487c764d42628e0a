"""Simulated time."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any


class Clock:
    def __init__(self, now: float = 0) -> None:
        self.now = now
        self._events: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._order = itertools.count()

    @property
    def next_at(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def after(self, seconds: float, action: Callable[..., object], *arguments: object) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def step(self) -> None:
        self.now, _, action, arguments = heapq.heappop(self._events)
        action(*arguments)

    def run_to(self, end: float) -> None:
        events = self._events
        while events and events[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(events)
            action(*arguments)
        self.now = end
