"""Work that repeats or takes many turns, and outlives its own faults."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall
from twisted.logger import Logger
from twisted.python.failure import Failure

from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.events import Kept
from queen.supervisor.reactor import SLICE_SECONDS, Timer

T = TypeVar("T")

FAULT = "a fault in the master; supervision goes on"

log = Logger()


def log_fault(error: Exception) -> None:
    log.failure(FAULT, Failure(error))


class Trouble:
    """Says what is wrong once, and says when it is over."""

    def __init__(self, event: str, recovered: str, kept_as: Kept | None = None) -> None:
        self.fault: str | None = None
        self._event, self._recovered, self._kept_as = event, recovered, kept_as

    def report(self, fault: str) -> None:
        if self.fault is None and self._kept_as:
            say(Note("warn", self._kept_as, fault))
        elif self.fault is None:
            log.warn("{text}", text=fault, event=f"{self._event}_failed")
        self.fault = fault

    def clear(self) -> None:
        if self.fault is not None:
            self.fault = None
            log.info("{text}", text=self._recovered, event=f"{self._event}_recovered")


class Loop:
    """A `LoopingCall` stops for good at its first exception; this one logs it and goes on."""

    def __init__(self, clock: IReactorTime, work: Callable[[], object]) -> None:
        self._work, self.failing = work, False
        self._call = LoopingCall(self._guarded)
        self._call.clock = clock

    def start(self, seconds: float) -> None:
        if not self._call.running or self._call.interval != seconds:
            self.stop()
            self._call.start(seconds)

    def stop(self) -> None:
        if self._call.running:
            self._call.stop()

    def _guarded(self) -> None:
        try:
            self._work()
        except Exception:
            if not self.failing:
                log.failure(FAULT)
            self.failing = True
        else:
            self.failing = False


class Backlog(Generic[T]):
    """Handles items in order, and gives the reactor a turn after each slice of time."""

    def __init__(self, clock: IReactorTime, handle: Callable[[T], None]) -> None:
        self.items: deque[T] = deque()
        self._clock, self._handle, self._timer = clock, handle, Timer(clock, self._handle_some)

    def add(self, item: T) -> None:
        self.items.append(item)
        self._timer.within(0)

    def _handle_some(self) -> None:
        until = self._clock.seconds() + SLICE_SECONDS
        try:
            while self.items and self._clock.seconds() < until:
                self._handle(self.items.popleft())
        finally:
            if self.items:
                self._timer.within(0)
