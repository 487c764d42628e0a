"""Repeating work that outlives its own faults."""

from collections.abc import Callable

from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from queen.supervisor.reactor import Reactor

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
