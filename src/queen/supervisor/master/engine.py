"""Turns the policy: on every tick, and soon after anything that should not wait for one."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from twisted.logger import Logger

from queen.supervisor.master.loops import Loop
from queen.supervisor.policy.actions import Action
from queen.supervisor.policy.cadence import TICK
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.reactor import Reactor

A = TypeVar("A")

log = Logger()


class Engine:
    def __init__(self, reactor: Reactor, policy: Supervision) -> None:
        self.reactor, self.policy = reactor, policy
        self.now: Callable[[], float] = reactor.seconds
        self.before_tick: list[Callable[[], None]] = []
        self.after_pass: list[Callable[[], None]] = []
        # Called when a reload, a rollback or `scale` has changed `policy.config`, before any action on it.
        self.on_config: list[Callable[[], None]] = []
        self._handlers: defaultdict[type, list[Callable[[Any], None]]] = defaultdict(list)
        self._config = policy.config
        self._loop = Loop(reactor, self._tick)
        self._due: Any = None

    def on(self, kind: type[A], handler: Callable[[A], None]) -> None:
        self._handlers[kind].append(handler)

    def start(self) -> None:
        self._loop.start(TICK)

    def stop(self) -> None:
        self._loop.stop()

    def settle(self) -> None:
        self._perform(self.policy.settle(self.now()))

    def settle_soon(self, seconds: float = 0) -> None:
        """Many events in one turn of the reactor share one pass."""
        if self._due is None or not self._due.active():
            self._due = self.reactor.callLater(seconds, self.settle)
        elif self._due.getTime() > self.now() + seconds:
            self._due.reset(seconds)

    def _tick(self) -> None:
        call_each(self.before_tick)
        self._perform(self.policy.tick(self.now()))

    def _perform(self, actions: list[Action]) -> None:
        if self.policy.config is not self._config:
            self._config = self.policy.config
            call_each(self.on_config)
        for action in actions:
            for handler in self._handlers[type(action)]:
                try:
                    handler(action)
                except Exception:
                    log.failure("a fault in the master; supervision goes on")
        call_each(self.after_pass)


def call_each(listeners: list[Callable[[], None]]) -> None:
    for listener in listeners:
        try:
            listener()
        except Exception:
            log.failure("a fault in the master; supervision goes on")
