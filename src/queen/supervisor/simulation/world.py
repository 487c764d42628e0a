"""A model of the broker and the workers, around the real policy.

Workers take `boot` seconds to start, and cost from start to exit.
The policy learns of the queues only through depth reads and the watch, with the master's own timing.
With `cores`, every job computes for its whole runtime. With `shared_limit`, every job spends it in one
service.
"""

import itertools
import math
from collections.abc import Sequence

from attrs import evolve, frozen

from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.actions import Action, Start
from queen.supervisor.policy.observations import CpuTime, Depth, Exit, QueueId, Report, Telemetry
from queen.supervisor.policy.timing import TICK, WATCH_REST_SECONDS
from queen.supervisor.simulation.clock import Clock
from queen.supervisor.simulation.conduct import Conduct, Orders
from queen.supervisor.simulation.master import LATENCY, Master
from queen.supervisor.simulation.plain import PlainConduct
from queen.supervisor.simulation.queues import Message, Queue
from queen.supervisor.simulation.sharing import Curve, Sharing, limited_to
from queen.supervisor.simulation.trace import Job, TraceError
from queen.supervisor.simulation.tries import Try
from queen.supervisor.simulation.workers import LaravelWorker, Process, PythonWorker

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


def _place(pool: Pool | QueueId, queue: str) -> tuple[str, str, str]:
    return pool.connection, pool.consumer_group, queue


