"""Writes the report of docs/reports.md. That happens for every job, so its JSON is put together by hand."""

import os
import threading
import time
from collections import deque
from itertools import islice
from json.encoder import encode_basestring_ascii as quoted
from typing import NamedTuple

from queen.supervisor.worker.job import Job
from queen.supervisor.worker.reporting.files import Telemetry, open_private
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.keeper import Keeper

MOST_BYTES = 16384
LONGEST_STREAK = 100
MOST_JOBS = 4
MOST_QUEUES = 64
LONGEST_NAME = 128
LONGEST_ERROR = 300


class Outcome(NamedTuple):
    succeeded: bool = False
    # "Type: message", for a try that failed.
    error: str | None = None
    dead: bool = False


SUCCESS = Outcome(succeeded=True)


class Tally:
    """Totals since the worker began."""

    def __init__(self, settings: Settings) -> None:
        self.name = quoted(settings.target[:LONGEST_NAME])
        self.jobs, self.worked = 0, 0.0
        self._succeeded = self._failed = self._dead = self._retries = self._retries_failed = self._waits = 0
        self._waited = 0.0
        # When first tries failed, since the last success began: one that was already running proves nothing.
        self._streak = deque[float](maxlen=LONGEST_STREAK)
        self._several_queues = len(settings.queues) > 1
        self._queues: dict[str, tuple[int, int, int, float]] = {}
        self._queue_members: dict[str, str] = {}
        self._failures = ""

    def add_wait(self, seconds: float) -> None:
        self._waits += 1
        self._waited += seconds

    def add(self, job: Job, outcome: Outcome, runtime: float) -> None:
        failed = outcome.error is not None
        self.jobs += 1
        self.worked += runtime
        self._succeeded += outcome.succeeded
        self._failed += failed
        self._dead += outcome.dead
        if failed and job.attempt == 1:
            self._streak.append(time.monotonic())
        while outcome.succeeded and self._streak and self._streak[0] <= time.monotonic() - runtime:
            self._streak.popleft()
        if job.attempt > 1:
            self._retries += outcome.succeeded or failed
            self._retries_failed += failed
        if outcome.error is not None:
            self._failures = (
                f',"failures":[{{"name":{self.name},"count":{self._failed},{_identity(job)},'
                f'"error":{quoted(outcome.error[:LONGEST_ERROR])}}}]'
            )
        if self._several_queues and (job.queue in self._queues or len(self._queues) < MOST_QUEUES):
            good, bad, dead, worked = self._queues.get(job.queue, (0, 0, 0, 0.0))
            totals = good + outcome.succeeded, bad + failed, dead + outcome.dead, worked + runtime
            self._queues[job.queue] = totals
            self._queue_members[job.queue] = "{}:[{},{},{},{:.6f}]".format(quoted(job.queue), *totals)

    def members(self) -> tuple[str, str, str]:
        """Parts of a JSON object: the counts, the latest failure and the queues."""
        return (
            f'"v":1,"succeeded":{self._succeeded},"failed":{self._failed},"dead":{self._dead},'
            f'"retries":{self._retries},"retries_failed":{self._retries_failed},"streak":{len(self._streak)},'
            f'"waits":{self._waits},"waited":{self._waited:.6f}',
            self._failures,
            f',"queues":{{{",".join(self._queue_members.values())}}}' if self._queues else "",
        )


