"""A model of the broker and the workers, around the real policy.

Workers take `boot` seconds to start, long-poll, report as `queen-worker` does, and cost from start to exit.
The policy learns of the queues only through depth reads and the watch, with the master's own timing.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from attrs import define, evolve, field, frozen

from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.actions import Action, Drain, ReadDepth, ReadReports, Start
from queen.supervisor.policy.observations import Activity, Exit, QueueId, Report, Telemetry
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK, WATCH_REST_SECONDS
from queen.supervisor.simulation.queues import OpenQueue, PartitionedQueue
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
    draining: bool = False
    report: Report | None = None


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
    def __init__(self, config: Config, boot: float, partitions: int | None) -> None:
        self._now, self._boot = 0.0, boot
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
        finishes = (when for when, _, action, _ in self._events if action == self._finish)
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
            # No timeout: the trace says how long the job really ran.
            process.report = Report(process.activity, process.since, process.jobs, process.worked, 0)
        return process.report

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
        for queue in process.queues:
            if leased := queue.jobs.lease():
                job, partition = leased
                self._waits.append(self._now - job.arrival)
                process.activity, process.since, process.report = "busy", self._now, None
                self._at(self._now + job.runtime, self._finish, (process, queue, partition, job.runtime))
                return
        if process.activity != "idle":
            process.activity, process.since, process.report = "idle", self._now, None
        for queue in process.queues:
            queue.idle[process] = None

    def _finish(self, work: tuple[Process, Queue, int, float]) -> None:
        process, queue, partition, runtime = work
        queue.jobs.acknowledge(partition)
        known = runtime if queue.runtime is None else queue.runtime
        queue.runtime = known + TELEMETRY_WEIGHT * (runtime - known)
        process.jobs += 1
        process.worked += runtime
        self._eventful_at = self._now
        pool = process.pool
        if process.draining or process.jobs == pool.max_jobs:
            process.activity, process.report = "stopping", None
            self._exit(process)
        elif pool.rest:
            process.activity, process.since, process.report = "idle", self._now, None
            self._at(self._now + pool.rest, self._pop, process)
        else:
            self._pop(process)
        if queue.idle and queue.jobs.waiting:
            self._offer(queue)

    def _drain(self, process: Process) -> None:
        process.draining = True
        if process.activity != "busy":
            self._unpark(process)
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
