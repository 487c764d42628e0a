"""The values that sizing works with, and the state that it keeps. `sizer.py` alone writes that state."""

import math
from typing import NamedTuple

from attrs import define, field, frozen

from queen.supervisor.config.model import QueueLimits
from queen.supervisor.policy.sizing.contention.contended import Contended
from queen.supervisor.policy.sizing.forecast import Forecast
from queen.supervisor.policy.sizing.hold import Hold
from queen.supervisor.policy.workers.crew import Crew

NO_LIMITS = QueueLimits()
UNBOUNDED = 2**62


@frozen(kw_only=True)
class Demand:
    """What one crew asks for. The counts are of workers."""

    # Unfinished work, in the strategy's own unit, and the part of it that partitions let workers reach.
    weight: float = 0
    reachable: float = 0
    # The most that can lease a job, when the broker says.
    usable: int | None = None
    # What it would have if nothing bound it.
    asked: int = 0
    # This master's part: for the jobs present, and with the spare ones.
    needed: int = 0
    wanted: int = 0
    # With a depth unknown: what it keeps.
    kept: int = 0


@frozen
class Reason:
    """What decided a crew's size, when its demand did not."""

    # `scaling.bound` in the status.
    name: str
    words: str = ""
    # It takes workers whatever they are doing.
    forces: bool = False


BY_DEMAND = Reason("demand")


@frozen
class Decision:
    demand: Demand = field(factory=Demand)
    # Its part of the pool.
    target: int = 0
    # The target, or more while a shrink is put off.
    desired: int = 0
    reason: Reason = BY_DEMAND


class Ceiling(NamedTuple):
    workers: int
    reason: Reason


@define(eq=False)
class CrewSize:
    decision: Decision = field(factory=Decision)
    # What step limits allow so far. Exits do not lower it, so a replacement waits for no step.
    allowed: int = 0
    hold: Hold = field(factory=Hold)
    # Its share of a fleet has changed, and it has not yet shrunk to the new one.
    rebalancing: bool = False
    cap_noted_at: float = -math.inf
    # The useful size that the fleet's first master has found, if that is another.
    fleet_limit: int | None = None


@frozen(eq=False)
class SizedCrew(Crew):
    size: CrewSize
    forecast: Forecast = field(factory=Forecast)
    contended: Contended = field(factory=Contended)

    @property
    def limits(self) -> QueueLimits:
        return self.settings.limits.get(self.id.name, NO_LIMITS)

    @property
    def floor(self) -> int:
        return max(self.settings.min_processes_per_queue, self.limits.min)

    @property
    def limited_rate(self) -> float:
        """The tries a second that its waiting jobs are limited to, or 0 if some have no limit."""
        waiting = [queue for queue in self.queues if self.settings.limits and self.is_backlog(queue.depth)]
        rates = [self.settings.limits.get(queue.id.name, NO_LIMITS).per_second or 0 for queue in waiting]
        return sum(rates) if all(rates) and self.version.program.detailed else 0

    def urgency(self, workers: int) -> tuple[bool, bool, int, float]:
        """Sorts first the crew whose next worker matters most, given that it has `workers`."""
        starved = workers == 0 and self.has_backlog
        filled = workers / max(self.size.decision.desired, 1)
        return not starved, workers >= self.floor, -self.limits.priority, filled


@define(eq=False)
class PoolSize:
    began_at: float
    paused: bool = False
    # The other masters of its fleet have been counted, or have been tried.
    counted: bool = False
    # The most workers that the container's memory has room for.
    memory_ceiling: int | None = None
    # Something has changed that sizing has not yet seen.
    stale: bool = True
    sized_at: float = -math.inf
    stepped_at: float = -math.inf
