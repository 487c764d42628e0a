"""Writes the report of docs/reports.md."""

import os
import threading
import time
from collections.abc import Mapping
from itertools import islice

import msgspec

from queen.supervisor.worker.job import Job
from queen.supervisor.worker.log import log
from queen.supervisor.worker.reporting.files import Telemetry, open_private
from queen.supervisor.worker.reporting.kinds import LONGEST_ERROR, LONGEST_NAME, Kinds, Outcome
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.settings import Settings

MOST_BYTES = 16384
MOST_JOBS = 4
MOST_QUEUES = 64
MOST_PROBLEMS = 3
# While jobs only succeed, their kinds are encoded no more often than this.
KINDS_SECONDS = 0.08

ByKind = Mapping[tuple[str, str], int]
_encode = msgspec.json.Encoder().encode


class _JobInHand(msgspec.Struct, gc=False):
    name: str
    id: str
    queue: str
    attempt: int = msgspec.field(name="try")
    since: float


class _Details(msgspec.Struct, omit_defaults=True):
    v: int
    succeeded: int
    failed: int
    put_back: int
    dead: int
    waits: int
    waited: float
    jobs: list[_JobInHand]
    kinds: list[msgspec.Raw]
    running: int | None = None
    running_since: float = 0
    backing_off: int = 0
    polls: int = 0
    queues: dict[str, list[float]] = {}
    problems: list[str] = []
    fatal: str = ""


