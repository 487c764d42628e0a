"""Who is running and who is leaving: every change to that, and the slots it takes, goes through here."""

import itertools
import signal
from collections.abc import Iterable

from queen.supervisor.policy import circuit
from queen.supervisor.policy.actions import Action, Drain, Kill, Level, Start, about_lane, about_worker
from queen.supervisor.policy.circuit import ExitCause
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.worker import DrainCause, Worker

KILL_AGAIN_SECONDS = 1

EXIT_WORDS: dict[ExitCause, tuple[Level, str]] = {
    "planned": ("info", "as planned"),
    "memory": ("info", "at its memory limit"),
    "timeout": ("warn", "after a job passed its timeout"),
    "worn": ("warn", "after running for stable_after"),
    "unclear": ("info", "within a second of starting"),
    "crash": ("warn", "and counts as a crash"),
}


class Roster:
    def __init__(self) -> None:
        self.actions: list[Action] = []
        self.draining: dict[int, Worker] = {}
        # Slots of `process_limit`: workers, their helpers, and helpers that have outlived their worker.
        self.used = 0
        # Workers that have exited while their process group may still have members.
        self.lingering = 0
        self._ids = itertools.count(1)

    def start(self, lane: Lane, now: float) -> Worker:
        pool = lane.pool
        worker = Worker(next(self._ids), lane, lane.launch, pool.cost, pool.timeout, now)
        lane.running[worker.id] = worker
        lane.starts += 1
        self.used += worker.cost
        self.actions.append(Start(worker))
        return worker

    def drain(self, worker: Worker, cause: DrainCause, now: float) -> None:
        self._set_aside(worker, cause, now)
        self.actions.append(Drain(worker))

    def drain_cheapest(self, workers: Iterable[Worker], count: int, cause: DrainCause, now: float) -> None:
        for worker in sorted(workers, key=Worker.leaving_order)[: max(0, count)]:
            self.drain(worker, cause, now)

    def kill(self, worker: Worker, reason: str, now: float) -> None:
        if worker.drain_cause is None:
            self._set_aside(worker, "frozen", now)
        if worker.killed_at is None:
            worker.lane.forced_kills += 1
            worker.lane.last_incident = f"worker {worker.pid} was killed: {reason}"
            message = f"killing worker: {reason}"
            self.actions.append(
                about_worker(worker, "error", "forced_kill", message, cause=worker.drain_cause)
            )
        elif now - worker.killed_at < KILL_AGAIN_SECONDS:
            return
        worker.killed_at = now
        self.actions.append(Kill(worker))

    def remove(self, worker: Worker) -> None:
        """Its own slot is free from now; a helper's is not until `release_helper`."""
        if worker.drain_cause is None:
            self._unlist(worker)
        else:
            del worker.lane.draining[worker.id], self.draining[worker.id]
        self.used -= 1
        self.lingering += 1

    def release_helper(self, worker: Worker) -> None:
        self.used -= worker.cost - 1
        self.lingering -= 1

    def record_drained(self, worker: Worker, exit: Exit) -> None:
        forced = worker.killed_at is not None and exit.code == -signal.SIGKILL
        cause: str = worker.drain_cause if worker.drain_cause in ("frozen", "memory", "age") else "drained"
        cause = "killed" if forced and cause != "frozen" else cause
        worker.lane.exits[cause] += 1
        self.actions.append(about_worker(worker, "info", "exit", f"worker left with {exit}", cause=cause))

    def record_exit(self, worker: Worker, what: str, cause: ExitCause, now: float) -> None:
        """Apply a running worker's end to its lane's circuit, and to how soon its place is filled."""
        lane, (level, words) = worker.lane, EXIT_WORDS[cause]
        lane.exits[cause] += 1
        message = f"worker {what} {words}"
        if cause == "crash":
            lane.circuit.crashed(worker, lane.pool, now)
            lane.last_incident = f"a worker {what}"
            setting = "restart_backoff_max" if lane.circuit.open else "restart_backoff"
            delay = max(0, lane.circuit.retry_at - now)
            message += f" ({lane.circuit.failures} in a row); next start in {delay:.0f} s ({setting})"
        elif cause == "unclear":
            lane.circuit.released(worker)
            lane.cooling.append(worker.started_at + circuit.INSTANT_SECONDS)
        elif cause == "timeout":
            lane.clean_vacancies += lane.circuit.probe is not worker
            lane.circuit.released(worker)
        else:
            lane.clean_vacancies += 1
            lane.circuit.left_cleanly(worker)
        self.actions.append(about_worker(worker, level, "exit", message, cause=cause))

    def close_circuit(self, lane: Lane) -> None:
        lane.circuit.reset()
        self.actions.append(about_lane(lane, "info", "recovered", "workers are stable again"))

    def _set_aside(self, worker: Worker, cause: DrainCause, now: float) -> None:
        self._unlist(worker)
        worker.drain_cause, worker.drained_at = cause, now
        worker.lane.circuit.released(worker)
        worker.lane.draining[worker.id] = self.draining[worker.id] = worker

    def _unlist(self, worker: Worker) -> None:
        lane = worker.lane
        del lane.running[worker.id]
        lane.outdated -= worker.outdated
        lane.busy = max(0, lane.busy - worker.busy)
        lane.idle = max(0, lane.idle - worker.idle)
        if lane.stalled:
            lane.stalled = tuple(other for other in lane.stalled if other is not worker)
