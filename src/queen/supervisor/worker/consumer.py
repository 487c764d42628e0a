"""A worker's life: take a job, run it, give the verdict, and go on until a limit or a signal.

Each of `concurrency` slots is a thread that does that with blocking calls. It runs a plain function
itself, and gives an async one to the event loop, so a blocked loop never holds up a verdict. With one
slot and a plain function, the slot is the main thread.
"""

import itertools
import resource
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from queen.supervisor.worker import hooks, rules
from queen.supervisor.worker.integrations import django_support
from queen.supervisor.worker.log import Fatal, discard_unread_output, log
from queen.supervisor.worker.parts import Parts
from queen.supervisor.worker.reporting.files import MasterLife, leave_exit_marker
from queen.supervisor.worker.reporting.report import SUCCESS, Outcome
from queen.supervisor.worker.rules import COMPLETED, Verdict
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.running.application import JobFunction
from queen.supervisor.worker.running.event_loop import Loop, start_thread
from queen.supervisor.worker.running.overrun import BLOCKED_SECONDS, Overrun
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.running.runner import Runner
from queen.supervisor.worker.settling.failures import Failures
from queen.supervisor.worker.settling.keeper import LONGEST_STAY, TOLERATED_DELAY
from queen.supervisor.worker.settling.lease import RENEWALS_PER_LEASE, Lease
from queen.supervisor.worker.taking.intake import Intake

MEMORY_EXIT_STATUS = 12
MIB = 1024 * 1024
LONGEST_PATROL = 1.0
SHORTEST_PATROL = 0.02


