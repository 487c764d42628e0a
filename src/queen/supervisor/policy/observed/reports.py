"""What workers' reports have shown: of one worker, of the program that it runs, and of its crew."""

import math
from collections.abc import Iterable

from attrs import define, field

from queen.supervisor.policy.observations import Report
from queen.supervisor.policy.observed.runtime import Runtime

# A worker that reports nothing has proven itself by staying up this long...
SILENT_PROOF_SECONDS = 3
# ...unless the same program has reported before: then it is more likely still booting.
BOOT_SECONDS = 30
# What a boot is taken to last until one has been reported.
UNKNOWN_BOOT_SECONDS = 1


@define(eq=False)
class ObservedProgram:
    reporting: bool = False
    boot_seconds: float = UNKNOWN_BOOT_SECONDS


@define(eq=False)
class ObservedWorker:
    program: ObservedProgram
    # None until it has a process.
    started_at: float | None = None
    report: Report | None = None
    # When the reported activity began, on the master's clock.
    since: float = 0
    read_at: float = -math.inf
    busy_at: float = -math.inf
    # Its time in jobs, the one in hand included.
    busy_seconds: float = 0
    # It has shown that it can boot, so the worker it succeeds may go.
    proven: bool = False
    resident_bytes: int | None = None

    @property
    def in_hand(self) -> int:
        """The jobs that it is running."""
        return int(self.report is not None and self.report.activity == "busy")

    @property
    def idle(self) -> bool:
        return self.report is not None and self.report.activity == "idle"

    @property
    def jobs(self) -> int:
        return self.report.jobs if self.report else 0

    def record_start(self, now: float) -> None:
        self.started_at = now

    def record_memory(self, resident_bytes: int) -> None:
        self.resident_bytes = resident_bytes

    def record_report(self, report: Report, now: float) -> None:
        started_at = now if self.started_at is None else self.started_at
        if report is not self.report and report != self.report:
            # The change came after our last read, whatever the worker's own clock says.
            self.since = min(now, max(report.since, self.read_at, started_at)) if report.since else now
            self.report, self.program.reporting = report, True
        self.read_at, self.busy_seconds = now, report.worked
        if report.activity == "busy":
            self.busy_at = now
            self.busy_seconds += now - self.since
        if not self.proven and (report.activity in ("idle", "busy") or report.jobs):
            self.proven = True
            if not report.jobs:
                self.program.boot_seconds = self.since - started_at

    def record_silence(self, now: float) -> None:
        if self.proven or self.report is not None or self.started_at is None:
            return
        if now - self.started_at >= (BOOT_SECONDS if self.program.reporting else SILENT_PROOF_SECONDS):
            self.proven, self.program.reporting = True, False


@define(eq=False)
class ObservedCrew:
    # Its running workers, as last counted.
    counted_at: float = -math.inf
    jobs_in_hand: int = 0
    ready_workers: int = 0
    oldest_job_seconds: float = 0
    # Totals over all the workers that it has had.
    jobs_finished: int = 0
    job_seconds: float = 0
    worked_at: float = -math.inf
    runtime: Runtime = field(factory=Runtime)

    def record_report(self, worker: ObservedWorker, report: Report | None, now: float) -> None:
        if report is None:
            worker.record_silence(now)
            return
        before, busy_before = worker.report, worker.busy_seconds
        worker.record_report(report, now)
        self.job_seconds += max(0, worker.busy_seconds - busy_before)
        if (finished := report.jobs - (before.jobs if before else 0)) > 0:
            self.jobs_finished += finished
            self.worked_at = now
            seconds = report.worked - (before.worked if before else 0)
            self.runtime = self.runtime.plus(finished, max(0, seconds))

    def count(self, running: Iterable[ObservedWorker], now: float) -> None:
        in_hand, ready, oldest = 0, 0, now
        for worker in running:
            if jobs := worker.in_hand:
                in_hand, ready, oldest = in_hand + jobs, ready + 1, min(oldest, worker.since)
            else:
                ready += worker.idle
        self.jobs_in_hand, self.ready_workers = in_hand, ready
        self.oldest_job_seconds, self.counted_at = now - oldest, now
        if in_hand:
            self.worked_at = now
