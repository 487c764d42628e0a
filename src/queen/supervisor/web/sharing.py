"""Slow answers, made once for all who ask at about the same time."""

from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from queen.supervisor.web.messages import Response


class Shared:
    """An answer serves for `seconds` after it was begun, or for as long as it takes to make."""

    def __init__(self, now: Callable[[], float], seconds: float) -> None:
        self._now, self._seconds = now, seconds
        self._answers: dict[Hashable, tuple[float, Deferred[Response]]] = {}

    def get(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, Response]]) -> Deferred[Response]:
        now = self._now()
        self._answers = {
            each: (begun, work)
            for each, (begun, work) in self._answers.items()
            if now - begun < self._seconds or not work.called
        }
        if key not in self._answers:
            self._answers[key] = now, Deferred.fromCoroutine(make())
        return outcome_of(self._answers[key][1])


def outcome_of(work: Deferred[Response]) -> Deferred[Response]:
    """For one more request. Awaiting `work` itself would take its outcome from the others."""
    copy: Deferred[Response] = Deferred()

    def pass_on(outcome: Response | Failure) -> Response | Failure:
        copy.callback(outcome)
        return outcome

    work.addBoth(pass_on)
    return copy
