"""Answers that are made once for all who ask, so that more pollers cost no more work."""

from collections.abc import Callable, Hashable
from typing import Any

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.python.failure import Failure

from queen.supervisor.web.messages import Response

MOST_KEPT = 16


class Shared:
    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[object, Deferred[Response]]] = {}

    def get(self, key: Hashable, edition: object, make: Callable[[], Any]) -> Deferred[Response]:
        """An answer serves until the `edition` changes, or for as long as it takes to make."""
        self._answers = {
            each: (its_edition, work)
            for each, (its_edition, work) in self._answers.items()
            if its_edition == edition or not work.called
        }
        _, work = entry = self._answers.get(key) or (edition, maybeDeferred(make))
        if len(self._answers) < MOST_KEPT:
            self._answers[key] = entry
        # Awaiting `work` itself would take its outcome from the others.
        copy: Deferred[Response] = Deferred()

        def pass_on(outcome: Response | Failure) -> Response | Failure:
            copy.callback(outcome)
            return outcome

        work.addBoth(pass_on)
        return copy
