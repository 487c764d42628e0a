"""Ends a worker with a job that cannot be stopped, or a blocked event loop, once its other jobs are done."""

import math
import sys
import threading
import time
import traceback
from types import TracebackType

from queen.supervisor.worker import rules
from queen.supervisor.worker.job import JobTimeout
from queen.supervisor.worker.log import flush_output, log
from queen.supervisor.worker.reporting.files import leave_exit_marker
from queen.supervisor.worker.reporting.report import Report
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.running.after_timeout import Unsettled, end_worker
from queen.supervisor.worker.running.event_loop import CANCEL_SECONDS, THREAD_NAME, Loop
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.failures import Failures, Judgement
from queen.supervisor.worker.settling.lease_keeper import LeaseKeeper
from queen.supervisor.worker.settling.record import Record
from queen.supervisor.worker.stop import stop

# With `timeout = 0`, how long something that is no job may block the loop.
LONGEST_BLOCK = 60
BLOCKED_SECONDS = 0.2
TELLING_SECONDS = 3
STACK_DEPTH = 8


class Overrun:
    def __init__(
        self,
        settings: Settings,
        loop: Loop,
        failures: Failures,
        keeper: LeaseKeeper,
        report: Report,
    ) -> None:
        self._settings, self._loop = settings, loop
        self._failures, self._keeper, self._report = failures, keeper, report
        # The threads that have a job, or may yet take one.
        self.slots: set[int] = set()
        self._stuck: list[Run] = []
        self.is_ending = False
        self._margin = min(TELLING_SECONDS, settings.retry_after / 4)
        # For the other jobs, their verdicts, and then its own.
        self._seconds_to_end = settings.timeout + 2 * settings.verdict_seconds

    def look(self, now: float) -> float:
        """Take over the jobs that are past their time. Returns when the next will be."""
        timeout, runs = self._settings.timeout, self._report.runs
        self._loop.ping()
        blocked = self._loop.blocked_for > (timeout or LONGEST_BLOCK) + CANCEL_SECONDS
        blocked = blocked and (bool(timeout) or not any(run.task for run in runs))
        for run in runs:
            if (now >= run.deadline or (blocked and run.is_async)) and run.ending.acquire(blocking=False):
                self._report.allow(run, now + self._seconds_to_end)
                self._stuck.append(run)
                log(f"{run.job} is out of time and cannot be cancelled, so this worker will end")
        if (self._stuck or blocked) and not self.is_ending:
            self.is_ending = True
            stop.request()
            try:
                threading.Thread(target=self._end, name="queen-overrun", daemon=True).start()
            except RuntimeError:  # The host has no thread to spare.
                self._end()
        # The orderly end waits on other jobs and on the broker. It must not outlast a stuck job's lease.
        if (last_moment := self._lease_ends_at - self._margin / 2) <= now:
            log("the lease of a job that is out of time cannot be renewed, so this worker ends now")
            leave_exit_marker(self._settings, "timeout")
            child_processes.kill()
            child_processes.kill_with_worker()
        return min([last_moment, *(run.deadline for run in runs if run.deadline > now)])

    @property
    def _lease_ends_at(self) -> float:
        return min((run.lease.ends_at for run in self._stuck), default=math.inf)

    def _end(self) -> None:
        try:
            self._report.enter("busy", self._seconds_to_end)
            self._wait_for_the_rest()
            self._loop.ping()
            time.sleep(BLOCKED_SECONDS * any(run.is_async for run in self._stuck))
            fates = self._decide_fates(blocked=self._loop.blocked_for >= BLOCKED_SECONDS)
            leave_exit_marker(self._settings, "timeout")
            self._report.refresh()
            not_before = self._keeper.leave_notes({run.lease: fates[run][0] for run in fates})
            self._keeper.hand_on_all()
            self._report.enter("stopping")
            flush_output()
            jobs = [Unsettled(run.lease.delivery, fates[run][1], run.lease.ends_at) for run in fates]
            end_worker(self._settings, jobs, not_before, self._keeper.file.path)
        except Exception as fault:
            log(f"cannot give the verdict on the jobs that are out of time: {fault!r}")
            child_processes.kill()
        finally:
            child_processes.kill_with_worker()

    def _decide_fates(self, blocked: bool) -> dict[Run, tuple[Record, Verdict]]:
        timed_out, suspects = self._apportion(blocked)
        if blocked and not timed_out:
            where = "".join(traceback.format_tb(_stack(threading.main_thread().ident))).rstrip()
            log(f"a task blocks the event loop, so this worker ends. It is at:\n{where}")
        errors = {run: self._timeout_error(run, blocked) for run in timed_out}
        # They have waited long enough for their next try.
        judged = {run: self._failures.judge(run, error, backs_off=False) for run, error in errors.items()}
        fates = {}
        for run in self._stuck.copy():
            if judgement := judged.get(run):
                self._report.count(run, judgement.outcome, time.monotonic())
                # One that blocks the loop harms other jobs, so it runs alone from now on.
                fates[run] = judgement.record._replace(died_alone=blocked and run.is_async), judgement.verdict
            else:
                log(f"{run.job} is handed back, as something else held it up")
                record = run.lease.record
                fates[run] = record.after_death(alone=False) if run in suspects else record, Verdict("retry")
                self._report.end(run)
        self._tell(errors, judged)
        return fates

    def _wait_for_the_rest(self) -> None:
        give_up_at = time.monotonic() + self._settings.timeout + self._settings.verdict_seconds
        while self.slots.copy() - {run.thread for run in self._stuck}:
            if time.monotonic() >= min(give_up_at, self._lease_ends_at - self._margin):
                return
            time.sleep(0.01)

    def _apportion(self, blocked: bool) -> tuple[list[Run], list[Run]]:
        """The jobs that timed out, and those that may have blocked the loop. The rest are innocent."""
        plain = [run for run in self._stuck if not run.is_async]
        begun = [run for run in self._stuck if run.task and not (run.leftovers and run.leftovers.was_queued)]
        if not (blocked or plain or begun):
            begun = [run for run in self._stuck if run.task]
        if blocked:
            begun = [run for run in begun if run.task is self._loop.current_task] or begun
        return (plain, begun) if blocked and len(begun) > 1 else (plain + begun, [])

    def _timeout_error(self, run: Run, blocked: bool) -> JobTimeout:
        error = JobTimeout(rules.timeout_error(self._settings.timeout))
        stack = _stack(next(iter(_threads_of(run, blocked)), None))
        return error.with_traceback(stack)

    def _tell(self, errors: dict[Run, JobTimeout], judged: dict[Run, Judgement]) -> None:
        """On a thread that may be left behind, since a stuck job can hold any lock of the application's."""

        def tell() -> None:
            for run, error in errors.items():
                self._failures.tell(run, error, judged[run])
            if sentry := sys.modules.get("sentry_sdk"):
                sentry.flush(TELLING_SECONDS)  # It would do that at exit, which SIGKILL skips.

        teller = threading.Thread(target=tell, daemon=True)
        teller.start()
        teller.join(TELLING_SECONDS)
        for run in errors if teller.is_alive() else ():
            log(f"{run.job} failed on try {run.job.attempt} and {judged[run].fate}")


def _threads_of(run: Run, blocked: bool) -> list[int]:
    """Where the job's code may be running."""
    if not run.is_async:
        return [run.thread]
    threads = [threading.main_thread()] if blocked else []
    threads += [thread for thread in threading.enumerate() if thread.name.startswith(THREAD_NAME)]
    return [thread.ident for thread in threads if thread.ident]


def _stack(thread: int | None) -> TracebackType | None:
    frame, stack = sys._current_frames().get(thread or 0), None
    for _ in range(STACK_DEPTH):
        if frame:
            stack = TracebackType(stack, frame, frame.f_lasti, frame.f_lineno or 0)
            frame = frame.f_back
    return stack