class Consumer:
    def __init__(self, parts: Parts, function: JobFunction) -> None:
        self._parts, self._settings = parts, parts.settings
        self._loop = Loop(self._settings.concurrency)
        self._runner = Runner(function, self._settings.timeout, self._loop)
        self._failures = Failures(parts, self._runner)
        self._overrun = Overrun(parts, self._loop, self._failures)
        self._intake = Intake(parts, can_run=lambda: self._loop.blocked_for < BLOCKED_SECONDS)
        self._master = MasterLife(self._settings.master_file)
        self._tickets = itertools.count(1)
        self._slots: list[threading.Thread] = []
        self._adding = threading.Lock()
        self._exit_status = 0
        self._fault: BaseException | None = None

    def run(self) -> int:
        """Consume, and return the exit status."""
        self._start()
        if self._settings.concurrency == 1:
            self._serve(until=lambda: self._runner.needs_loop)
        if self._settings.concurrency > 1 or self._runner.needs_loop:
            self._loop.serve_during(self._serve_and_wind_down)
        else:
            self._wind_down()
        while self._overrun.is_ending:
            time.sleep(1)
        self._close()
        if self._fault:
            raise self._fault
        return self._exit_status

    def _start(self) -> None:
        for hook in hooks.at_start:
            try:
                self._runner.call_hook(hook)
            except (Exception, SystemExit) as error:
                raise Fatal("an on_start hook failed", error) from None
        self._check_master()
        self._parts.report.enter("idle")
        start_thread(self._patrol)

    def _serve_and_wind_down(self) -> None:
        self._serve()
        for slot in self._slots:  # Each is listed by the one before it.
            slot.join()
        self._wind_down()

    def _serve(self, until: Callable[[], bool] = bool) -> None:
        """One slot. It starts the next when it first has a job."""
        company, max_jobs, first = self._parts.company, self._settings.max_jobs, True
        try:
            while not (until() or 0 < max_jobs < next(self._tickets)) and (
                lease := self._intake.next_lease()
            ):
                if first:
                    first = False
                    self._add_slot()
                self._handle(lease)
                company.leave()
                if self._settings.memory:
                    self._check_memory()
                if self._settings.rest and not 0 < max_jobs <= self._parts.report.jobs:
                    self._intake.pause(self._settings.rest)
        except BaseException as fault:
            self._fault = self._fault or fault
            self._parts.stop.request()
        finally:
            company.give_up_claim()
            company.leave()

    def _add_slot(self) -> None:
        try:
            with self._adding:
                if len(self._slots) + 1 < self._settings.concurrency:
                    self._slots.append(start_thread(self._serve))
        except RuntimeError as error:
            log(f"running only {len(self._slots) + 1} jobs at once: {error}")

    def _handle(self, lease: Lease) -> None:
        parts, job = self._parts, lease.job
        if refusal := self._refusal(lease):
            self._failures.log_error("%s is dead-lettered without running: %s", str(job), refusal.error)
            parts.keeper.settle(lease, refusal)
            parts.report.count(job, Outcome(dead=True), None)
            parts.report.refresh()
            return
        run = Run(lease, self._settings.timeout)
        parts.report.begin(run)
        error = self._runner.call(run)
        run.ending.acquire()  # This never returns if the job was declared stuck: the process is to be killed.
        runtime = time.monotonic() - run.started
        # The verdict may have to wait out an outage, which the master must not take for a frozen job.
        parts.report.allow(run, self._settings.verdict_seconds)
        if error is None:
            parts.pace.succeeded()
            parts.report.count(job, SUCCESS, runtime)
            parts.keeper.settle(lease, COMPLETED)
        else:
            self._fail(lease, error, runtime)
        parts.report.end(run)

    def _refusal(self, lease: Lease) -> Verdict | None:
        if lease.delivery.unreadable:
            return Verdict("dlq", lease.delivery.unreadable)
        return rules.verdict_before_running(lease.attempt, self._settings.tries)

    def _fail(self, lease: Lease, error: BaseException, runtime: float) -> None:
        parts, judgement = self._parts, self._failures.judge(lease, error)
        if judgement.outcome.error is not None:
            parts.pace.failed(lease.job)
        parts.report.count(lease.job, judgement.outcome, runtime)
        self._failures.tell(lease.job, error, judgement)
        if not judgement.outcome.dead:
            parts.ledger.note_failure(lease, judgement.delay)
        parts.keeper.settle(lease, judgement.verdict, judgement.delay)

    def _patrol(self) -> None:
        """The thread that does what cannot wait for a job to return."""
        parts, settings = self._parts, self._settings
        period = min(LONGEST_PATROL, settings.retry_after / RENEWALS_PER_LEASE, settings.timeout or 1)
        due_at = time.monotonic() + period
        while True:
            time.sleep(SHORTEST_PATROL)
            parts.keeper.changed.wait(due_at - time.monotonic())
            parts.keeper.changed.clear()
            now = time.monotonic()
            due_at = min(now + period, self._overrun.look(now), parts.keeper.tend(now))
            parts.report.refresh()
            self._check_master()
            discard_unread_output()

    def _check_master(self) -> None:
        if not self._master.has_ended and self._master.check():
            log("leaving: the master has gone")
            self._parts.stop.request()

    def _check_memory(self) -> None:
        # The peak is far cheaper to read. It is in KiB; macOS gives bytes, and so always goes on.
        limit = self._settings.memory
        if self._exit_status or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < limit * 1024:
            return
        import psutil  # Slow to import, and most workers never get here.

        try:
            resident = psutil.Process().memory_info().rss / MIB
        except (OSError, psutil.Error):
            return
        if resident >= limit:
            self._exit_status = MEMORY_EXIT_STATUS
            self._parts.stop.request()
            log(f"leaving: {resident:.0f} MiB are resident, and memory is {limit}")
            leave_exit_marker(self._settings, "memory")

    def _wind_down(self) -> None:
        self._intake.close()
        if self._parts.keeper.backing_off:
            # The jobs may have failed for want of a connection, so the stay must not take one up.
            with suppress(Exception):
                django_support.close_connections()
            self._parts.report.enter("busy", LONGEST_STAY + TOLERATED_DELAY)
            self._parts.keeper.see_backoffs_out()

    def _close(self) -> None:
        self._parts.report.enter("stopping")
        for hook in reversed(hooks.at_exit):
            try:
                self._runner.call_hook(hook)
            except (Exception, SystemExit) as error:
                self._failures.log_error("an on_exit hook failed", error=error)
        self._parts.broker.close()
        self._loop.close()
        if self._master.check():
            child_processes.kill()  # Nobody else is left to.
