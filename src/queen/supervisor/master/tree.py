"""The service tree: its services start in order, stop in reverse, and hear what happens through it."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from twisted.application.service import MultiService, Service
from twisted.internet.defer import Deferred, TimeoutError, maybeDeferred
from twisted.logger import Logger

from queen.supervisor.master.loops import FAULT
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover

log = Logger()


class Part(Service):
    """A service that hears the master's events. It overrides those that it needs."""

    parent: "Tree"
    # The types of action that `on_action` is given.
    actions: tuple[type, ...] = ()
    # Ticks are most of an idle master's work, so a part hears none before this time.
    next_tick = math.inf

    def on_action(self, action: Any) -> None: ...

    def on_tick(self, now: float) -> None:
        """The policy is about to tick."""

    def on_change(self) -> None:
        """The configuration, the state or a pool's pause has changed. No action has followed yet."""

    def on_deploy(self, under_way: bool) -> None: ...

    def on_roll(self) -> None:
        """A deploy is about to try its release."""

    def on_status(self, status: Document) -> None: ...

    def is_busy(self) -> bool:
        """Whether an upgrade had better wait a moment."""
        return False

    def hand_over(self, handover: Handover) -> None:
        """The last word before an upgrade, in place of `stopService`. It may raise `Refused`."""

    def take_over(self, handover: Handover) -> None:
        """The first word after one, before `startService`."""

    def amend_status(self, status: Document) -> None: ...


class Tree(MultiService):
    parts: tuple[Part, ...] = ()
    # Those that have been caught, and wait for the reactor's next turn.
    unheard_signals: tuple[int, ...] = ()

    def addService(self, service: Service) -> None:
        if isinstance(service, Part):
            self.parts += (service,)
        super().addService(service)  # type: ignore[no-untyped-call]

    def tick(self, now: float) -> None:
        self.tell(lambda part: part.on_tick(now), [part for part in self.parts if now >= part.next_tick])

    def tell(self, event: Callable[[Part], None], parts: Iterable[Part] | None = None) -> None:
        """One part's fault does not keep the event from the others."""
        for part in self.parts if parts is None else parts:
            try:
                event(part)
            except Exception:
                log.failure(FAULT)

    def perform(self, action: object) -> None:
        takers = [part for part in self.parts if isinstance(action, part.actions)]
        self.tell(lambda part: part.on_action(action), takers)

    def stopService(self) -> Deferred[None]:
        return Deferred.fromCoroutine(self._stop_in_turn())

    async def _stop_in_turn(self) -> None:
        """`MultiService` stops them all at once, but a drain needs the services that started earlier."""
        for service in reversed(list(self)):
            with log.failuresHandled("a fault while stopping"), suppress(TimeoutError):
                await maybeDeferred(service.stopService)
        self.running = False
