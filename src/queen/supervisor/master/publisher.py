"""Builds the status, once for all who read it, and keeps `status.json` fresh."""

import math
import time
from collections.abc import Callable
from typing import Any

import msgspec

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Loop, Trouble
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.reader import STATUS, STATUS_BYTES
from queen.supervisor.state.status import Identity, build_status, without_worker_details

# The least time between two writes. Upstream's readers fail a read that meets one, so they are kept rare.
WORKERS_GAP_SECONDS = 0.2
DEPTH_GAP_SECONDS = 1
# However large the status, building it takes no more than this part of the master's time.
MOST_OF_THE_TIME = 0.04


class Publisher:
    def __init__(self, engine: Engine, directory: StateDirectory, identity: Identity) -> None:
        self.status: Document = {}
        # Parts of the status that the policy does not hold, by key.
        self.extras: dict[str, Callable[[], object]] = {}
        self.listeners: list[Callable[[Document], None]] = []
        self._engine, self._directory, self._identity = engine, directory, identity
        self._heartbeat = Loop(engine.reactor, self.publish)
        self._trouble = Trouble("status_write", "status.json is being written again")
        self._published_at = self._cost = 0.0
        self._due: Any = None
        self._due_within = math.inf
        self._stopped = False

    def start(self) -> None:
        config = self._engine.policy.config
        self._heartbeat.start(min(config.poll_interval, config.heartbeat_timeout / 3))

    def stop(self) -> None:
        """Write the last status."""
        self._heartbeat.stop()
        self._stopped = True
        self.publish()

    def workers_changed(self) -> None:
        self._publish_within(WORKERS_GAP_SECONDS)

    def depth_changed(self) -> None:
        self._publish_within(DEPTH_GAP_SECONDS)

    def publish(self) -> None:
        if self._due is not None and self._due.active():
            self._due.cancel()
        self._due_within = math.inf
        began = self._engine.now()
        self.status = build_status(
            self._engine.policy, self._identity, began, time.time(), stopped=self._stopped
        )
        self.status.update((key, value()) for key, value in self.extras.items())
        self._write()
        self._published_at = self._engine.now()
        self._cost = self._published_at - began
        for listener in self.listeners:
            listener(self.status)

    def _publish_within(self, gap: float) -> None:
        if self._stopped or gap >= self._due_within:
            return
        self._due_within = gap
        # Never at once: what caused this change is about to cause more.
        now = self._engine.now()
        when = max(now + 0.03, self._published_at + max(gap, min(self._cost / MOST_OF_THE_TIME, 1)))
        if self._due is None or not self._due.active():
            self._due = self._engine.reactor.callLater(when - now, self.publish)
        elif self._due.getTime() > when:
            self._due.reset(when - now)

    def _write(self) -> None:
        content = msgspec.json.encode(self.status)
        if len(content) > STATUS_BYTES:
            content = msgspec.json.encode(without_worker_details(self.status))
        try:
            self._directory.write(STATUS, content)
        except (OSError, StateError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self._trouble.report(
                f"cannot write status.json ({cause}); workers run on, and it will be retried"
            )
        else:
            self._trouble.clear()