class World(Master):
    """One master and its host. Another that is made `beside` it shares its clock and its broker."""

    provider = True
    # Every try succeeds, so workers need not report by kind.
    plain = True

    def __init__(
        self,
        config: Config,
        boot: float,
        partitions: int | None,
        cores: float | None = None,
        shared_limit: float | Curve | None = None,
        beside: "World | None" = None,
    ) -> None:
        super().__init__(config, beside.clock if beside else Clock())
        shared = limited_to(shared_limit) if isinstance(shared_limit, int | float) else shared_limit
        curves = [curve for curve in (shared, limited_to(cores) if cores else None) if curve]
        self._sharing = Sharing[Try](lambda n, now: min(each(n, now) for each in curves)) if curves else None
        self._boot, self._partitions, self._orders = boot, partitions, Orders()
        self.processes: dict[int, Process] = {}
        # Each consumer group gets every job of a queue.
        self.queues: dict[tuple[str, str, str], Queue] = beside.queues if beside else {}
        self._runtimes: dict[Queue, float] = {}
        # For each queue that it watches, when the watch will next tell of a push.
        self._told_at: dict[Queue, float] = {}
        for pool in config.pools.values():
            for name in pool.queues:
                self._queue(pool, name)
        if cores:
            self.policy.cores_read(cores)
        self.waits: list[float] = []
        self._timeline: list[tuple[float, int, int]] = []
        self._numbers = itertools.count()
        self._spent, self.starts = 0.0, 0
        self._eventful_at, self._next_arrival = 0.0, 0.0
        self.clock.after(0, self._on_tick)

    def run(self, jobs: Sequence[Job]) -> Outcome:
        """Until the last job starts. Raises TraceError if it never would."""
        deliveries = 0
        for job in jobs:
            self._next_arrival = job.arrival
            self.clock.run_to(job.arrival)
            deliveries += self.push(job)
        self._next_arrival = math.inf
        while len(self.waits) < deliveries:
            self.clock.step()
        alive = sum(self.clock.now - process.born for process in self.processes.values())
        return Outcome(self.waits, self._spent + alive, self.starts, self._timeline)

    def push(self, job: Job) -> int:
        """Returns how many consumer groups get it."""
        self._eventful_at, number = self.clock.now, next(self._numbers)
        queues = [queue for queue in self.queues.values() if queue.name == job.queue]
        for queue in queues:
            queue.push(queue.message(job, number))
        return len(queues)

    # For the policy.

    def start(self, start: Start) -> None:
        worker = self.policy.workers[start.worker]
        pool = evolve(worker.crew.settings, max_jobs=1) if worker.one_job else worker.crew.settings
        served = pool.queues if pool.balance == "off" else [start.queue.name]
        model = LaravelWorker if start.launch.laravel else PythonWorker
        plain = self.plain and not any(each.per_second for each in pool.limits.values())
        conduct = (PlainConduct if plain else Conduct)(start.worker, pool, self, self._orders)
        process = model(start, pool, [self._queue(pool, name) for name in served], conduct, self)
        self.processes[start.worker], self.starts = process, self.starts + 1
        self.clock.after(self._boot, process.booted)

    def drain(self, worker: int) -> None:
        self.processes[worker].drain()

    def kill(self, worker: int) -> None:
        self.clock.after(0, self.processes[worker].exit, Exit(-9))

    def depth_of(self, queue: QueueId) -> Depth | str:
        return self._queue(queue, queue.name).depth()

    def report_of(self, worker: int) -> Report | None:
        # No timeout: the trace says how long the job really ran.
        return self.processes[worker].report(timeout=0)

    def cpu_time_of(self, worker: int) -> CpuTime:
        assert self._sharing is not None
        process, now = self.processes[worker], self.clock.now
        ran = process.ran + sum(self._sharing.progress(now) - each.progress for each in process.running)
        return CpuTime(ran, process.worked + sum(now - each.began for each in process.running) - ran)

    def hear(self, action: Action) -> None:
        self._orders.hear(action)

    # For the workers.

    def run_try(self, attempt: Try) -> None:
        message, now, sharing = attempt.message, self.clock.now, self._sharing
        if not message.has_begun:
            message.has_begun = True
            self.waits.append(now - message.job.arrival)
        after = attempt.ending.after
        attempt.work = message.job.runtime if after is None else after
        if sharing and after is None:
            attempt.progress = sharing.progress(now)
            sharing.add(attempt, attempt.work, now)
            self._expect_shared_end(sharing)
        else:
            self.clock.after(attempt.work, self._finish, attempt)

    def job_moved(self, message: Message, how: str) -> None:
        self._eventful_at = self.clock.now

    def worker_exited(self, id: int, exit: Exit) -> None:
        self._spent += self.clock.now - self.processes[id].born
        self.exited(id, exit)
        del self.processes[id]

    def _expect_shared_end(self, sharing: Sharing[Try]) -> None:
        if (end := sharing.next_end()) < math.inf:
            self.clock.after(max(0, end - self.clock.now), self._finish_shared, sharing, end)

    def _finish_shared(self, sharing: Sharing[Try], expected: float) -> None:
        """Each job that begins or ends moves the others' ends, which leaves stale events behind."""
        if sharing.next_end() == expected:
            attempt = sharing.pop(self.clock.now)
            self._expect_shared_end(sharing)
            self._finish(attempt)

    def _finish(self, attempt: Try) -> None:
        if process := self.processes.get(attempt.worker.worker):
            queue, runtime = attempt.message.queue, self.clock.now - attempt.began
            known = self._runtimes.get(queue, runtime)
            self._runtimes[queue] = known + TELEMETRY_WEIGHT * (runtime - known)
            process.finish(attempt)

    # The watch.

    def _queue(self, pool: Pool | QueueId, name: str) -> Queue:
        if (queue := self.queues.get(_place(pool, name))) is None:
            queue = self.queues[_place(pool, name)] = Queue(name, self._partitions)
        if queue not in self._told_at:
            self._told_at[queue] = -math.inf
            queue.watchers.append(self._watch)
        return queue

    def _watch(self, queue: Queue) -> None:
        if (told_at := self._told_at[queue]) < (now := self.clock.now):
            self._told_at[queue] = max(now, told_at + WATCH_REST_SECONDS) + LATENCY
            self.clock.after(self._told_at[queue] - now, self._tell_of_push, queue)

    def _tell_of_push(self, queue: Queue) -> None:
        for connection in self.policy.config.connections:
            self.policy.pushed(connection, [queue.name], self.clock.now)
        self.settle()

    # The ticks.

    def _on_tick(self) -> None:
        self._read_telemetry()
        self.tick()
        waiting = sum(queue.waiting for queue in self.queues.values())
        self._timeline.append((self.clock.now, waiting, len(self.processes)))
        quiet = self.clock.now - self._eventful_at
        if waiting and quiet > STUCK_SECONDS + self._boot:
            self._check_progress()
        self.clock.after((self._ticks_to_skip(quiet) if quiet > QUIET_SECONDS else 1) * TICK, self._on_tick)

    def _read_telemetry(self) -> None:
        for name, pool in self.policy.config.pools.items():
            if pool.strategy == "time":
                runtimes = {queue: self._runtimes.get(self._queue(pool, queue)) for queue in pool.queues}
                readings = {queue: Telemetry(runtime) for queue, runtime in runtimes.items()}
                self.policy.telemetry_read(name, readings, self.clock.now)

    def _ticks_to_skip(self, quiet: float) -> int:
        crews = self.policy.layout.crews.values()
        if any(crew.size.allowed != crew.size.decision.target for crew in crews):
            return 1
        ends = (each.began + each.work for process in self.processes.values() for each in process.running)
        calm = min([self._next_arrival, *ends]) - self.clock.now - QUIET_SECONDS
        ages = (AGE_PRECISION * c.settings.max_time for c in crews if c.settings.max_time and c.size.allowed)
        return max(1, int(min([calm, quiet, *ages]) / TICK))

    def _check_progress(self) -> None:
        if not any(queue.leased for queue in self.queues.values()):
            name = next(queue.name for queue in self.queues.values() if queue.waiting)
            raise TraceError(
                f"no worker takes the jobs of {name!r} in an hour; is max_time shorter than --boot?"
            )
