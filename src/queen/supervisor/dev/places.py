"""The places that heavy reads share. A read keeps its own until it is answered, even while it is parked."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.parking import Parking
from queen.supervisor.dev.server import Exchange

PLACES = 32
PATIENCE_SECONDS = 2


class Read(NamedTuple):
    route: str
    run: Callable[[], None]


class Places:
    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._waiting: Parking[None, Read] = Parking(clock, self._refuse)
        self.taken = 0
        self.most_taken = 0
        self.refused = Counter(depth=0, fetch=0)  # by route

    def enter(self, exchange: Exchange, read: Read) -> None:
        if self.taken < PLACES and not self._waiting.count:
            self._admit(exchange, read)
        else:
            self._waiting.park(exchange, read, [None], PATIENCE_SECONDS)

    def _admit(self, exchange: Exchange, read: Read) -> None:
        self.taken += 1
        self.most_taken = max(self.most_taken, self.taken)
        exchange.on_ended = self._leave
        read.run()

    def _leave(self) -> None:
        self.taken -= 1
        if self._waiting.count:
            # Not at once: whoever ended the read is in the middle of something.
            self._clock.callLater(0, self._admit_waiting)

    def _admit_waiting(self) -> None:
        while self.taken < PLACES and (parked := self._waiting.first(None)):
            self._waiting.remove(parked)
            self._admit(parked.exchange, parked.request)

    def _refuse(self, exchange: Exchange, read: Read) -> None:
        self.refused[read.route] += 1
        exchange.refuse(Refusal(503, f"all {PLACES} places for heavy reads are taken", code="busy"))
