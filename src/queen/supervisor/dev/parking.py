"""Requests that are waiting for something to happen."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IDelayedCall, IReactorTime

from queen.supervisor.dev.server import Exchange

Request = TypeVar("Request")


class Line(Generic[Request]):
    """Oldest first. One whose client goes leaves, and `on_timeout` answers one whose time is up."""

    def __init__(self, clock: IReactorTime, on_timeout: Callable[[Exchange, Request], None]) -> None:
        self._clock, self._on_timeout = clock, on_timeout
        self.waiting: OrderedDict[Exchange, Request] = OrderedDict()
        self._timers: dict[Exchange, IDelayedCall] = {}

    def join(self, exchange: Exchange, request: Request, seconds: float) -> None:
        self.waiting[exchange] = request
        self._timers[exchange] = self._clock.callLater(seconds, self.dismiss, exchange)
        exchange.on_abandoned = self.leave

    def leave(self, exchange: Exchange) -> Request:
        exchange.on_abandoned = None
        if (timer := self._timers.pop(exchange)).active():
            timer.cancel()
        return self.waiting.pop(exchange)

    def dismiss(self, exchange: Exchange) -> None:
        """Answer it as if its time were up."""
        self._on_timeout(exchange, self.leave(exchange))
