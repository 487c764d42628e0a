"""The places that heavy reads share. A read keeps its own until it is answered, even while it is parked."""

from collections.abc import Callable
from typing import Generic

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.dev.parking import Line, Request
from queen.supervisor.dev.server import Exchange

PLACES = 32
PATIENCE_SECONDS = 2

Step = Callable[[Exchange, Request], None]


class Places(Generic[Request]):
    def __init__(self, clock: IReactorTime, read: Step[Request], refuse: Step[Request]) -> None:
        self._clock, self._read, self._line = clock, read, Line(clock, refuse)
        self.taken = self.most_taken = 0

    def enter(self, exchange: Exchange, request: Request) -> None:
        if self.taken < PLACES and not self._line.waiting:
            self._admit(exchange, request)
        else:
            self._line.join(exchange, request, PATIENCE_SECONDS)

    def _admit(self, exchange: Exchange, request: Request) -> None:
        self.taken += 1
        self.most_taken = max(self.most_taken, self.taken)
        exchange.on_ended = self._leave
        self._read(exchange, request)

    def _leave(self) -> None:
        self.taken -= 1
        if self._line.waiting:
            # Not at once: whoever ended the read is in the middle of something.
            self._clock.callLater(0, self._admit_waiting)

    def _admit_waiting(self) -> None:
        while self.taken < PLACES and (exchange := next(iter(self._line.waiting), None)):
            self._admit(exchange, self._line.leave(exchange))
