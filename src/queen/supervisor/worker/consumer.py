"""A worker's life: take a job, run it, settle it, and go on until a limit or a signal.

Each of `concurrency` slots is a thread that does that with blocking calls. It runs a plain function
itself, and gives an async one to the event loop, so a blocked loop never holds up a verdict. With one
slot and a plain function, the slot is the main thread.
"""

import itertools
import threading
import time
from collections.abc import Callable

from queen.supervisor.worker import hooks
from queen.supervisor.worker.broker.client import Broker
from queen.supervisor.worker.log import Fatal, log, tend_output
from queen.supervisor.worker.reporting.files import MasterLife, leave_exit_marker
from queen.supervisor.worker.reporting.kinds import SUCCESS, Outcome
from queen.supervisor.worker.reporting.report import KINDS_SECONDS, Report
from queen.supervisor.worker.rules import COMPLETED
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.running.application import JobFunction
from queen.supervisor.worker.running.event_loop import Loop, start_thread
from queen.supervisor.worker.running.overrun import BLOCKED_SECONDS, Overrun
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.running.runner import Runner
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.failures import Failures
from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.lease_keeper import LeaseKeeper
from queen.supervisor.worker.stop import stop
from queen.supervisor.worker.taking.intake import Intake
from queen.supervisor.worker.taking.memory import Memory
from queen.supervisor.worker.taking.turns import Turns

MEMORY_EXIT_STATUS = 12
# However many leases there are to look at, the patrol rests for this many times as long as it works.
PATROL_REST = 10


