"""Carries out the policy's starts, drains and kills on real processes, and reports their exits."""

import os
import signal
from collections import Counter
from collections.abc import Callable
from functools import partial

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.protocol import ProcessProtocol
from twisted.logger import Logger
from twisted.python.failure import Failure

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.hand_backs import HandBacks
from queen.supervisor.master.loops import Backlog
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Drain, Kill, SetTurns, Start, Wake
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.words import Refused
from queen.supervisor.processes.children import Child
from queen.supervisor.processes.fork_server import Fork
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.processes.priority import Priorities
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.reports import Reports
from queen.supervisor.state.telemetry import TelemetryFiles
from queen.supervisor.state.worker_files import WorkerFiles

SPARED_SECONDS = 0.5

log = Logger()


class WorkerProcess(ProcessProtocol):
    def __init__(self, workers: "Workers", start: Start) -> None:
        self.id, self.launch, self.queue = start.worker, start.launch, start.queue
        self.version = start.version
        self.child: Child | None = None
        self.fork: Fork | None = None
        self.draining = self.gently = self.inherited = False
        self._workers = workers

    def makeConnection(self, transport: object) -> None:
        assert isinstance(transport, Child)
        self.child = transport
        if not self.inherited:
            self._workers.started(self, transport)

    def processExited(self, reason: Failure) -> None:
        assert self.child is not None
        self._workers.exited(self, self.child)

    def processEnded(self, reason: Failure) -> None:
        self._workers.ended(self)


