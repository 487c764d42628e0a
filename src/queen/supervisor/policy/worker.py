"""What the policy knows about one worker."""

import math
from typing import TYPE_CHECKING, Literal

from attrs import define, field

from queen.supervisor.policy.launch import Launch
from queen.supervisor.policy.observations import Report

if TYPE_CHECKING:
    from queen.supervisor.policy.lane import Lane

DrainCause = Literal["scale_down", "restart", "age", "memory", "frozen", "pause", "terminate"]

# A worker that has just finished a job past its grace still gets this long to exit.
EXIT_SECONDS = 10
MAX_DRAIN_SECONDS = 3600


@define(eq=False)
class Worker:
    id: int
    lane: "Lane" = field(repr=False)
    launch: Launch
    # Its settings may be reloaded under it; these are the ones it was started with.
    cost: int
    timeout: int
    started_at: float
    pid: int | None = None
    resident_bytes: int | None = None

    report: Report | None = None
    # When the reported activity began, on the master's clock.
    since: float = 0
    observed_at: float = -math.inf
    busy_at: float = -math.inf
    busy_seconds: float = 0
    # It has shown that it can boot, so the worker it succeeds may go.
    proven: bool = False
    # Started from a launch or a release that is no longer the current one.
    outdated: bool = False

    drain_cause: DrainCause | None = None
    drained_at: float = math.inf
    # Set by pause and terminate: no job extends a drain past this.
    cutoff: float = math.inf
    killed_at: float | None = None

    @property
    def busy(self) -> bool:
        return self.report is not None and self.report.activity == "busy"

    @property
    def idle(self) -> bool:
        return self.report is not None and self.report.activity == "idle"

    @property
    def jobs(self) -> int:
        return self.report.jobs if self.report else 0

    def hear(self, report: Report, now: float) -> None:
        if report is not self.report and report != self.report:
            # The change came after our last look, whatever the worker's own clock says.
            earliest = max(self.observed_at, self.started_at)
            self.since = min(now, max(report.since, earliest)) if report.since else now
            self.report = report
        self.observed_at = now
        self.busy_seconds = report.worked
        if report.activity == "busy":
            self.busy_at = now
            self.busy_seconds += now - self.since
        if report.activity in ("idle", "busy") or report.jobs:
            self.proven = True

    def kill_deadline(self, grace: int, max_drain_seconds: int | None) -> float:
        """When a draining worker is forced down. A drain that we chose waits for a job in hand."""
        longest = self.drained_at + (max_drain_seconds or MAX_DRAIN_SECONDS)
        if self.report is not None:
            extended = longest if self.busy else min(self.busy_at + EXIT_SECONDS, longest)
        else:
            extended = longest if max_drain_seconds else -math.inf
        return min(self.cutoff, max(self.drained_at + grace, extended))

    def leaving_order(self) -> tuple[bool, bool, int]:
        """Sorts the worker that is cheapest to lose first: not busy, not yet booted, newest."""
        return self.busy, self.idle, -self.id
