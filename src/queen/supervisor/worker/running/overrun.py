"""Ends a worker with a job that cannot be stopped, or a blocked event loop, once its other jobs are done."""

import sys
import threading
import time
import traceback
from types import TracebackType

from queen.supervisor.worker import rules
from queen.supervisor.worker.job import JobTimeout
from queen.supervisor.worker.log import log
from queen.supervisor.worker.parts import Parts
from queen.supervisor.worker.reporting.files import leave_exit_marker
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.running.event_loop import CANCEL_SECONDS, THREAD_NAME, Loop
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.settling.failures import Failures, Judgement

# With `timeout = 0`, how long something that is no job may block the loop.
LONGEST_BLOCK = 60
BLOCKED_SECONDS = 0.2
TELLING_SECONDS = 3
STACK_DEPTH = 8


class Overrun:
    def __init__(self, parts: Parts, loop: Loop, failures: Failures) -> None:
        self._parts, self._loop, self._failures = parts, loop, failures
        self._stuck: list[Run] = []
        self.is_ending = False
        # For the other jobs, their verdicts, and then its own.
        self._seconds_to_end = parts.settings.timeout + 2 * parts.settings.verdict_seconds

    def look(self, now: float) -> float:
        """Take over the jobs that are past their time. Returns when the next will be."""
        timeout, runs = self._parts.settings.timeout, self._parts.report.runs
        self._loop.ping()
        blocked = self._loop.blocked_for > (timeout or LONGEST_BLOCK) + CANCEL_SECONDS
        blocked = blocked and (bool(timeout) or not any(run.task for run in runs))
        for run in runs:
            if (now >= run.deadline or (blocked and run.is_async)) and run.ending.acquire(blocking=False):
                self._parts.report.allow(run, self._seconds_to_end)
                self._stuck.append(run)
                log(f"{run.job} is out of time and cannot be cancelled, so this worker will end")
        if (self._stuck or blocked) and not self.is_ending:
            self.is_ending = True
            self._parts.stop.request()
            try:
                threading.Thread(target=self._end, name="queen-overrun", daemon=True).start()
            except RuntimeError:  # The host has no thread to spare.
                self._end()
        return min((run.deadline for run in runs if run.deadline > now), default=float("inf"))

    def _end(self) -> None:
        parts = self._parts
        try:
            parts.report.enter("busy", self._seconds_to_end)
            self._wait_for_the_rest()
            self._loop.ping()
            time.sleep(BLOCKED_SECONDS * any(run.is_async for run in self._stuck))
            blocked = self._loop.blocked_for >= BLOCKED_SECONDS
            timed_out, lost = self._apportion(blocked)
            errors = {run: self._timeout_error(run, blocked) for run in timed_out}
            if blocked and not timed_out:
                where = "".join(traceback.format_tb(_stack(threading.main_thread().ident))).rstrip()
                log(f"a task blocks the event loop, so this worker ends. It is at:\n{where}")
            self._stop_programs(blocked)
            leave_exit_marker(parts.settings, "timeout")
            judged = {run: self._count(run, error) for run, error in errors.items()}
            self._tell(errors, judged)
            parts.keeper.see_backoffs_out()
            child_processes.kill()
            for run, judgement in judged.items():
                if not (blocked or judgement.outcome.dead):
                    parts.ledger.note_failure(run.lease, 0)
                parts.keeper.settle(run.lease, judgement.verdict)
            for run in set(self._stuck) - judged.keys():
                self._hand_back(run, spends_try=run in lost)
            parts.report.enter("stopping")
        finally:
            child_processes.kill_with_worker()

    def _hand_back(self, run: Run, spends_try: bool) -> None:
        log(f"{run.job} is handed back, as the event loop was blocked")
        if not spends_try:
            self._parts.ledger.note_unspent(run.lease)
        self._parts.keeper.settle(run.lease, Verdict("retry"))
        self._parts.report.end(run)

    def _wait_for_the_rest(self) -> None:
        members, settings = self._parts.company.members, self._parts.settings
        give_up_at = time.monotonic() + settings.timeout + settings.verdict_seconds
        while members.copy() - {run.thread for run in self._stuck} and time.monotonic() < give_up_at:
            time.sleep(0.01)

    def _apportion(self, blocked: bool) -> tuple[list[Run], list[Run]]:
        """The jobs that timed out, and those that may have blocked the loop. The rest are innocent."""
        plain = [run for run in self._stuck if not run.is_async]
        begun = [run for run in self._stuck if run.task]
        if blocked:
            begun = [run for run in begun if run.task is self._loop.current_task] or begun
        return (plain, begun) if blocked and len(begun) > 1 else (plain + begun, [])

    def _timeout_error(self, run: Run, blocked: bool) -> JobTimeout:
        error = JobTimeout(rules.timeout_error(self._parts.settings.timeout))
        stack = _stack(next(iter(_threads_of(run, blocked)), None))
        return error.with_traceback(stack)

    def _stop_programs(self, blocked: bool) -> None:
        if child_processes.find():
            import ctypes

            # A job that waits for a program would otherwise go on, as if the program had done its work.
            for thread in {thread for run in self._stuck for thread in _threads_of(run, blocked)}:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
            child_processes.kill()

    def _count(self, run: Run, error: JobTimeout) -> Judgement:
        # It has waited enough, and nobody would be left to end a backoff.
        judgement = self._failures.judge(run.lease, error)._replace(delay=0)
        self._parts.report.count(run.job, judgement.outcome, time.monotonic() - run.started)
        return judgement

    def _tell(self, errors: dict[Run, JobTimeout], judged: dict[Run, Judgement]) -> None:
        """On a thread that may be left behind, since a stuck job can hold any lock of the application's."""

        def tell() -> None:
            for run, error in errors.items():
                self._failures.tell(run.job, error, judged[run])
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
