"""A worker's life: take a job, run it, give the verdict, and go on until a limit or a signal."""

import resource
import time

from queen.supervisor.worker import rules
from queen.supervisor.worker.application import JobFunction
from queen.supervisor.worker.broker import Broker, Job
from queen.supervisor.worker.files import Telemetry, leave_exit_marker
from queen.supervisor.worker.intake import Intake
from queen.supervisor.worker.keeper import Keeper, Run
from queen.supervisor.worker.lease import Lease
from queen.supervisor.worker.log import log
from queen.supervisor.worker.report import Report
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.runner import Runner
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.stop import Stop

MEMORY_EXIT_STATUS = 12
MIB = 1024 * 1024


class Consumer:
    def __init__(self, settings: Settings, function: JobFunction, report: Report, stop: Stop) -> None:
        self._settings = settings
        self._report = report
        self._stop = stop
        self._runner = Runner(function, settings.timeout)
        self._broker = Broker(settings)
        self._intake = Intake(settings, self._broker, stop, self._runner.loop)
        self._keeper = Keeper(settings, on_overrun=self._record_overrun, on_kill=report.stopping)
        self._telemetry = Telemetry(settings)
        self._exit_status = 0

    def run(self) -> int:
        """Consume, and return the exit status."""
        self._stop.listen()
        self._keeper.start()
        self._report.idle()
        try:
            return self._consume()
        finally:
            self._close()

    def _consume(self) -> int:
        job = self._runner.complete(self._intake.next_job())
        while job:
            lease = Lease(job, self._settings.retry_after)
            verdict = self._refuse(job) or self._run(lease)
            job = self._runner.complete(self._move_on(lease, verdict))
        return self._exit_status

    async def _move_on(self, lease: Lease, verdict: Verdict) -> Job | None:
        """All that lies between two jobs, in one run of the loop, since starting it takes time."""
        if self._settings.backoff and verdict.status in ("retry", "failed"):
            self._keeper.back_off(lease, verdict)
        else:
            await lease.settle(self._broker, verdict)
        if self._outgrew_memory():
            leave_exit_marker(self._settings, "memory")
            self._exit_status = MEMORY_EXIT_STATUS
            return None
        if self._report.jobs == self._settings.max_jobs:
            return None
        self._report.idle()
        await self._intake.pause(self._settings.rest)
        return await self._intake.next_job()

    def _refuse(self, job: Job) -> Verdict | None:
        if verdict := rules.verdict_before_running(job.attempt, self._settings.tries):
            log(f"{job} is dead-lettered without running: {verdict.error}")
            self._report.count_job(0)
            self._report.busy(timeout=0)
        return verdict

    def _run(self, lease: Lease) -> Verdict:
        job, tries = lease.job, self._settings.tries
        self._report.busy(self._settings.timeout)
        run = self._keeper.begin(lease)
        failure = self._runner.call(run)
        self._keeper.end(run)
        self._stop.listen()
        self._record(run, failed=failure is not None)
        verdict = rules.verdict_after_running(failure.error if failure else None, job.attempt, tries)
        if failure:
            fate = "is dead-lettered" if verdict.status == "dlq" else "will be retried"
            log(f"{job} failed on try {job.attempt or 1} and {fate}: {failure.details}")
        return verdict

    def _record(self, run: Run, failed: bool) -> None:
        now = time.monotonic()
        self._report.count_job(now - run.started)
        # The verdict may have to wait out an outage, which the master must not take for a frozen job.
        self._report.busy(timeout=0)
        self._telemetry.record(run.lease.job.queue, now - run.started, failed, now)

    def _record_overrun(self, run: Run) -> None:
        """On the keeper's thread, while the main thread is stuck in the job."""
        self._record(run, failed=True)
        self._telemetry.flush()
        leave_exit_marker(self._settings, "timeout")

    def _outgrew_memory(self) -> bool:
        # The peak is far cheaper to read. It is in KiB; macOS gives bytes, and so always goes on.
        if not 0 < self._settings.memory * 1024 <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            return False
        import psutil  # Slow to import, and most workers never get here.

        try:
            resident = psutil.Process().memory_info().rss / MIB
        except (OSError, psutil.Error):
            return False
        if resident < self._settings.memory:
            return False
        log(f"leaving: {resident:.0f} MiB are resident, and memory is {self._settings.memory}")
        return True

    def _close(self) -> None:
        self._intake.close()
        if self._keeper.is_backing_off:
            self._report.busy(timeout=0)
            self._runner.complete(self._keeper.hand_back(self._broker))
        self._report.stopping()
        self._telemetry.flush()
        self._runner.complete(self._broker.close())
        self._runner.close()