class Report:
    """The jobs in hand, and what became of the others. Any thread may call it."""

    def __init__(self, settings: Settings) -> None:
        self._path = settings.report_file
        self._descriptor: int | None = None
        self._length = 0
        self._is_concurrent, self._has_several_queues = settings.concurrency > 1, len(settings.queues) > 1
        self._details = _Details(1, 0, 0, 0, 0, 0, 0.0, [], [])
        self._kinds, self._telemetry = Kinds(endless=not settings.tries), Telemetry(settings)
        self._lock = threading.Lock()
        self.jobs, self._worked = 0, 0.0
        # Oldest first.
        self._runs: dict[Run, _JobInHand] = {}
        self._held: ByKind = {}
        self._set_aside: ByKind = {}
        # What is said while there is no job in hand.
        self._state, self._since, self._limit = b"starting", time.monotonic(), b""
        # Whether anything has changed since the last write, and since the kinds were last encoded.
        self._stale = self.lags = False
        self._kinds_due_at = 0.0
        # Wakes the thread that sees to whatever is due.
        self.needs_care = threading.Event()

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return list(self._runs)

    def kind_of(self, job: Job) -> str:
        with self._lock:
            return self._kinds.name_of(job)

    def enter(self, state: str, limit: float | None = None) -> None:
        with self._lock:
            self._state, self._since = state.encode(), time.monotonic()
            self._limit = b"" if limit is None else b" %g" % limit
            self._write(whole=True)
            self._telemetry.flush()

    def explain_exit(self, words: str) -> None:
        """Why the worker cannot go on. It goes out with the next write."""
        self._details.fatal = words.encode(errors="backslashreplace").decode()[:LONGEST_ERROR]

    def complain(self, words: str) -> None:
        """Say once what the worker cannot do."""
        problems = self._details.problems
        if words not in problems:
            self._details.problems, self._stale = [*problems, words][-MOST_PROBLEMS:], True
            log(words)

    def begin(self, run: Run, is_first: bool) -> None:
        job, details = run.job, self._details
        age = job.age if is_first else None
        with self._lock:
            if age is not None:
                kind = self._kinds.touch(job.queue, run.kind)
                kind.waits, kind.waited = kind.waits + 1, kind.waited + age
                details.waits, details.waited = details.waits + 1, details.waited + age
            self._runs[run] = _JobInHand(run.kind, job.id[:LONGEST_NAME], job.queue, job.attempt, run.started)
            is_due = run.started >= self._kinds_due_at
            # A job that would not be listed can wait for the write that is to come.
            if is_due or len(self._runs) <= MOST_JOBS or not self.lags:
                self._write(whole=is_due)

    def allow(self, run: Run, until: float) -> None:
        """The job's own time is over, and the worker needs at most until then to settle it."""
        run.limit = until - run.started
        self._stale = True

    def count(self, run: Run, outcome: Outcome, now: float) -> int:
        """It goes out with the next write. Returns how many jobs of its kind have missed in a row."""
        job, details = run.job, self._details
        has_run = outcome.succeeded or outcome.failed or outcome.put_back
        runtime = now - run.started if has_run else 0
        with self._lock:
            kind = self._kinds.touch(job.queue, run.kind)
            kind.add(job, outcome, run.started, runtime)
            self.jobs += 1
            self._worked += runtime
            if outcome.succeeded:
                details.succeeded += 1
            else:
                details.failed += outcome.failed
                details.put_back += outcome.put_back
                details.dead += outcome.dead
                self._kinds_due_at = 0
            if self._has_several_queues and (
                job.queue in details.queues or len(details.queues) < MOST_QUEUES
            ):
                added = outcome.succeeded, outcome.failed, outcome.dead, runtime
                totals = details.queues.get(job.queue, [0] * 4)
                details.queues[job.queue] = [old + new for old, new in zip(totals, added, strict=True)]
            if has_run:
                self._telemetry.record(job.queue, runtime, outcome.failed, now)
            self._stale = True
            return len(kind.run)

    def end(self, run: Run) -> None:
        """If the next job comes at once, one write serves both."""
        with self._lock:
            del self._runs[run]
            self._since, self._stale = time.monotonic(), True

    def count_waiting(self, total: int, held: ByKind, set_aside: ByKind) -> None:
        with self._lock:
            if (total, held, set_aside) != (self._details.backing_off, self._held, self._set_aside):
                for key, count in set_aside.items() - self._set_aside.items():
                    self._kinds.touch(*key).set_aside = count
                for key in self._held.keys() | held.keys():
                    self._kinds.touch(*key).waiting = held.get(key, 0)
                self._details.backing_off, self._held, self._set_aside = total, held, dict(set_aside)
                self._stale = True

    def count_empty_poll(self) -> None:
        with self._lock:
            self._details.polls += 1
            self._write(whole=self._stale or self.lags)

    def refresh(self) -> None:
        """Write what has changed. Call it before any wait."""
        if self._stale or self.lags:
            with self._lock:
                self._write(whole=True)

    def _write(self, whole: bool) -> None:
        self._stale = False
        if not self._path:
            return
        details, runs = self._details, self._runs
        if whole:
            self._encode_kinds()
        elif not self.lags:
            self.lags = True
            self.needs_care.set()
        state, since, limit = self._state, self._since, self._limit
        if runs and state != b"stopping":
            oldest = next(iter(runs))
            state, since, limit = b"busy", oldest.started, b" %.10g" % oldest.limit
        if self._is_concurrent:
            details.running = len(runs)
            details.running_since = sum(run.started for run in runs) / len(runs) if runs else 0
        details.jobs = list(islice(runs.values(), MOST_JOBS))
        head = b"%b %.3f %d %.6f%b\n" % (state, since, self.jobs, self._worked, limit)
        text = b"%b%b\n" % (head, _encode(details))
        if len(text) > MOST_BYTES:
            text = b"%b%b\n" % (head, self._shortened(MOST_BYTES - len(head) - 1))
        try:
            if self._descriptor is None:
                self._descriptor = open_private(self._path)
            os.pwrite(self._descriptor, text.ljust(self._length), 0)  # No half of a character is left.
            self._length = len(text)
        except OSError:
            pass

    def _encode_kinds(self) -> None:
        starts: dict[tuple[str, str], list[float]] = {}
        for run in self._runs:
            starts.setdefault((run.job.queue, run.kind), []).append(run.started)
        running = [self._kinds.touch(*key) for key in starts]
        for kind, times in zip(running, starts.values(), strict=True):
            kind.running, kind.running_since = len(times), times[0]
        self._details.kinds = [msgspec.Raw(_encode(kind)) for kind in self._kinds.latest()]
        for kind in running:
            kind.running = kind.running_since = 0
        self.lags, self._kinds_due_at = False, time.monotonic() + KINDS_SECONDS

    def _shortened(self, most: int) -> bytes:
        details = msgspec.structs.replace(self._details, kinds=self._details.kinds.copy())
        if len(_encode(details.queues)) > most // 2:
            details.queues = {}
        while len(text := _encode(details)) > most and (details.kinds or details.jobs):
            (details.kinds or details.jobs).pop()
        return text