class Workers(Part):
    actions = (Start, SetTurns, Wake, Drain, Kill)

    def __init__(
        self,
        clock: IReactorTime,
        engine: Engine,
        groups: Groups,
        prefork: Prefork,
        files: WorkerFiles,
        reports: Reports,
        telemetry: TelemetryFiles,
        publisher: Publisher,
        hand_backs: HandBacks,
        admit: Callable[[Callable[[bool], None]], None],
    ) -> None:
        self._clock, self._engine, self._policy = clock, engine, engine.policy
        self._groups, self._prefork = groups, prefork
        self._files, self._telemetry, self._changed = files, telemetry, publisher.workers_changed
        self._reports, self._hand_backs, self._admit = reports, hand_backs, admit
        self._priorities = Priorities(clock)
        # A version has a file of turns while it has workers.
        self._versions: Counter[str] = Counter()
        # Keys begin again at an upgrade, so a file is named for this run unless older workers read it.
        self._run, self._inherited_turns = os.urandom(3).hex(), dict[str, str]()
        self._processes: dict[int, WorkerProcess] = {}
        self._all_gone: Deferred[None] | None = None
        # Thousands of starts or signals must not delay a command.
        self._unspawned = Backlog(clock, self._spawn)
        self._unsignalled = Backlog(clock, self._tell_to_leave)

    def is_busy(self) -> bool:
        ending = any(each.child and each.child.poll() is not None for each in self._processes.values())
        return ending or self._is_in_mid_step()

    def hand_over(self, handover: Handover) -> None:
        if self._is_in_mid_step():
            raise Refused("workers are being started or stopped without a break; try again")
        handover.turns = {id: self._turns_of(process.version) for id, process in self._processes.items()}
        self._prefork.hand_over(handover)
        self._groups.hand_over(handover)

    def take_over(self, handover: Handover) -> None:
        self._groups.take_over(handover)
        children = {}
        for each in handover.workers:
            version = self._policy.workers[each.id].crew.version
            process = self._add(Start(each.id, version.launch, each.queue, version.key))
            if each.drained_at is None or version.key not in self._inherited_turns:
                self._inherited_turns[version.key] = handover.turns[each.id]
            process.inherited, process.draining = True, each.drained_at is not None
            children[each.pid] = self._groups.adopt(process, each.pid)
        self._prefork.take_over(handover, children)
        self._groups.watchdog.take_over(handover)

    def stopService(self) -> Deferred[None] | None:
        """Waits for the drain, which the policy has begun."""
        self._all_gone = Deferred() if self._processes else None
        return self._all_gone

    def on_change(self) -> None:
        self._groups.watchdog.set_grace(self._policy.config.shutdown_grace)

    def on_action(self, action: Start | SetTurns | Wake | Drain | Kill) -> None:
        match action:
            case Start():
                self._admit(partial(self._start, self._add(action)))
            case SetTurns() if action.version in self._versions:
                self._files.write_turns(self._turns_of(action.version), action.turns, action.pace)
            case Wake():
                self._files.wake(action.worker)
            case Drain() if process := self._processes.get(action.worker):
                self._drain(process, action.gently)
            case Kill() if (process := self._processes.get(action.worker)) and process.child:
                process.child.kill()

    def started(self, process: WorkerProcess, child: Child) -> None:
        self._policy.started(process.id, child.pid, self._clock.seconds())
        self._files.forget_marker(child.pid)
        if process.launch.nice is not None:
            self._priorities.apply(child, process.launch.nice, process.queue.pool)
        message, queue = "worker forked" if process.fork else "worker started", process.queue
        log.info("{text}", text=message, event="start", pool=queue.pool, queue=queue.name, pid=child.pid)
        if process.draining:
            child.signalProcess(signal.SIGTERM)
        self._changed()

    def exited(self, process: WorkerProcess, child: Child) -> None:
        pid, code = child.pid, child.exit_code
        left_telemetry = process.launch.telemetry and self._files.has_telemetry(pid)
        exit, server = Exit(code, self._files.take_marker(pid), left_telemetry), process.launch.fork_server
        if exit.marker == "restart" and code == 0 and server and self._policy.state == "running":
            self._prefork.restart_was_asked(server, pid)
        if code and not process.launch.laravel and self._files.has_leases(process.id):
            # What its jobs started must be gone before they run again, and it has no lease helper to await.
            child.kill()
        self._policy.exited(process.id, exit, self._reports.read_last(process.id), self._clock.seconds())
        self._engine.settle_soon()
        self._files.forget_report(process.id, asked_to_leave=process.draining)
        if left_telemetry:
            self._telemetry.worker_left(pid)
        self._changed()

    def ended(self, process: WorkerProcess) -> None:
        assert process.child is not None
        if leases := self._files.take_leases(process.id, read=process.child.exit_code != 0):
            self._hand_backs.hand_back(process.id, process.queue, leases)
        self._policy.group_emptied(process.id)
        self._forget(process)

    def _is_in_mid_step(self) -> bool:
        return self._prefork.is_forking or bool(self._unsignalled.items)

    def _turns_of(self, version: str) -> str:
        return self._inherited_turns.get(version) or f"{self._run}-{version}"

    def _add(self, start: Start) -> WorkerProcess:
        self._versions[start.version] += 1
        process = self._processes[start.worker] = WorkerProcess(self, start)
        return process

    def _start(self, process: WorkerProcess, go_ahead: bool) -> None:
        if process.draining or not go_ahead:
            self._withdraw(process)
        elif server := process.launch.fork_server:
            arguments, env = process.launch.fork_arguments, self._environment(process)
            process.fork = Fork(
                arguments, env, process, lambda: self._enqueue(process), process.launch.artisan_command
            )
            self._prefork.fork(server, process.fork)
        else:
            self._enqueue(process)

    def _drain(self, process: WorkerProcess, gently: bool) -> None:
        process.draining, process.gently = True, gently
        if process.child:
            self._unsignalled.add(process)
        elif process.fork is None or self._prefork.cancel(process.fork):
            self._withdraw(process)
        self._changed()

    def _tell_to_leave(self, process: WorkerProcess) -> None:
        assert process.child is not None
        # The file comes first: a worker that begins a job after our read then sees it, and awaits the signal.
        if process.gently and process.child.poll() is None and self._files.ask_to_leave(process.id):
            report = self._reports.read(process.id)
            if report and report.activity == "busy" and report.details and report.details.leaves:
                self._clock.callLater(SPARED_SECONDS, self._signal_if_wanted, process.id, process.child)
                return
        process.child.signalProcess(signal.SIGTERM)

    def _signal_if_wanted(self, worker: int, child: Child) -> None:
        """A job may begin to watch for the signal after its worker was spared it."""
        if worker not in self._processes or child.poll() is not None:
            return
        report = self._reports.read(worker)
        if report and report.details and not report.details.leaves:
            child.signalProcess(signal.SIGTERM)
        else:
            self._clock.callLater(SPARED_SECONDS, self._signal_if_wanted, worker, child)

    def _environment(self, process: WorkerProcess) -> dict[str, str | None]:
        return {
            **process.launch.env,
            **self._files.environment(process.id, self._turns_of(process.version), process.launch.telemetry),
        }

    def _enqueue(self, process: WorkerProcess) -> None:
        process.fork = None
        self._unspawned.add(process)

    def _spawn(self, process: WorkerProcess) -> None:
        if process.draining or self._policy.state != "running":
            self._withdraw(process)
            return
        mark, queue = self._files.report_path(process.id).rpartition("/")[2], process.queue
        try:
            self._groups.spawn_worker(
                process, process.launch, self._environment(process), mark, (queue.pool, queue.name)
            )
        except OSError as error:
            # The rest of this queue's starts would fail alike, and must not each count as a crash.
            for other in self._unspawned.items:
                if other.queue == queue:
                    self._withdraw(other)
            where = f"{error.filename}: " if error.filename else ""
            self._policy.start_failed(process.id, f"{where}{error.strerror}", self._clock.seconds())
            self._forget(process)
            self._changed()

    def _withdraw(self, process: WorkerProcess) -> None:
        process.draining = True
        if process.id in self._processes:
            self._policy.withdrawn(process.id, self._clock.seconds())
            self._forget(process)

    def _forget(self, process: WorkerProcess) -> None:
        self._engine.settle_soon()
        del self._processes[process.id]
        self._versions[process.version] -= 1
        if not self._versions[process.version]:
            del self._versions[process.version]
            self._files.forget_turns(self._turns_of(process.version))
        if self._all_gone and not self._processes:
            # After the pass that is already due, so that the last exit is logged before the master stops.
            self._clock.callLater(0, self._all_gone.callback, None)
