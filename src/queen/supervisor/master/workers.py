"""Carries out the policy's starts, drains and kills on real processes, and reports their exits."""

import signal
from collections.abc import Callable

from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.logs import log_note
from queen.supervisor.master.loops import Backlog
from queen.supervisor.policy.actions import Drain, Kill, Start, about_worker
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.worker import Worker
from queen.supervisor.processes.children import Child, exit_code
from queen.supervisor.processes.fork_server import Fork
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.state.telemetry import TelemetryFiles
from queen.supervisor.state.worker_files import WorkerFiles


class WorkerProcess(ProcessProtocol):
    def __init__(self, workers: "Workers", worker: Worker) -> None:
        self.worker = worker
        self.child: Child | None = None
        self.fork: Fork | None = None
        self.cancelled = False
        self._workers = workers

    def makeConnection(self, transport: object) -> None:
        assert isinstance(transport, Child)
        self.child = transport
        self._workers.started(self, transport)

    def processExited(self, reason: Failure) -> None:
        self._workers.exited(self, exit_code(reason))

    def processEnded(self, reason: Failure) -> None:
        self._workers.ended(self)


class Workers:
    def __init__(
        self,
        engine: Engine,
        groups: Groups,
        prefork: Prefork,
        files: WorkerFiles,
        telemetry: TelemetryFiles,
        changed: Callable[[], None],
    ) -> None:
        self._engine, self._policy, self._groups, self._prefork = engine, engine.policy, groups, prefork
        self._files, self._telemetry, self._changed = files, telemetry, changed
        self._processes: dict[int, WorkerProcess] = {}
        # Thousands of starts or signals must not delay a command.
        self._unspawned = Backlog(engine.reactor, self._spawn)
        self._unsignalled: Backlog[Child] = Backlog(engine.reactor, _terminate)

    @property
    def all_gone(self) -> bool:
        return not self._processes

    def start(self, action: Start) -> None:
        worker = action.worker
        process = self._processes[worker.id] = WorkerProcess(self, worker)
        server = worker.launch.fork_server
        if server is None:
            self._enqueue(process)
            return
        arguments, env = worker.launch.fork_arguments, self._environment(worker)
        process.fork = Fork(arguments, env, process, fall_back=lambda: self._enqueue(process))
        self._prefork.fork(server, process.fork)

    def drain(self, action: Drain) -> None:
        process = self._processes.get(action.worker.id)
        if process and process.child:
            self._unsignalled.add(process.child)
        elif process and (process.fork is None or self._prefork.cancel(process.fork)):
            self._withdraw(process)
        self._changed()

    def kill(self, action: Kill) -> None:
        process = self._processes.get(action.worker.id)
        if process and process.child:
            process.child.signal_group(signal.SIGKILL)

    def started(self, process: WorkerProcess, child: Child) -> None:
        worker = process.worker
        self._policy.started(worker, child.pid, self._engine.now())
        self._files.forget_marker(child.pid)
        log_note(about_worker(worker, "info", "start", f"worker {'forked' if process.fork else 'started'}"))
        if worker.drain_cause:
            child.signalProcess(signal.SIGTERM)
        self._changed()

    def exited(self, process: WorkerProcess, code: int) -> None:
        worker, pid = process.worker, process.worker.pid
        assert pid is not None
        left_telemetry = worker.launch.telemetry and self._files.has_telemetry(pid)
        exit = Exit(code, self._files.take_marker(pid), left_telemetry)
        if (
            exit.marker == "restart"
            and code == 0
            and worker.launch.fork_server
            and self._policy.state == "running"
        ):
            self._prefork.restart_was_asked(worker.launch.fork_server, pid)
        self._policy.exited(worker, exit, self._engine.now())
        self._files.forget_report(worker.id)
        if left_telemetry:
            self._telemetry.worker_left(pid)
        self._engine.settle_soon()
        self._changed()

    def ended(self, process: WorkerProcess) -> None:
        del self._processes[process.worker.id]
        self._policy.group_emptied(process.worker)
        self._engine.settle_soon()

    def _environment(self, worker: Worker) -> dict[str, str | None]:
        return {**worker.launch.env, **self._files.environment(worker.id, worker.launch.telemetry)}

    def _enqueue(self, process: WorkerProcess) -> None:
        process.fork = None
        self._unspawned.add(process)

    def _spawn(self, process: WorkerProcess) -> None:
        worker = process.worker
        if process.cancelled or worker.drain_cause:
            self._withdraw(process)
            return
        mark = self._files.report_path(worker.id).rpartition("/")[2]
        try:
            self._groups.spawn_worker(
                process, worker.launch, self._environment(worker), mark, worker.lane.key
            )
        except OSError as error:
            del self._processes[worker.id]
            where = f"{error.filename}: " if error.filename else ""
            # The rest of this lane's starts would fail alike, and one fault is one failure.
            for other in self._unspawned.items:
                if other.worker.lane is worker.lane:
                    self._withdraw(other)
            self._policy.start_failed(worker, f"{where}{error.strerror}", self._engine.now())
            self._engine.settle_soon()
            self._changed()

    def _withdraw(self, process: WorkerProcess) -> None:
        if not process.cancelled:
            process.cancelled = True
            del self._processes[process.worker.id]
            self._policy.withdrawn(process.worker)
            self._engine.settle_soon()


def _terminate(child: Child) -> None:
    child.signalProcess(signal.SIGTERM)
