"""Keeps the history from the status and the notes, and passes on the news."""

import time
from collections.abc import Callable

from twisted.logger import LogEvent, globalLogPublisher

from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.history.causes import cause_of
from queen.supervisor.history.incidents import Incidents
from queen.supervisor.history.sampler import Sampler
from queen.supervisor.history.tallies import Tallies
from queen.supervisor.history.values import Change, Event
from queen.supervisor.history.writer import Writer, left_unsettled
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.loops import Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Note
from queen.supervisor.reactor import IReactor, in_thread
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.reader import read_pop_failures
from queen.supervisor.state.verdicts import assess

# A busy master has five statuses a second, and the verdicts need not be on them all.
VERDICT_SECONDS = 0.9
# A stop waits no longer for the last write.
FLUSH_SECONDS = 0.5
# News waits no longer for what the last master left unsettled.
RECALL_SECONDS = 5
# An incident that shows again this soon after an upgrade is the one that the last master announced.
RESUME_SECONDS = 180


class Recorder(Part):
    def __init__(
        self, reactor: IReactor, policy: IView, directory: StateDirectory, announce: Callable[[Change], None]
    ) -> None:
        self._reactor, self._policy, self._directory, self._announce = reactor, policy, directory, announce
        self._sampler, self._incidents, self._writer = Sampler(), Incidents(), Writer(directory)
        self._tallies, self._recalled = Tallies(), False
        self._trouble = Trouble("history_write", "the history is being written again")
        self._unwritten: dict[object, Event] = {}
        self._status: Document = {}
        self._assess_at = self._deploy_began = self._resume_until = 0.0
        self._announced: dict[tuple[str, str, str], float] = {}

    def startService(self) -> None:
        globalLogPublisher.addObserver(self._on_log)  # type: ignore[arg-type]
        recalling = in_thread(self._reactor, lambda: left_unsettled(self._directory))
        # What is wrong with the file is said when it is written.
        recalling.addTimeout(RECALL_SECONDS, self._reactor).addErrback(lambda _: []).addCallback(self._recall)

    def stopService(self) -> None:
        globalLogPublisher.removeObserver(self._on_log)  # type: ignore[arg-type]
        self._writer.flush(FLUSH_SECONDS)

    def hand_over(self, handover: Handover) -> None:
        """If the upgrade is refused after all, the next write takes up what this one ends."""
        if self._status:
            self._record(self._status, is_last=True)
        for event in self._incidents.ongoing():
            if event.ended is None and not event.unsettled:
                began = self._announced_start(event) or event.began
                handover.incidents += [(event.code, *lane, began) for lane in event.lanes]
        self._writer.flush(FLUSH_SECONDS)

    def take_over(self, handover: Handover) -> None:
        self._announced = {(code, pool, queue): began for code, pool, queue, began in handover.incidents}
        self._resume_until = time.time() + RESUME_SECONDS

    def on_deploy(self, under_way: bool) -> None:
        self._deploy_began = time.time()

    def on_status(self, status: Document) -> None:
        self._status = status
        self._record(status, is_last=status["state"] == "stopped")

    def _record(self, status: Document, is_last: bool) -> None:
        now, epoch = self._reactor.seconds(), time.time()
        if is_last or (now >= self._assess_at and self._recalled):
            self._assess_at = now + VERDICT_SECONDS
            work = self._tallies.advance(status)
            self._sampler.add_work(work)
            # This is the master that holds the lock.
            assessed = assess(status, status, epoch, read_pop_failures(self._directory, status))
            self._take(self._incidents.observe(assessed | {"state": status["state"]}, work, now, epoch))
        step = self._sampler.observe(status, now, epoch, is_last)
        # The master's own start can wait for the first step, and leave the time to its workers.
        if step or any(event.code != "started" for event in self._unwritten.values()):
            ongoing = self._incidents.ongoing()
            if is_last:
                ongoing = [e if e.unsettled else e._replace(ended=e.ended or epoch) for e in ongoing]
            self._writer.write(step, map(self._without_secrets, [*self._unwritten.values(), *ongoing]))
            self._unwritten.clear()
        if fault := self._writer.fault:
            self._trouble.report(f"cannot write the history ({fault}); supervision goes on")
        else:
            self._trouble.clear()

    def _recall(self, events: list[Event]) -> None:
        self._recalled = True
        self._incidents.recall(events, self._reactor.seconds(), time.time())

    def _on_log(self, logged: LogEvent) -> None:
        if isinstance(note := logged.get("note"), Note) and (cause := cause_of(note)):
            at, lanes = logged["log_time"], ((logged["pool"], logged["queue"]),) if "queue" in logged else ()
            event = Event(cause.kind, cause.code, at, at, note.message, lanes, job=logged.get("kind"))
            if cause.code == "deploy_refused":
                self._incidents.refused(self._deploy_began, at, self._reactor.seconds())
            self._take(self._incidents.noted(cause, event, self._reactor.seconds()))

    def _take(self, changes: list[Change]) -> None:
        for change in changes:
            # The news of an end sums up spells that the history has one by one.
            if not change.over:
                self._unwritten[change.event.key] = change.event
            event, began = change.event, self._announced_start(change.event)
            if began and change.over:
                event = event._replace(began=began)
                for lane in event.lanes:
                    self._announced.pop((event.code, *lane), None)
            if change.news and (change.over or not began):
                self._announce(change._replace(event=self._without_secrets(event)))

    def _announced_start(self, event: Event) -> float | None:
        """When it began, if that was before an upgrade."""
        starts = [self._announced.get((event.code, *lane)) for lane in event.lanes]
        return starts[0] if starts and all(starts) and event.began < self._resume_until else None

    def _without_secrets(self, event: Event) -> Event:
        """An event may quote a worker or a broker. The errors in its costs were cleaned as they were read."""
        if event.kind == "deploy" or not (event.kind == "incident" or event.lanes):
            return event
        return event._replace(text=without_secrets(event.text, self._policy.config))
