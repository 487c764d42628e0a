"""A crew is a set of interchangeable workers, for one queue or, under `balance = "off"`, for a whole pool.

`Crew` is a value that joins the settings in force to the parts that hold state. `roster.py` alone writes
`Worker` and `Staff`.
"""

import math
from collections import Counter
from functools import reduce
from operator import add
from typing import Literal, NamedTuple

from attrs import define, field, frozen

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.actions import Level, Note, about
from queen.supervisor.policy.events import EventName
from queen.supervisor.policy.launch import Launch
from queen.supervisor.policy.observations import Depth, QueueId, Share, Suspension
from queen.supervisor.policy.observed.crew import SPARE_SECONDS, ObservedCrew
from queen.supervisor.policy.observed.fleet import ObservedFleet
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.observed.worker import ObservedProgram, ObservedWorker
from queen.supervisor.policy.workers.brake import Brake
from queen.supervisor.policy.workers.circuit import Circuit

DrainCause = Literal[
    "scale_down", "restart", "age", "memory", "frozen", "stopping", "failing", "pause", "terminate"
]

# A dead worker's jobs are handed back within this long, if they can be.
HAND_BACK_SECONDS = 2
# A false alarm is over sooner than this, and should not cost the crew its workers.
STOPPED_SECONDS = 3


@frozen(eq=False)
class Version:
    """One launch of one deploy, with what its workers have shown. A roll leaves the old one untouched."""

    # Tells it from every other version of this master's.
    key: str
    launch: Launch
    # Slots of `process_limit` for each worker.
    cost: int
    program: ObservedProgram = field(factory=ObservedProgram)
    circuit: Circuit = field(factory=Circuit)


@define(eq=False)
class Worker:
    id: int
    # As it was at the start: settings may be reloaded under a worker.
    crew: "Crew" = field(repr=False)
    seen: ObservedWorker
    started_at: float
    # It leaves after one job, to see whether jobs still fail.
    one_job: bool = False
    pid: int | None = None
    drain_cause: DrainCause | None = None
    drained_at: float = math.inf
    # Set by terminate: no job extends a drain past this.
    cutoff: float = math.inf
    killed_at: float | None = None

    @property
    def job_name(self) -> str:
        job = self.seen.job
        name = f"job {job.name}" if job and job.name else "a job"
        return f"{name} ({job.id})" if job and job.id else name

    @property
    def timeout(self) -> float:
        """Of its job. 0 is none."""
        report = self.seen.report
        return self.crew.settings.timeout if report is None or report.timeout is None else report.timeout

    def leaving_order(self) -> tuple[int, bool, int]:
        """Sorts the worker that is cheapest to lose first: fewest jobs in hand, not yet booted, newest."""
        return self.seen.in_hand, self.seen.idle, -self.id

    def note(self, level: Level, event: EventName, message: str, **fields: object) -> Note:
        return about(self.crew.id, level, event, message, pid=self.pid, **fields)


class Orphan(NamedTuple):
    """The leases of a worker that died with jobs in hand."""

    leases: int
    since: float
    until: float


@define(eq=False)
class Staff:
    running: dict[int, Worker] = field(factory=dict)
    draining: dict[int, Worker] = field(factory=dict)
    versions: Counter[Version] = field(factory=Counter)
    grew_at: float = -math.inf
    shrank_at: float = -math.inf
    # Places left by workers that did not crash: filling them does not wait for the circuit.
    clean_vacancies: int = 0
    # For each worker that left at once for no known reason, when its place may be filled.
    cooling: list[float] = field(factory=list)
    short_of_slots: bool = False
    stalled: tuple[Worker, ...] = ()
    # Workers in a row that were killed for never becoming ready.
    hung_boots: int = 0
    orphans: dict[int, Orphan] = field(factory=dict)
    brake: Brake = field(factory=Brake)

    last_incident: str | None = None
    starts: int = 0
    forced_kills: int = 0
    exits: Counter[str] = field(factory=Counter)

    def everyone(self) -> list[Worker]:
        return [*self.running.values(), *self.draining.values()]

    def all_versions(self) -> set[Version]:
        return {*self.versions, *(worker.crew.version for worker in self.draining.values())}

    def slow_to_exit(self) -> list[Worker]:
        return [worker for worker in self.draining.values() if worker.drain_cause == "stopping"]


