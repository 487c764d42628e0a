"""What the broker, and workers' telemetry, have said of one queue."""

import math

from attrs import define, field

from queen.supervisor.policy.observations import Depth, QueueId
from queen.supervisor.policy.observed.mean import RecentMean


@define(eq=False)
class ObservedQueue:
    id: QueueId
    # None while it is unknown.
    depth: Depth | None = None
    error: str | None = None
    depth_at: float = -math.inf
    # The last answer, good or bad.
    answered_at: float = -math.inf
    failing_since: float = math.inf
    # When the broker last came back from a failure.
    recovered_at: float = -math.inf
    # When it was last known to have a job, and when a job was last known to be running or done.
    active_at: float = -math.inf
    served_at: float = -math.inf
    # Since when there has been a job that an idle worker could take.
    claimable_since: float = math.inf
    # Since when jobs have been waiting, and when the number of jobs last changed.
    waiting_since: float = math.inf
    changed_at: float = -math.inf
    # From how fast the broker's counts fall.
    counted_runtime: RecentMean = field(factory=RecentMean)
    telemetry_runtime: float | None = None

    def record_depth(self, depth: Depth, taken: int, now: float) -> None:
        """`taken` jobs are with workers, for a broker that does not say how many wait."""
        before = self.depth
        finished = max(0, before.pending - depth.pending) if before else 0
        if before and before.leased:
            # Arrivals hide some finished jobs, so this errs towards longer runtimes and more workers.
            self.counted_runtime = self.counted_runtime.plus(finished, before.leased * (now - self.depth_at))
        if before is None or before.pending != depth.pending:
            self.changed_at = now
        waits = max(0, depth.pending - taken) if depth.waiting is None else depth.waiting
        self.waiting_since = min(self.waiting_since, now) if waits else math.inf
        if depth.pending:
            self.active_at = now
        if depth.leased or finished:
            self.served_at = now
        claimable = depth.leased is not None and (depth.holding or 0) > depth.leased
        self.claimable_since = min(self.claimable_since, now) if claimable else math.inf
        if self.error:
            self.recovered_at = now
        self.depth, self.error, self.failing_since = depth, None, math.inf
        self.depth_at = self.answered_at = now

    def forget_depth(self, error: str | None, now: float) -> None:
        self.depth, self.error, self.claimable_since, self.answered_at = None, error, math.inf, now
        self.failing_since = min(self.failing_since, now) if error else math.inf

    def record_push(self, now: float) -> None:
        self.active_at = now

    def record_telemetry(self, runtime: float | None) -> None:
        self.telemetry_runtime = runtime
