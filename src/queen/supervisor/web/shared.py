"""Work that is done once, however many requests wait for it."""

from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

T = TypeVar("T")


class Shared(Generic[T]):
    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.done = False
        self._waiting: list[Deferred[T]] = []
        Deferred.fromCoroutine(work).addBoth(self._finish)

    def result(self) -> Deferred[T]:
        waiter: Deferred[T] = Deferred()
        if self.done:
            waiter.callback(self._outcome)
        else:
            self._waiting.append(waiter)
        return waiter

    def _finish(self, outcome: T | Failure) -> None:
        self.done, self._outcome = True, outcome
        while self._waiting:
            self._waiting.pop().callback(outcome)
