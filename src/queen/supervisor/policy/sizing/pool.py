"""A pool as a value: its settings, joined to its crews and to the state of its sizing."""

import math
from functools import cached_property

from attrs import frozen

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Share
from queen.supervisor.policy.sizing.size import PoolSize, SizedCrew
from queen.supervisor.policy.sizing.strategy import Strategy

FAILURES_TO_STAND_DOWN = 2


@frozen(eq=False)
class SizedPool:
    settings: Pool
    crews: tuple[SizedCrew, ...]
    strategy: Strategy
    size: PoolSize
    event_driven: bool

    @property
    def share(self) -> Share:
        return self.crews[0].share

    @property
    def elastic(self) -> bool:
        """Whether a push can change its size, or move a worker between its crews."""
        movable = self.strategy.follows_pushes and len(self.crews) > 1
        return self.strategy.follows_load and (
            self.settings.min_processes < self.settings.max_processes or movable
        )

    @cached_property
    def watched(self) -> bool:
        """Whether the broker is watched for pushes to its queues."""
        return (self.strategy.follows_pushes or self.event_driven) and self.elastic

    @property
    def steps_on_pushes(self) -> bool:
        """Whether `event_driven` lets it grow inside its cooldown."""
        return self.watched and not self.strategy.follows_pushes

    @property
    def can_serve(self) -> bool:
        """False while its workers will not boot here, so that other masters should cover its share."""
        return not any(
            (crew.version.circuit.failures >= FAILURES_TO_STAND_DOWN or crew.staff.hung_boots)
            and not any(worker.seen.proven for worker in crew.staff.running.values())
            for crew in self.crews
        )

    @property
    def allowed(self) -> int:
        return sum(crew.size.allowed for crew in self.crews)

    @property
    def baseline(self) -> int:
        """The workers that it runs with nothing to do."""
        if not self.strategy.follows_load:
            return self.settings.processes
        return max(self.settings.min_processes, sum(crew.floor for crew in self.crews))

    def least_of(self, crew: SizedCrew) -> int:
        """Its part of the minimum that the operator has set, which no measurement overrules."""
        return max(crew.floor, math.ceil(self.baseline / len(self.crews)))

    @property
    def room_for_relief(self) -> int:
        """How many more workers may be leaving beside their successors, to get other kinds past a hang."""
        most, ceiling = math.ceil(self.settings.max_processes / 2), self.size.memory_ceiling
        most = most if ceiling is None else min(most, ceiling - self.allowed)
        return most - sum(len(crew.staff.draining) for crew in self.crews)

    @property
    def most(self) -> int:
        ceiling, most = self.size.memory_ceiling, self.settings.max_processes
        return most if ceiling is None else min(most, max(ceiling, self.baseline, 1))
