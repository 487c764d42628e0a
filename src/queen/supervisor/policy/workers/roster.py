"""Who is running and who is leaving: every change to that, and the slots it takes, goes through here."""

import itertools
import math
import signal
from collections import deque
from collections.abc import Iterable

from attrs import evolve

from queen.supervisor.policy.actions import Drain, Emit, Kill, Start, about
from queen.supervisor.policy.events import EventName
from queen.supervisor.policy.observations import Exit, Inherited
from queen.supervisor.policy.observed.worker import ObservedWorker
from queen.supervisor.policy.words import count
from queen.supervisor.policy.workers import exits
from queen.supervisor.policy.workers.crew import Crew, DrainCause, Orphan, Worker
from queen.supervisor.policy.workers.turns import blind_gap

KILL_AGAIN_SECONDS = 1
REMEMBERED_GONE = 64
# Lifetimes are spread over the last part of `max_time`. Multiples of the golden ratio spread evenly.
AGE_SPREAD = 0.15
GOLDEN = 0.6180339887


def lifetime(max_time: int, number: int) -> float:
    """Workers that started together would otherwise all reach `max_time` together."""
    return max_time * (1 - AGE_SPREAD * (number * GOLDEN % 1))


class Roster:
    def __init__(self, emit: Emit) -> None:
        self.workers: dict[int, Worker] = {}
        self.leaving: dict[int, Worker] = {}
        # Those that have exited while their process group may still have members.
        self.lingering: dict[int, Worker] = {}
        # With the last few that have gone, whose telemetry is read late.
        self.by_pid: dict[int, Worker] = {}
        self._gone: deque[Worker] = deque()
        # Slots of `process_limit`: workers, their helpers, and helpers that have outlived their worker.
        self.used = 0
        self._emit, self._ids = emit, itertools.count(1)

    # Starting.

    def fill(self, crew: Crew, missing: int, process_limit: int, now: float) -> bool:
        """Start as many as the restart circuit allows. False if it had to stop for lack of a slot."""
        staff, circuit = crew.staff, crew.version.circuit
        staff.cooling = [until for until in staff.cooling if until > now]
        missing -= len(staff.cooling)
        staff.clean_vacancies = max(0, min(staff.clean_vacancies, missing))
        if not crew.version.program.takes_turns and crew.is_stopped(now):
            # Such a worker's first try waits for nothing, so each start is a probe.
            missing = min(missing, now - staff.grew_at >= blind_gap(crew, now))
        for _ in range(missing):
            if not (staff.clean_vacancies or circuit.admits(now)):
                break
            if self.used + crew.version.cost > process_limit:
                return False
            worker = self._start(crew, now)
            if staff.clean_vacancies:
                staff.clean_vacancies -= 1
            else:
                circuit.started(worker.id)
        return True

    def inherit(self, crew: Crew, each: Inherited, now: float) -> Worker:
        """They come before any start, and in the order of their ids."""
        if each.drained_at is not None:
            version = evolve(crew.version, launch=evolve(crew.version.launch, release=each.release))
            crew = evolve(crew, version=version, settings=evolve(crew.settings, timeout=each.timeout))
        worker = Worker(
            each.id, crew, ObservedWorker(crew.version.program, crew.queue_names), each.started_at
        )
        self._ids = itertools.count(each.id + 1)
        self._list(worker)
        self.record_start(worker, each.pid, each.started_at)
        if each.drained_at is not None:
            self._set_aside(worker, "restart", each.drained_at)
        return worker

    def record_shortage(self, crew: Crew, short_of_slots: bool) -> None:
        crew.staff.short_of_slots = short_of_slots

    def record_start(self, worker: Worker, pid: int, now: float) -> None:
        worker.pid, worker.started_at = pid, now
        self.by_pid[pid] = worker

    def withdraw(self, worker: Worker, now: float) -> None:
        """A start that was never attempted."""
        self.remove(worker, now)
        self.release_helper(worker.id)
        worker.crew.version.circuit.released(worker.id)
        worker.crew.staff.starts -= 1

    # Making workers leave.

    def drain(self, worker: Worker, cause: DrainCause, now: float) -> None:
        self._set_aside(worker, cause, now)
        self._emit(Drain(worker.id, gently=cause != "terminate" and worker.crew.version.launch.laravel))

    def drain_cheapest(self, workers: Iterable[Worker], count: int, cause: DrainCause, now: float) -> None:
        for worker in sorted(workers, key=Worker.leaving_order)[: max(0, count)]:
            self.drain(worker, cause, now)

    def stop(self, workers: Iterable[Worker], cause: DrainCause, grace: int, now: float) -> None:
        for worker in list(workers):
            circuit = worker.crew.version.circuit
            if circuit.probe == worker.id:
                circuit.reset()
            if worker.drain_cause is None:
                self.drain(worker, cause, now)
            elif cause == "terminate":
                self._emit(Drain(worker.id))
            if cause == "terminate":
                worker.cutoff = now + grace
            worker.crew.staff.clean_vacancies = 0

    def recycle(self, worker: Worker, cause: DrainCause, reason: str, now: float) -> None:
        routine = cause in ("age", "failing")
        self._emit(
            worker.note("info" if routine else "warn", "recycle", f"recycling worker: {reason}", cause=cause)
        )
        self.drain(worker, cause, now)
        worker.crew.staff.clean_vacancies += 1
        if not routine:
            worker.crew.staff.last_incident = f"worker {worker.pid} was recycled: {reason}"

    def replace_stopping(self, worker: Worker, now: float) -> None:
        """It is leaving of its own accord, so it gets no signal that might cut its clean-up short."""
        self._set_aside(worker, "stopping", now)
        worker.crew.staff.clean_vacancies += worker.seen.proven
        words = "workers are slow to exit and are replaced meanwhile; a job may have left a thread running"
        # One that names a job is only telling of its timeout.
        if not worker.seen.job:
            self.record_incident(worker, "worker_problem", words)

    def kill(self, worker: Worker, reason: str, now: float) -> None:
        if worker.drain_cause is None:
            self._set_aside(worker, "frozen", now)
        if worker.killed_at is None:
            worker.crew.staff.forced_kills += 1
            worker.crew.staff.last_incident = f"worker {worker.pid} was killed: {reason}"
            self._emit(
                worker.note("error", "forced_kill", f"killing worker: {reason}", cause=worker.drain_cause)
            )
        elif now - worker.killed_at < KILL_AGAIN_SECONDS:
            return
        worker.killed_at = now
        self._emit(Kill(worker.id))

    # What became of them.

    def remove(self, worker: Worker, now: float) -> None:
        """Its own slot is free from now; a helper's is not until `release_helper`."""
        if worker.drain_cause is None:
            self._unlist(worker, now)
        else:
            del worker.crew.staff.draining[worker.id], self.leaving[worker.id]
        self.lingering[worker.id] = self.workers.pop(worker.id)
        self.used -= 1
        self._gone.append(worker)
        if len(self._gone) > REMEMBERED_GONE:
            oldest = self._gone.popleft()
            if oldest.pid and self.by_pid.get(oldest.pid) is oldest:
                del self.by_pid[oldest.pid]

    def release_helper(self, worker: int) -> None:
        self.used -= self.lingering.pop(worker).crew.version.cost - 1

    def count_exit(self, worker: Worker, cause: str) -> None:
        worker.crew.staff.exits[cause] += 1

    def record_drained(self, worker: Worker, exit: Exit) -> None:
        cause = exits.name_drained(worker, exit)
        self.count_exit(worker, cause)
        if exits.timed_out(exit):
            message = f"worker exited with {exit} {exits.TIMEOUT.words.format(job=worker.job_name)}"
            self._emit(worker.note("warn", "exit", message, cause=cause))
        elif worker.seen.in_hand and worker.killed_at is None and exit.code not in (0, -signal.SIGTERM):
            message = f"worker exited with {exit} inside {_suspects(worker)}, while it was leaving"
            self._emit(worker.note("warn", "exit", message, cause="job"))
        else:
            self._emit(worker.note("info", "exit", f"worker left with {exit}", cause=cause))

    def record_exit(self, crew: Crew, worker: Worker, what: str, cause: exits.Cause, now: float) -> None:
        """Apply a running worker's end to the restart circuit, and to how soon its place is filled."""
        words = cause.words.replace("{job}", _suspects(worker) if cause.name == "job" else worker.job_name)
        staff, circuit, message = crew.staff, crew.version.circuit, f"worker {what} {words}"
        self.count_exit(worker, cause.name)
        if cause.in_job:
            staff.last_incident = f"a worker {what} {words}"
        match cause.effect:
            case "crash":
                if circuit.heeds(worker.id):
                    if worker.seen.jobs:
                        circuit.reset()
                    circuit.crashed(crew.settings, now)
                staff.last_incident = f"a worker {what}"
                setting = "restart_backoff_max" if circuit.open else "restart_backoff"
                delay = max(0, circuit.retry_at - now)
                message += f" ({circuit.failures} in a row); next start in {delay:.0f} s ({setting})"
            case "spaced":
                staff.cooling.append(worker.started_at + exits.INSTANT_SECONDS)
            case "neutral":
                staff.clean_vacancies += circuit.probe != worker.id
            case "sound":
                staff.clean_vacancies += 1
                if circuit.heeds(worker.id):
                    circuit.reset()
        worker.crew.version.circuit.released(worker.id)
        self._emit(worker.note(cause.level, "exit", message, cause=cause.name))

    def record_orphan(self, worker: Worker, now: float) -> None:
        staff, seen = worker.crew.staff, worker.seen
        began = seen.since if seen.in_hand else now - (worker.timeout if seen.job else 0)
        staff.orphans = {id: orphan for id, orphan in staff.orphans.items() if orphan.until > now}
        # queen-worker, and Laravel with `lease_renewal`, have renewed the lease since the job began.
        renewed = worker.crew.settings.lease_renewal or not worker.crew.version.launch.laravel
        until = (now if renewed else began) + worker.crew.settings.retry_after
        staff.orphans[worker.id] = Orphan(max(1, worker.seen.in_hand), now, until)

    def record_hand_back(self, crew: Crew, worker: int) -> None:
        crew.staff.orphans.pop(worker, None)

    def record_incident(self, worker: Worker, event: EventName, words: str) -> None:
        """One that lasts, or comes again and again, is logged once."""
        if not (worker.crew.staff.last_incident or "").endswith(words.partition(") ")[2] or words):
            self._emit(worker.note("warn", event, words))
        worker.crew.staff.last_incident = words

    def record_boot(self, crew: Crew, *, hung: bool) -> None:
        crew.staff.hung_boots = crew.staff.hung_boots + 1 if hung else 0

    def record_recovery(self, crew: Crew) -> None:
        crew.version.circuit.reset()
        self._emit(about(crew.id, "info", "recovered", "workers are stable again"))

    def record_stalled(self, crew: Crew, stalled: tuple[Worker, ...]) -> None:
        before, crew.staff.stalled = crew.staff.stalled, stalled
        if stalled and not before:
            message = (
                f"not consuming: {count(len(stalled), 'worker')} took no job for a minute "
                "while jobs were free; check that they reach the broker with this queue and consumer_group"
            )
            self._emit(about(crew.id, "warn", "not_consuming", message, pids=[w.pid for w in stalled]))
        elif before and not stalled and crew.depth:
            self._emit(about(crew.id, "info", "consuming", "no free job is left waiting any more"))

    def _start(self, crew: Crew, now: float) -> Worker:
        version = crew.version
        one_job = crew.brake.engaged and not version.program.detailed
        worker = Worker(
            next(self._ids), crew, ObservedWorker(version.program, crew.queue_names), now, one_job
        )
        self._list(worker)
        crew.staff.starts += 1
        crew.staff.grew_at = now
        launch = version.launch
        if one_job:
            # It rests before it leaves, so that the queue is not seen without a worker between two probes.
            launch = launch.with_limit("max_jobs", 1).with_limit("rest", max(1, crew.settings.rest))
        if launch.laravel and crew.settings.max_time:
            launch = launch.with_limit(
                "max_time", math.ceil(lifetime(crew.settings.max_time, crew.staff.starts - 1))
            )
        self._emit(Start(worker.id, launch, crew.id, version.key))
        return worker

    def _set_aside(self, worker: Worker, cause: DrainCause, now: float) -> None:
        self._unlist(worker, now)
        worker.drain_cause, worker.drained_at = cause, now
        worker.crew.version.circuit.released(worker.id)
        worker.crew.staff.draining[worker.id] = self.leaving[worker.id] = worker

    def _list(self, worker: Worker) -> None:
        crew = worker.crew
        crew.staff.running[worker.id] = self.workers[worker.id] = worker
        crew.staff.versions[crew.version] += 1
        self.used += crew.version.cost

    def _unlist(self, worker: Worker, now: float) -> None:
        staff, version = worker.crew.staff, worker.crew.version
        del staff.running[worker.id]
        staff.shrank_at = now
        staff.versions[version] -= 1
        if not staff.versions[version]:
            del staff.versions[version]
        if staff.stalled:
            staff.stalled = tuple(other for other in staff.stalled if other is not worker)


def _suspects(worker: Worker) -> str:
    """Only the oldest job is known by name, and any of them may have killed the worker."""
    in_hand = worker.seen.in_hand
    return f"{worker.job_name} or another of the {in_hand} in hand" if in_hand > 1 else worker.job_name