class Report:
    """The jobs in hand, and what became of the others. Any thread may call it."""

    def __init__(self, settings: Settings, keeper: Keeper) -> None:
        self._path = settings.report_file
        self._descriptor: int | None = None
        self._concurrent = settings.concurrency > 1
        self._tally, self._telemetry = Tally(settings), Telemetry(settings)
        self._lock = threading.Lock()
        # Oldest first, each with its entry in the report.
        self._runs: dict[Run, str] = {}
        self._sum_of_starts = 0.0
        self._keeper = keeper
        self._backing_off_written = self._empty_polls = 0
        # What is said while there is no job in hand.
        self._state, self._since, self._limit = "starting", time.monotonic(), ""
        self._stale = False
        self._fatal = ""

    @property
    def jobs(self) -> int:
        return self._tally.jobs

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return list(self._runs)

    def enter(self, state: str, limit: float | None = None) -> None:
        with self._lock:
            self._state, self._since = state, time.monotonic()
            self._limit = "" if limit is None else f" {limit:g}"
            self._write()
            self._telemetry.flush()

    def explain_exit(self, words: str) -> None:
        """Why the worker cannot go on. It goes out with the next write."""
        self._fatal = f',"fatal":{quoted(words[:LONGEST_ERROR])}'

    def begin(self, run: Run) -> None:
        job, age = run.job, run.job.age
        waited = "" if age is None else f',"waited":{age:.3f}'
        entry = f'"name":{self._tally.name},{_identity(job)},"try":{job.attempt},"since":{run.started:.3f}'
        with self._lock:
            if age is not None and job.attempt == 1:
                self._tally.add_wait(age)
            self._runs[run] = f"{{{entry}{waited}}}"
            self._sum_of_starts += run.started
            self._write()

    def allow(self, run: Run, seconds: float) -> None:
        """The job's own time is over, and the worker needs at most this much more for it."""
        run.limit = time.monotonic() - run.started + seconds
        self._stale = True

    def count(self, job: Job, outcome: Outcome, runtime: float | None) -> None:
        """It goes out with the next write. `runtime` is None for a job that did not run."""
        with self._lock:
            self._tally.add(job, outcome, runtime or 0)
            if runtime is not None:
                self._telemetry.record(job.queue, runtime, outcome.error is not None, time.monotonic())
            self._stale = True

    def end(self, run: Run) -> None:
        """If the next job comes at once, one write serves both."""
        with self._lock:
            del self._runs[run]
            self._sum_of_starts = self._sum_of_starts - run.started if self._runs else 0
            self._since, self._stale = time.monotonic(), True

    def count_empty_poll(self) -> None:
        with self._lock:
            self._empty_polls += 1
            self._write()

    def refresh(self) -> None:
        """Write what has changed. Call it before any wait."""
        with self._lock:
            if self._stale or len(self._keeper.backing_off) != self._backing_off_written:
                self._write()

    def _write(self) -> None:
        self._stale, self._backing_off_written = False, len(self._keeper.backing_off)
        if not self._path:
            return
        state, since, limit = self._state, self._since, self._limit
        totals, failures, queues = self._tally.members()
        if self._runs and state != "stopping":
            oldest = next(iter(self._runs))
            state, since, limit = "busy", oldest.started, f" {oldest.limit:.10g}"
        totals += self._fatal
        if self._concurrent:
            totals += f',"running":{len(self._runs)}'
            if self._runs:
                totals += f',"running_since":{self._sum_of_starts / len(self._runs):.3f}'
        if self._backing_off_written:
            totals += f',"backing_off":{self._backing_off_written}'
        if self._empty_polls:
            totals += f',"polls":{self._empty_polls}'
        head = f"{state} {since:.3f} {self._tally.jobs} {self._tally.worked:.6f}{limit}\n"
        jobs = ",".join(islice(self._runs.values(), MOST_JOBS))
        text = f'{head}{{{totals}{failures}{queues},"jobs":[{jobs}]}}\n'
        if len(text) > MOST_BYTES:
            text = f'{head}{{{totals}{failures},"jobs":[{jobs}]}}\n'
            text = text if len(text) <= MOST_BYTES else f"{head}{{{totals}}}\n"
        try:
            if self._descriptor is None:
                self._descriptor = open_private(self._path)
            os.pwrite(self._descriptor, text.encode(), 0)
        except OSError:
            pass


def _identity(job: Job) -> str:
    return f'"id":{quoted(job.id[:LONGEST_NAME])},"queue":{quoted(job.queue)}'
