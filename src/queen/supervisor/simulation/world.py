"""A model of the broker and the workers, around the real policy.

Workers take `boot` seconds to start, long-poll, report as `queen-worker` does, and cost from start to exit.
The policy learns of the queues only through depth reads and the watch, with the master's own timing.
With `cores`, every job computes for its whole runtime. With `shared_limit`, every job spends it in one
service.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from attrs import define, evolve, field, frozen

from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.actions import Action, Drain, ReadCpu, ReadDepth, ReadReports, Start
from queen.supervisor.policy.observations import Activity, CpuTime, Details, Exit, QueueId, Report, Telemetry
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK, WATCH_REST_SECONDS
from queen.supervisor.simulation.queues import OpenQueue, PartitionedQueue
from queen.supervisor.simulation.sharing import Curve, Sharing, limited_to
from queen.supervisor.simulation.trace import Job, TraceError

# A round trip to a broker on the same network.
LATENCY = 0.002
# The weight of the newest job in the runtime that workers' telemetry gives together.
TELEMETRY_WEIGHT = 0.05
# After this long with no job coming or going and no size to change, ticks are skipped.
QUIET_SECONDS = 60
# Skipping delays recycling by at most this part of `max_time`.
AGE_PRECISION = 0.02
# Jobs that have waited this long with none running never will.
STUCK_SECONDS = 3600


@frozen
class Outcome:
    # In order of start.
    waits: list[float]
    worker_seconds: float
    starts: int
    # (time, waiting jobs, workers) on each tick.
    timeline: list[tuple[float, int, int]]


@define(eq=False)
class Process:
    id: int
    pool: Pool
    queues: "list[Queue]"
    born: float
    activity: Activity = "starting"
    since: float = 0
    jobs: int = 0
    worked: float = 0
    # The seconds of work that its finished jobs needed, had nothing slowed them.
    ran: float = 0
    in_hand: "list[Work]" = field(factory=list)
    draining: bool = False
    report: Report | None = None


@define(eq=False)
class Work:
    process: Process
    queue: "Queue"
    partition: int
    began: float
    runtime: float
    # The common progress of shared jobs when it began.
    progress: float


@define(eq=False)
class Queue:
    name: str
    jobs: OpenQueue | PartitionedQueue
    idle: dict[Process, None] = field(factory=dict)
    runtime: float | None = None
    resting_until: float = -math.inf
    wake_due: bool = False


def _place(pool: Pool | QueueId, queue: str) -> tuple[str, str, str]:
    return pool.connection, pool.consumer_group, queue


class World:
    def __init__(
        self,
        config: Config,
        boot: float,
        partitions: int | None,
        cores: float | None = None,
        shared_limit: float | Curve | None = None,
    ) -> None:
        self._now, self._boot = 0.0, boot
        shared = limited_to(shared_limit) if isinstance(shared_limit, int | float) else shared_limit
        curves = [curve for curve in (shared, limited_to(cores) if cores else None) if curve]
        self._sharing = (
            Sharing[Work](lambda n, now: min(curve(n, now) for curve in curves)) if curves else None
        )
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = itertools.count()
        self._processes: dict[int, Process] = {}
        # Each consumer group gets every job of a queue.
        self._queues = {
            _place(pool, name): Queue(name, PartitionedQueue(partitions) if partitions else OpenQueue())
            for pool in config.pools.values()
            for name in pool.queues
        }
        self._policy = Supervision(evolve(config, coordination=None), 0)
        if cores:
            self._policy.cores_read(cores)
        self._waits: list[float] = []
        self._timeline: list[tuple[float, int, int]] = []
        self._spent, self._starts = 0.0, 0
        self._eventful_at, self._next_arrival = 0.0, 0.0

    def run(self, jobs: Sequence[Job]) -> Outcome:
        """Until the last job starts. Raises TraceError if it never would."""
        self._at(0, self._tick, None)
        events, deliveries = self._events, 0
        named: dict[str, list[Queue]] = {}
        for queue in self._queues.values():
            named.setdefault(queue.name, []).append(queue)
        for job in jobs:
            self._next_arrival = job.arrival
            while events[0][0] <= job.arrival:
                self._now, _, action, argument = heapq.heappop(events)
                action(argument)
            self._now = self._eventful_at = job.arrival
            for queue in named[job.queue]:
                self._push(queue, job)
                deliveries += 1
        self._next_arrival = math.inf
        while len(self._waits) < deliveries:
            self._now, _, action, argument = heapq.heappop(events)
            action(argument)
        alive = sum(self._now - process.born for process in self._processes.values())
        return Outcome(self._waits, self._spent + alive, self._starts, self._timeline)

    def _at(self, when: float, action: Callable[[Any], None], argument: object) -> None:
        heapq.heappush(self._events, (when, next(self._order), action, argument))

    # The master.

    def _tick(self, _: None) -> None:
        for name, pool in self._policy.config.pools.items():
            if pool.strategy == "time":
                readings = {
                    queue: Telemetry(self._queues[_place(pool, queue)].runtime) for queue in pool.queues
                }
                self._policy.telemetry_read(name, readings, self._now)
        self._perform(self._policy.tick(self._now))
        waiting = sum(queue.jobs.waiting for queue in self._queues.values())
        self._timeline.append((self._now, waiting, len(self._processes)))
        quiet = self._now - self._eventful_at
        if waiting and quiet > STUCK_SECONDS + self._boot:
            self._check_progress()
        self._at(
            self._now + (self._ticks_to_skip(quiet) if quiet > QUIET_SECONDS else 1) * TICK, self._tick, None
        )

    def _ticks_to_skip(self, quiet: float) -> int:
        crews = self._policy.layout.crews.values()
        if any(crew.size.allowed != crew.size.decision.target for crew in crews):
            return 1
        finishes = (
            when for when, _, action, _ in self._events if action in (self._finish, self._finish_shared)
        )
        calm = min([self._next_arrival, *finishes]) - self._now - QUIET_SECONDS
        ages = (AGE_PRECISION * c.settings.max_time for c in crews if c.settings.max_time and c.size.allowed)
        return max(1, int(min([calm, quiet, *ages]) / TICK))

    def _check_progress(self) -> None:
        queues = self._queues.values()
        if not any(queue.jobs.leased for queue in queues):
            name = next(queue.name for queue in queues if queue.jobs.waiting)
            raise TraceError(
                f"no worker takes the jobs of {name!r} in an hour; is max_time shorter than --boot?"
            )

    def _perform(self, actions: list[Action]) -> None:
        reads = []
        for action in actions:
            if isinstance(action, ReadDepth):
                reads.append(action.queue)
            elif isinstance(action, Start):
                self._start(action)
            elif isinstance(action, Drain):
                self._drain(self._processes[action.worker])
            elif isinstance(action, ReadCpu):
                self._policy.cpu_read({id: self._cpu_time_of(id) for id in action.pids}, self._now)
            elif isinstance(action, ReadReports):
                self._policy.reports_read({id: self._report_of(id) for id in action.workers}, self._now)
                actions += self._policy.settle(self._now)
        if reads:
            self._at(self._now + LATENCY, self._answer, reads)

    def _answer(self, reads: list[QueueId]) -> None:
        for id in reads:
            self._policy.depth_read(id, self._queues[_place(id, id.name)].jobs.depth(), self._now)
        self._perform(self._policy.settle(self._now))

    def _wake(self, queue: Queue) -> None:
        queue.wake_due, queue.resting_until = False, self._now + WATCH_REST_SECONDS
        for connection in self._policy.config.connections:
            self._policy.pushed(connection, [queue.name], self._now)
        self._perform(self._policy.settle(self._now))

    def _report_of(self, id: int) -> Report:
        process = self._processes[id]
        if process.report is None:
            details, began = None, [work.began for work in process.in_hand]
            if process.pool.concurrency > 1:
                details = Details(
                    1, process.jobs, running=len(began), running_since=sum(began) / max(1, len(began))
                )
            # No timeout: the trace says how long the job really ran.
            since = began[0] if began else process.since
            process.report = Report(
                "busy" if began else process.activity, since, process.jobs, process.worked, 0, details
            )
        return process.report

    def _cpu_time_of(self, id: int) -> CpuTime:
        assert self._sharing is not None
        process, progress = self._processes[id], self._sharing.progress(self._now)
        ran = process.ran + sum(progress - work.progress for work in process.in_hand)
        return CpuTime(ran, process.worked + sum(self._now - work.began for work in process.in_hand) - ran)

    # The broker and the workers.

    def _push(self, queue: Queue, job: Job) -> None:
        queue.jobs.push(job)
        if queue.idle:
            self._offer(queue)
        if not queue.wake_due:
            queue.wake_due = True
            self._at(max(self._now, queue.resting_until) + LATENCY, self._wake, queue)

    def _offer(self, queue: Queue) -> None:
        process = next(iter(queue.idle))
        self._unpark(process)
        self._pop(process)

    def _start(self, start: Start) -> None:
        pool = self._policy.config.pools[start.queue.pool]
        served = pool.queues if pool.balance == "off" else [start.queue.name]
        queues = [self._queues[_place(pool, name)] for name in served]
        process = self._processes[start.worker] = Process(start.worker, pool, queues, self._now)
        self._starts += 1
        self._policy.started(process.id, process.id, self._now)
        self._at(self._now + self._boot, self._pop, process)

    def _pop(self, process: Process) -> None:
        if process.draining:
            return
        if process.activity == "starting":
            process.activity, process.since, process.report = "idle", self._now, None
        for queue in process.queues:
            while len(process.in_hand) < process.pool.concurrency and (leased := queue.jobs.lease()):
                self._begin(process, queue, *leased)
        if len(process.in_hand) < process.pool.concurrency:
            for queue in process.queues:
                queue.idle[process] = None

    def _begin(self, process: Process, queue: Queue, job: Job, partition: int) -> None:
        self._waits.append(self._now - job.arrival)
        sharing = self._sharing
        work = Work(
            process, queue, partition, self._now, job.runtime, sharing.progress(self._now) if sharing else 0
        )
        process.in_hand.append(work)
        process.report = None
        if sharing:
            sharing.add(work, job.runtime, self._now)
            self._at(sharing.next_end(), self._finish_shared, sharing.next_end())
        else:
            self._at(self._now + job.runtime, self._finish, work)

    def _finish_shared(self, expected: float) -> None:
        """Each job that begins or ends moves the others' ends, which leaves stale events behind."""
        if self._sharing and self._sharing.next_end() == expected:
            work = self._sharing.pop(self._now)
            if (end := self._sharing.next_end()) < math.inf:
                self._at(end, self._finish_shared, end)
            self._finish(work)

    def _finish(self, work: Work) -> None:
        process, queue, runtime = work.process, work.queue, self._now - work.began
        queue.jobs.acknowledge(work.partition)
        known = runtime if queue.runtime is None else queue.runtime
        queue.runtime = known + TELEMETRY_WEIGHT * (runtime - known)
        process.in_hand.remove(work)
        process.jobs, process.worked, process.ran = (
            process.jobs + 1,
            process.worked + runtime,
            process.ran + work.runtime,
        )
        process.since, process.report, self._eventful_at = self._now, None, self._now
        self._unpark(process)
        process.draining = process.draining or process.jobs == process.pool.max_jobs
        if process.draining and not process.in_hand:
            process.activity = "stopping"
            self._exit(process)
        elif process.pool.rest:
            self._at(self._now + process.pool.rest, self._pop, process)
        else:
            self._pop(process)
        if queue.idle and queue.jobs.waiting:
            self._offer(queue)

    def _drain(self, process: Process) -> None:
        process.draining = True
        self._unpark(process)
        if not process.in_hand:
            self._at(self._now, self._exit, process)

    def _unpark(self, process: Process) -> None:
        for queue in process.queues:
            queue.idle.pop(process, None)

    def _exit(self, process: Process) -> None:
        self._spent += self._now - process.born
        self._policy.exited(process.id, Exit(0), self._report_of(process.id), self._now)
        del self._processes[process.id]
        self._policy.group_emptied(process.id)
        self._perform(self._policy.settle(self._now))
