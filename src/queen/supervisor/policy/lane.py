"""A lane is one queue of one pool: its workers, and what has been observed of both."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Literal

from attrs import define, field

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.allocation import Demand
from queen.supervisor.policy.cadence import Cadence
from queen.supervisor.policy.circuit import Circuit
from queen.supervisor.policy.forecast import Forecast, Runtime
from queen.supervisor.policy.hold import Hold
from queen.supervisor.policy.launch import Launch
from queen.supervisor.policy.observations import Depth, Report
from queen.supervisor.policy.worker import Worker

ReadReport = Callable[[Worker], Report | None]

# What decided a lane's size, when its demand did not.
Bound = Literal[
    "demand",
    "fixed",
    "first_queue",
    "unknown_depth",
    "minimum",
    "queue_max",
    "partitions",
    "pool_max",
    "memory",
    "share",
    "hold",
    "lease",
    "paused",
]

# A worker that reports nothing has proven itself by staying up this long...
SILENT_PROOF_SECONDS = 3
# ...unless the same program has reported before: then it is more likely still booting.
BOOT_SECONDS = 30
# What a boot is taken to last until one has been reported.
UNKNOWN_BOOT_SECONDS = 1
SILENT_SAMPLE = 16


@define(eq=False)
class Lane:
    pool: Pool
    queue: str
    launch: Launch
    running: dict[int, Worker] = field(factory=dict)
    draining: dict[int, Worker] = field(factory=dict)

    # From the broker.
    cadence: Cadence = field(factory=Cadence)
    depth: Depth | None = None
    depth_at: float = -math.inf
    depth_error: str | None = None
    failing_since: float = math.inf
    # Since when there has been a job that an idle worker could take.
    claimable_since: float = math.inf
    counted_runtime: Runtime = field(factory=Runtime)

    # From the workers.
    reporting: bool = False
    observed_at: float = -math.inf
    looks: int = 0
    busy: int = 0
    idle: int = 0
    oldest_job: float = 0
    jobs: int = 0
    busy_seconds: float = 0
    boot_seconds: float = UNKNOWN_BOOT_SECONDS
    reported_runtime: Runtime = field(factory=Runtime)
    telemetry_runtime: float | None = None

    # Sizing, in the order it is decided: demand, target, desired, size.
    forecast: Forecast = field(factory=Forecast)
    forecast_at: float | None = None
    active_at: float = -math.inf
    demand: Demand = field(factory=Demand)
    target: int = 0
    hold: Hold = field(factory=Hold)
    # Its share of a fleet has changed, and it has not yet shrunk to the new one.
    rebalancing: bool = False
    desired: int = 0
    bound: Bound = "demand"
    # What step limits allow so far. Exits do not lower it, so a replacement waits for no step.
    size: int = 0

    circuit: Circuit = field(factory=Circuit)
    # Places left by workers that did not crash: filling them does not wait for the circuit.
    clean_vacancies: int = 0
    # For each worker that left at once for no known reason, when its place may be filled.
    cooling: list[float] = field(factory=list)
    short_of_slots: bool = False
    outdated: int = 0
    cap_noted_at: float = -math.inf
    stalled: tuple[Worker, ...] = ()

    last_incident: str | None = None
    starts: int = 0
    forced_kills: int = 0
    exits: Counter[str] = field(factory=Counter)

    @property
    def key(self) -> tuple[str, str]:
        return self.pool.name, self.queue

    @property
    def graceful(self) -> bool:
        """Whether its workers finish the job in hand on SIGTERM."""
        return self.launch.laravel or self.pool.graceful or self.reporting

    @property
    def is_booting(self) -> bool:
        return bool(self.running) and not next(reversed(self.running.values())).proven

    @property
    def has_backlog(self) -> bool:
        depth = self.depth
        if depth is None:
            return False
        return depth.pending > len(self.running) if depth.waiting is None else depth.waiting > 0

    @property
    def is_at_rest(self) -> bool:
        """Whether it has no work, and was last sized for none."""
        idle = self.depth is not None and not (self.depth.pending or self.busy or self.forecast.load)
        plain = self.bound in ("demand", "minimum", "fixed", "first_queue")
        return idle and plain and not self.demand.asked and self.desired == self.target

    def record_depth(self, depth: Depth, now: float) -> None:
        before = self.depth
        finished = max(0, before.pending - depth.pending) if before else 0
        if before and before.leased:
            # Arrivals hide some finished jobs, so this errs towards longer runtimes and more workers.
            self.counted_runtime.add(finished, before.leased * (now - self.depth_at))
        claimable = depth.leased is not None and (depth.holding or 0) > depth.leased
        someone_works = not self.reporting and (bool(depth.leased) or finished > 0)
        self.claimable_since = min(self.claimable_since, now) if claimable and not someone_works else math.inf
        self.depth, self.depth_at, self.depth_error, self.failing_since = depth, now, None, math.inf

    def forget_depth(self, error: str | None, now: float) -> None:
        self.depth, self.depth_error, self.claimable_since = None, error, math.inf
        self.failing_since = min(self.failing_since, now) if error else math.inf

    def observe(self, read_report: ReadReport, now: float) -> None:
        """Read the reports of the running workers."""
        busy = idle = 0
        oldest = now
        for worker in self.running.values() if self.reporting else self._worth_asking():
            self.hear(worker, read_report(worker), now)
            if worker.report is None:
                continue
            if worker.report.activity == "busy":
                busy += 1
                oldest = min(oldest, worker.since)
            elif worker.report.activity == "idle":
                idle += 1
        self.busy, self.idle, self.oldest_job, self.observed_at = busy, idle, now - oldest, now

    def hear(self, worker: Worker, report: Report | None, now: float) -> None:
        if report is None:
            self._hear_nothing(worker, now)
            return
        before, was_proven, busy_before = worker.report, worker.proven, worker.busy_seconds
        worker.hear(report, now)
        self.busy_seconds += max(0, worker.busy_seconds - busy_before)
        if before is not None and was_proven and report.jobs == before.jobs:
            return
        self.reporting = self.reporting or not worker.outdated
        finished = report.jobs - (before.jobs if before else 0)
        if finished > 0:
            self.jobs += finished
            self.active_at = now
            self.reported_runtime.add(finished, max(0, report.worked - (before.worked if before else 0)))
        if worker.proven and not was_proven and not report.jobs:
            self.boot_seconds = worker.since - worker.started_at

    def _worth_asking(self) -> list[Worker]:
        """They all run one program. While it has never reported, its settled workers are asked in turn."""
        self.looks += 1
        stride = len(self.running) // SILENT_SAMPLE + 1
        return [
            worker
            for place, worker in enumerate(self.running.values(), self.looks)
            if place % stride == 0 or worker.report or not worker.proven
        ]

    def _hear_nothing(self, worker: Worker, now: float) -> None:
        if worker.proven or worker.report is not None or worker.pid is None:
            return
        if now - worker.started_at >= (BOOT_SECONDS if self.reporting else SILENT_PROOF_SECONDS):
            worker.proven = True
            self.reporting = self.reporting and worker.outdated

    def looks_saturated(self, read_report: ReadReport) -> bool:
        """Whether no worker is idle. This stops at the first that is, so a quiet lane costs one read."""
        if not (self.reporting and self.running):
            return False
        reports = map(read_report, self.running.values())
        return not any(report is not None and report.activity == "idle" for report in reports)
