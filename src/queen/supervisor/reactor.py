"""The reactor that the edges are given, and a timer on it."""

import select
import sys
import threading
from collections.abc import Callable
from typing import TypeVar, cast

from twisted.internet import interfaces
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

T = TypeVar("T")

# Work on thousands of things gives the reactor a turn this often.
SLICE_SECONDS = 0.004


class IReactor(
    interfaces.IReactorCore,
    interfaces.IReactorFDSet,
    interfaces.IReactorFromThreads,
    interfaces.IReactorSocket,
    interfaces.IReactorTime,
    interfaces.IReactorUNIX,
):
    """What every reactor on POSIX provides."""


def installed_reactor() -> IReactor:
    """On macOS Twisted would choose `select`, which fails past 1,024 descriptors. `twistd -r` still wins."""
    if hasattr(select, "kqueue") and "twisted.internet.reactor" not in sys.modules:
        from twisted.internet import kqreactor

        kqreactor.install()
    from twisted.internet import reactor

    return cast(IReactor, reactor)


def in_thread(reactor: IReactor, work: Callable[[], T]) -> Deferred[T]:
    """Unlike with Twisted's own threads, the master does not wait for this one before it exits."""
    done: Deferred[T] = Deferred()

    def run() -> None:
        try:
            outcome: T | Failure = work()
        except Exception:
            outcome = Failure()
        reactor.callFromThread(done.callback, outcome)

    threading.Thread(target=run, daemon=True).start()
    return done


class Timer:
    """At most one pending call of `work`."""

    def __init__(self, clock: interfaces.IReactorTime, work: Callable[[], object]) -> None:
        self._clock, self._work = clock, work
        self._call: interfaces.IDelayedCall | None = None

    def within(self, seconds: float) -> None:
        """A call that is already due sooner stands."""
        if self._call is None or not self._call.active():
            self._call = self._clock.callLater(seconds, self._work)
        elif self._call.getTime() > self._clock.seconds() + seconds:
            self._call.reset(seconds)

    def cancel(self) -> None:
        if self._call is not None and self._call.active():
            self._call.cancel()
