"""Starts that wait for a deploy to begin, so that they do not bring up the release that it replaces."""

from collections.abc import Callable
from typing import NamedTuple


class PendingStart(NamedTuple):
    proceed: Callable[[], None]
    # The policy then decides on it afresh.
    withdraw: Callable[[], None]


class HeldStarts:
    def __init__(self) -> None:
        self._starts: list[PendingStart] = []

    def add(self, start: PendingStart) -> None:
        self._starts.append(start)

    def proceed(self) -> None:
        starts, self._starts = self._starts, []
        for start in starts:
            start.proceed()

    def withdraw(self) -> None:
        starts, self._starts = self._starts, []
        for start in starts:
            start.withdraw()