@frozen(eq=False)
class Crew:
    settings: Pool
    queues: tuple[ObservedQueue, ...]
    version: Version
    seen: ObservedCrew
    staff: Staff
    # Its pool's.
    fleet: ObservedFleet

    @property
    def share(self) -> Share:
        return self.fleet.share

    @property
    def id(self) -> QueueId:
        """The queue under which it is listed."""
        return self.queues[0].id

    @property
    def queue_names(self) -> tuple[str, ...]:
        return tuple(queue.id.name for queue in self.queues)

    def queue_id(self, name: str) -> QueueId:
        return self.id._replace(name=name)

    # Its kinds of job.

    @property
    def brake(self) -> Brake:
        return self.staff.brake

    def others_flow(self, now: float) -> bool:
        """Whether it has kinds that the brake does not hold."""
        held = self.brake.held
        probes = sum(len(each.kind.running) for each in held.values())
        running_others = self.version.program.takes_turns and self.in_hand > probes
        return running_others or any(kind.id not in held for kind in self.seen.kinds.flowing(now))

    def is_stopped(self, now: float) -> bool:
        """Whether nothing but probes is left for it to run."""
        held = self.brake.held.values()
        lasting = all(not each.only_paces and now - each.since >= STOPPED_SECONDS for each in held)
        return bool(held) and lasting and not self.others_flow(now)

    # Its workers.

    @property
    def reporting(self) -> bool:
        return self.version.program.reporting

    @property
    def graceful(self) -> bool:
        """Whether its workers finish the job in hand on SIGTERM."""
        return self.version.launch.laravel or self.settings.graceful or self.reporting

    @property
    def is_booting(self) -> bool:
        running = self.staff.running
        return bool(running) and not next(reversed(running.values())).seen.proven

    @property
    def outdated(self) -> int:
        """How many run a version that is no longer the current one."""
        return len(self.staff.running) - self.staff.versions.get(self.version, 0)

    def is_outdated(self, worker: Worker) -> bool:
        return worker.crew.version is not self.version

    def split(self) -> tuple[list[Worker], list[Worker]]:
        """Its running workers: the outdated ones, and the current ones."""
        workers = self.staff.running.values()
        return [w for w in workers if self.is_outdated(w)], [w for w in workers if not self.is_outdated(w)]

    @property
    def suspended(self) -> Suspension | None:
        """Why its workers take no jobs on purpose, if they do not."""
        return "maintenance" if self.seen.maintenance else self.seen.suspended

    def orphaned_leases(self, now: float) -> int:
        """Those of its dead workers that the broker still counts, and that nobody is about to hand back."""
        if not self.staff.orphans or (depth := self.depth) is None:
            return 0
        known = sum(
            o.leases for o in self.staff.orphans.values() if o.since + HAND_BACK_SECONDS <= now < o.until
        )
        leased = depth.pending if depth.leased is None else depth.leased
        return max(0, min(known, leased - self.in_hand - self.seen.backing_off))

    def unheld_leases(self, now: float) -> int:
        """Those that none of its workers, living or dead, can account for."""
        workers = [worker.seen for worker in self.staff.everyone()]
        # One between two jobs may hold the lease of either.
        in_hand = sum(max(each.in_hand, now - each.since < SPARE_SECONDS) for each in workers)
        leased = (self.depth.leased or 0) if self.depth else 0
        return max(0, leased - in_hand - self.seen.backing_off - self.orphaned_leases(now))

    def lost_leases(self, now: float) -> int:
        return min(self.seen.lost_leases.count(now), self.depth.leased or 0) if self.depth else 0

    # Its capacity, in jobs at once.

    @property
    def capacity(self) -> int:
        return len(self.staff.running) * self.settings.concurrency

    @property
    def ready_capacity(self) -> int:
        """Without the workers that are known to be still booting."""
        ready = self.seen.ready_workers * self.settings.concurrency
        return min(ready, self.capacity) if self.reporting else self.capacity

    def workers_for(self, jobs_at_once: int) -> int:
        return -(-jobs_at_once // self.settings.concurrency)

    @property
    def in_hand(self) -> int:
        """The jobs that its workers report."""
        return min(self.seen.jobs_in_hand, self.capacity)

    @property
    def busy(self) -> int:
        """The jobs that it runs: what workers report, else this master's part of the leases."""
        depth = self.depth
        if self.reporting or depth is None:
            return self.in_hand
        return min(self.capacity, self.share.of(depth.pending if depth.leased is None else depth.leased))

    @property
    def taken(self) -> int:
        """The most jobs that its workers, and those of the rest of its fleet, may have from the broker."""
        others = (self.share.replicas - 1) * max(1, self.capacity)
        return (self.in_hand if self.reporting else self.capacity) + self.seen.backing_off + others

    # Its queues, taken together.

    @property
    def depth(self) -> Depth | None:
        """Of those whose depth is known."""
        if len(self.queues) == 1:
            return self.queues[0].depth
        known = [queue.depth for queue in self.queues if queue.depth]
        return reduce(add, known) if known else None

    @property
    def depth_at(self) -> float:
        return max(queue.depth_at for queue in self.queues)

    @property
    def has_backlog(self) -> bool:
        return self.is_backlog(self.depth)

    def is_backlog(self, depth: Depth | None) -> bool:
        if depth is None:
            return False
        return depth.pending > self.capacity if depth.waiting is None else depth.waiting > 0

    @property
    def active_at(self) -> float:
        """When it was last known to have a job."""
        return max(self.seen.worked_at, *[queue.active_at for queue in self.queues])

    @property
    def claimable_since(self) -> float:
        """Since when a job has been free. Without reports, any job that runs excuses all the workers."""
        since = max(self.seen.suspended_at, min(queue.claimable_since for queue in self.queues))
        return since if self.reporting else max(since, *(queue.served_at for queue in self.queues))

    @property
    def measured_runtime(self) -> float | None:
        return self.seen.runtime.mean or _mean([queue.telemetry_runtime for queue in self.queues])

    @property
    def counted_runtime(self) -> float | None:
        return _mean([queue.counted_runtime.mean for queue in self.queues])


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value]
    return sum(known) / len(known) if known else None
