"""Work that repeats or takes many turns, and outlives its own faults."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from queen.supervisor.reactor import SLICE_SECONDS, Reactor

T = TypeVar("T")

log = Logger()


class Trouble:
    """Says what is wrong once, and says when it is over."""

    def __init__(self, event: str, recovered: str) -> None:
        self.fault: str | None = None
        self._event, self._recovered = event, recovered

    def report(self, fault: str) -> None:
        if self.fault is None:
            log.warn("{text}", text=fault, event=f"{self._event}_failed")
        self.fault = fault

    def clear(self) -> None:
        if self.fault is not None:
            self.fault = None
            log.info("{text}", text=self._recovered, event=f"{self._event}_recovered")


class Loop:
    """A `LoopingCall` stops for good at its first exception; this one logs it and goes on."""

    def __init__(self, reactor: Reactor, work: Callable[[], object]) -> None:
        self._work, self._failing = work, False
        self._call = LoopingCall(self._guarded)
        self._call.clock = reactor

    def start(self, seconds: float, *, now: bool = True) -> None:
        if not self._call.running or self._call.interval != seconds:
            self.stop()
            self._call.start(seconds, now)

    def stop(self) -> None:
        if self._call.running:
            self._call.stop()

    def _guarded(self) -> None:
        try:
            self._work()
        except Exception:
            if not self._failing:
                log.failure("a fault in the master; supervision goes on")
            self._failing = True
        else:
            self._failing = False


class Backlog(Generic[T]):
    """Handles items in order, and gives the reactor a turn after each slice of time."""

    def __init__(self, reactor: Reactor, handle: Callable[[T], None]) -> None:
        self.items: deque[T] = deque()
        self._reactor, self._handle, self._due = reactor, handle, False

    def add(self, item: T) -> None:
        self.items.append(item)
        self._schedule()

    def _schedule(self) -> None:
        if self.items and not self._due:
            self._due = True
            self._reactor.callLater(0, self._handle_some)

    def _handle_some(self) -> None:
        until = self._reactor.seconds() + SLICE_SECONDS
        try:
            while self.items and self._reactor.seconds() < until:
                self._handle(self.items.popleft())
        finally:
            self._due = False
            self._schedule()
