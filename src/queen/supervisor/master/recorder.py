"""Keeps the history from the status and the log, and passes on the news of incidents."""

import time
from collections.abc import Callable

from twisted.internet.interfaces import IReactorTime
from twisted.logger import LogEvent, globalLogPublisher

from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.history.causes import cause_of
from queen.supervisor.history.incidents import Change, Incidents
from queen.supervisor.history.sampler import Sampler
from queen.supervisor.history.values import Event
from queen.supervisor.history.writer import Writer
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.loops import Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Note
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.documents import Document
from queen.supervisor.state.reader import read_pop_failures
from queen.supervisor.state.verdicts import assess

# A busy master has five statuses a second, and the verdicts need not be on them all.
VERDICT_SECONDS = 0.9
# A stop waits no longer for the last write.
FLUSH_SECONDS = 0.5


class Recorder(Part):
    def __init__(
        self,
        clock: IReactorTime,
        policy: IView,
        directory: StateDirectory,
        announce: Callable[[Change], None],
    ) -> None:
        self._clock, self._policy, self._directory, self._announce = clock, policy, directory, announce
        self._sampler, self._incidents, self._writer = Sampler(), Incidents(), Writer(directory)
        self._trouble = Trouble("history_write", "the history is being written again")
        self._unwritten: dict[object, Event] = {}
        self._assess_at = 0.0

    def startService(self) -> None:
        globalLogPublisher.addObserver(self._on_log)  # type: ignore[arg-type]

    def stopService(self) -> None:
        globalLogPublisher.removeObserver(self._on_log)  # type: ignore[arg-type]
        self._writer.flush(FLUSH_SECONDS)

    def on_status(self, status: Document) -> None:
        now, epoch = self._clock.seconds(), time.time()
        if now >= self._assess_at:
            self._assess_at = now + VERDICT_SECONDS
            # This is the master that holds the lock.
            assessed = assess(status, status, epoch, read_pop_failures(self._directory, status))
            self._take(self._incidents.observe(assessed | {"state": status["state"]}, now, epoch))
        step = self._sampler.observe(status, now, epoch)
        # The master's own start can wait for the first step, and leave the time to its workers.
        if step or any(event.code != "started" for event in self._unwritten.values()):
            ongoing = self._incidents.ongoing()
            if status["state"] == "stopped":
                ongoing = [event._replace(ended=event.ended or epoch) for event in ongoing]
            events = [*self._unwritten.values(), *ongoing]
            self._writer.write(step, map(self._without_secrets, events))
            self._unwritten.clear()
        if fault := self._writer.fault:
            self._trouble.report(f"cannot write the history ({fault}); supervision goes on")
        else:
            self._trouble.clear()

    def _on_log(self, event: LogEvent) -> None:
        if isinstance(note := event.get("note"), Note) and (cause := cause_of(note)):
            lane = (event["pool"], event["queue"]) if "queue" in event else None
            now = self._clock.seconds()
            self._take(self._incidents.noted(cause, note.message, lane, now, event["log_time"]))

    def _take(self, changes: list[Change]) -> None:
        for change in changes:
            self._unwritten[change.event.key] = change.event
            if change.news:
                self._announce(change._replace(event=self._without_secrets(change.event)))

    def _without_secrets(self, event: Event) -> Event:
        """An incident may quote a worker or a broker."""
        if event.kind != "incident":
            return event
        return event._replace(text=without_secrets(event.text, self._policy.config))
