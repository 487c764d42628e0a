"""Long polls that are waiting for something to happen."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from typing import Generic, TypeVar

import attrs
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from queen.supervisor.dev.server import Exchange

Key = TypeVar("Key", bound=Hashable)
Request = TypeVar("Request")


@attrs.define(eq=False)
class Parked(Generic[Key, Request]):
    exchange: Exchange
    request: Request
    keys: Collection[Key]
    timer: IDelayedCall = attrs.field(init=False)


class Parking(Generic[Key, Request]):
    """One line of requests for each key, oldest first. `on_timeout` answers those that wait in vain."""

    def __init__(self, clock: IReactorTime, on_timeout: Callable[[Exchange, Request], None]) -> None:
        self._clock = clock
        self._on_timeout = on_timeout
        self._lines: dict[Key, OrderedDict[Parked[Key, Request], None]] = {}
        self.count = 0

    def park(self, exchange: Exchange, request: Request, keys: Collection[Key], seconds: float) -> None:
        parked = Parked(exchange, request, keys)
        parked.timer = self._clock.callLater(seconds, self.dismiss, parked)
        exchange.on_abandoned = lambda: self.remove(parked)
        for key in keys:
            self._lines.setdefault(key, OrderedDict())[parked] = None
        self.count += 1

    def first(self, key: Key) -> Parked[Key, Request] | None:
        line = self._lines.get(key)
        return next(iter(line)) if line else None

    def remove(self, parked: Parked[Key, Request]) -> None:
        parked.exchange.on_abandoned = None
        if parked.timer.active():
            parked.timer.cancel()
        for key in parked.keys:
            del self._lines[key][parked]
            if not self._lines[key]:
                del self._lines[key]
        self.count -= 1

    def dismiss(self, parked: Parked[Key, Request]) -> None:
        """Answer it as if its time were up."""
        self.remove(parked)
        self._on_timeout(parked.exchange, parked.request)

    def dismiss_line(self, key: Key) -> None:
        while parked := self.first(key):
            self.dismiss(parked)

    def occupied(self) -> list[Key]:
        return list(self._lines)