class Consumer:
    def __init__(self, settings: Settings, broker: Broker, report: Report, function: JobFunction) -> None:
        self._settings, self._broker, self._report = settings, broker, report
        self._loop = Loop(settings.concurrency)
        self._runner = Runner(function, settings, self._loop, report)
        self._failures = Failures(settings, broker, self._runner)
        self._turns = Turns(settings.turns_file, settings.bell_file)
        self._keeper = LeaseKeeper(settings, broker, self._turns, report)
        self._overrun = Overrun(settings, self._loop, self._failures, self._keeper, report)
        self._intake = Intake(settings, broker, self._keeper, report, self._can_run)
        self._memory, self._master = Memory(settings.memory), MasterLife(settings.master_file)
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
        try:
            self._runner.start()
        except (Exception, SystemExit) as error:
            raise Fatal("an on_start hook failed", error) from None
        if (limit := self._settings.memory) and self._memory.excess():
            self._report.complain(
                f"memory is {limit} MiB, less than a worker starts with, so each does one job"
            )
        self._check_master()
        self._report.enter("idle")
        tend_output()
        start_thread(self._patrol)

    def _serve_and_wind_down(self) -> None:
        self._serve()
        for slot in self._slots:  # Each is listed by the one before it.
            slot.join()
        self._wind_down()

    def _serve(self, until: Callable[[], bool] = bool) -> None:
        """One slot. It starts the next when it first has a job."""
        settings, max_jobs, first = self._settings, self._settings.max_jobs, True
        self._overrun.slots.add(threading.get_ident())
        try:
            while not (until() or 0 < max_jobs < next(self._tickets)) and (
                lease := self._intake.next_lease()
            ):
                if first:
                    first = False
                    self._add_slot()
                self._handle(lease)
                if settings.memory:
                    self._check_memory()
                if settings.rest and not 0 < max_jobs <= self._report.jobs:
                    self._intake.pause(settings.rest)
        except BaseException as fault:
            self._fault = self._fault or fault
            stop.request()
        finally:
            self._overrun.slots.discard(threading.get_ident())

    def _add_slot(self) -> None:
        try:
            with self._adding:
                if len(self._slots) + 1 < self._settings.concurrency:
                    self._slots.append(start_thread(self._serve))
        except RuntimeError as error:
            log(f"running only {len(self._slots) + 1} jobs at once: {error}")

    def _can_run(self) -> bool:
        if self._settings.concurrency > 1 and not self._memory.has_room(len(self._keeper.leases.running)):
            return False
        return self._loop.blocked_for < BLOCKED_SECONDS

    def _handle(self, lease: Lease) -> None:
        report, run = self._report, self._runner.prepare(lease)
        if lease.state == "settling":
            self._refuse(run)
            return
        report.begin(run, is_first=run.job.attempt == 1 and not lease.record.due_at)
        error = self._runner.call(run)
        run.ending.acquire()  # This never returns if the job was declared stuck: the process is to be killed.
        ended = time.monotonic()
        # The verdict may have to wait out an outage, which the master must not take for a frozen job.
        report.allow(run, ended + self._settings.verdict_seconds)
        if error is None:
            report.count(run, SUCCESS, ended)
            self._keeper.conclude(lease, COMPLETED)
        else:
            judgement = self._failures.judge(run, error)
            self._failures.tell(run, error, judgement)
            self._count_failure(run, judgement.outcome, ended)
            if judgement.outcome.dead:
                self._keeper.conclude(lease, judgement.verdict, judgement.record)
            else:
                self._keeper.put_back(lease, judgement.record, ended + judgement.delay)
        report.end(run)

    def _refuse(self, run: Run) -> None:
        judgement = self._failures.refuse(run)
        if self._keeper.conclude(run.lease, judgement.verdict, judgement.record):
            self._count_failure(run, judgement.outcome, run.started)

    def _count_failure(self, run: Run, outcome: Outcome, ended: float) -> None:
        misses = self._report.count(run, outcome, ended)
        # The master may hold its kind, which must happen before this job or another has a further try.
        if outcome.missed and self._turns.must_ring(run.job.queue, run.kind, misses):
            self._report.refresh()
            self._turns.ring()

    def _patrol(self) -> None:
        """The thread that does what cannot wait for a job to return."""
        settings, needs_care = self._settings, self._report.needs_care
        period = min(self._keeper.period, settings.timeout or 1)
        due_at, worked = time.monotonic() + period, 0.0
        while True:
            rest = min(KINDS_SECONDS, due_at - time.monotonic())
            time.sleep(max(rest, KINDS_SECONDS / 4, min(period, PATROL_REST * worked)))
            needs_care.wait(due_at - time.monotonic())
            needs_care.clear()
            now, cpu = time.monotonic(), time.thread_time()
            due_at = now + period
            for duty in (self._overrun.look, self._keeper.tend, self._look_around):
                try:
                    due_at = min(due_at, duty(now) or due_at)
                except Exception as fault:  # Renewals and timeouts depend on the next round.
                    self._report.complain(f"a fault in the worker's own upkeep: {fault!r:.200}")
            worked = time.thread_time() - cpu

    def _look_around(self, now: float) -> float | None:
        is_behind, has_lost = tend_output()
        if has_lost:
            self._report.complain("lines of output were lost, as the log could not be written")
        self._report.refresh()
        self._check_master()
        return now if is_behind else None

    def _check_master(self) -> None:
        if not self._master.has_ended and self._master.check():
            log("leaving: the master has gone")
            stop.request()

    def _check_memory(self) -> None:
        if not self._exit_status and (resident := self._memory.excess()):
            self._exit_status = MEMORY_EXIT_STATUS
            stop.request()
            log(f"leaving: {resident:.0f} MiB are resident, and memory is {self._settings.memory}")
            leave_exit_marker(self._settings, "memory")

    def _wind_down(self) -> None:
        self._intake.close()
        if self._keeper.leases.waiting.count:
            self._report.enter("busy", self._settings.verdict_seconds)
        self._keeper.hand_on_all()

    def _close(self) -> None:
        self._report.enter("stopping")
        for hook in reversed(hooks.at_exit):
            try:
                self._runner.call_hook(self._runner.context, hook)
            except (Exception, SystemExit) as error:
                self._failures.log_error("an on_exit hook failed", error=error)
        self._broker.close()
        self._loop.close()
        if self._master.check():
            child_processes.kill()  # Nobody else is left to.
