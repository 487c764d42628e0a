"""Builds the status, once for all who read it, and keeps `status.json` fresh."""

import time

import msgspec
from twisted.internet.interfaces import IReactorTime

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Loop, Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Note
from queen.supervisor.reactor import Timer
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.reader import STATUS, STATUS_BYTES
from queen.supervisor.state.status import Identity, build_status, without_worker_details

# The least time between two writes. Upstream's readers fail a read that meets one, so they are kept rare.
WORKERS_GAP_SECONDS = 0.2
DEPTH_GAP_SECONDS = 1
# However large the status, building it takes no more than this part of the master's time.
MOST_OF_THE_TIME = 0.04
# Never at once: what caused one change is about to cause more.
GATHER_SECONDS = 0.03


class Publisher(Part):
    actions = (Note,)

    def __init__(
        self, clock: IReactorTime, engine: Engine, identity: Identity, directory: StateDirectory
    ) -> None:
        self._clock, self._engine, self._identity, self._directory = clock, engine, identity, directory
        self._heartbeat, self._soon = Loop(clock, self.publish), Timer(clock, self.publish)
        self._trouble = Trouble("status_write", "status.json is being written again", "status_write_failed")
        self._published_at = self._cost = 0.0
        self._stopped = False

    def on_change(self) -> None:
        config = self._engine.config
        self._heartbeat.start(min(config.poll_interval, config.heartbeat_timeout / 3))

    startService = on_change

    def stopService(self) -> None:
        """Write the last status."""
        self._heartbeat.stop()
        self._stopped = True
        self.publish()

    def hand_over(self, handover: Handover) -> None:
        """The next master counts on from the reports as last read, so the history must know those."""
        self.publish()

    def on_action(self, note: Note) -> None:
        self.workers_changed()

    def workers_changed(self) -> None:
        self._publish_within(WORKERS_GAP_SECONDS)

    def depth_changed(self) -> None:
        self._publish_within(DEPTH_GAP_SECONDS)

    def publish(self) -> Document:
        self._soon.cancel()
        began = self._clock.seconds()
        # The heartbeat stands still while the policy's ticks fail, so every reader sees a stuck master.
        epoch = time.time() - self._engine.stalled_seconds
        status = build_status(self._engine.policy, self._identity, began, epoch, stopped=self._stopped)
        for part in self.parent.parts:
            part.amend_status(status)
        self._write(status)
        self._published_at = self._clock.seconds()
        self._cost = self._published_at - began
        self.parent.tell(lambda part: part.on_status(status))
        return status

    def _publish_within(self, gap: float) -> None:
        if not self._stopped:
            due = self._published_at + max(gap, min(self._cost / MOST_OF_THE_TIME, 1))
            self._soon.within(max(GATHER_SECONDS, due - self._clock.seconds()))

    def _write(self, status: Document) -> None:
        content = msgspec.json.encode(status)
        if len(content) > STATUS_BYTES:
            content = msgspec.json.encode(without_worker_details(status))
        try:
            self._directory.write(STATUS, content)
        except (OSError, StateError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self._trouble.report(
                f"cannot write status.json ({cause}); workers run on, and it will be retried"
            )
        else:
            self._trouble.clear()
