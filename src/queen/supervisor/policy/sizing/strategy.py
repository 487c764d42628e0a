"""What a way of sizing pools must answer. It holds no state. The defaults are upstream's."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from attrs import frozen

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Depth, Share
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.size import Demand, SizedCrew
from queen.supervisor.policy.workers.report_schedule import Interest


@frozen
class Claim:
    """One crew's place in the division of a pool."""

    demand: Demand
    floor: int
    # None if only the pool's maximum binds it.
    ceiling: int | None
    priority: int


# One round of a division: the most that each crew may reach in it, and each one's weight.
Round = tuple[list[int], tuple[float, ...]]


class Strategy(ABC):
    # False for a pool of a fixed size.
    follows_load: ClassVar[bool] = True
    # It is told of pushes without `event_driven`, keeps its own pace, and moves idle workers for them.
    follows_pushes: ClassVar[bool] = False
    # It keeps a crew to the size that the cores, or what its jobs share, can serve.
    heeds_bottlenecks: ClassVar[bool] = False

    def demand(self, crew: SizedCrew, depth: Depth, turn: int, now: float) -> Demand:
        """`turn` is the crew's place in the pool, for `Share.of`."""
        return Demand()

    @abstractmethod
    def total(self, pool: Pool, claims: Sequence[Claim], share: Share) -> int:
        """The workers that the crews ask of this master, before the pool's bounds."""

    @abstractmethod
    def rounds(self, claims: Sequence[Claim], *, full: bool) -> Iterator[Round]:
        """How the total is handed out. The last round's weights also divide the rest of `min_processes`."""

    def purpose(self, crew: SizedCrew) -> str:
        """Completes "5 workers ..." for an operator."""
        return ""

    def learn(self, crew: SizedCrew, now: float) -> None:  # noqa: B027
        """Take in what has been observed. No other method changes anything."""

    def has_load(self, crew: SizedCrew) -> bool:
        """Whether it counts on more jobs coming."""
        return False

    def remembers_load(self, crew: SizedCrew, now: float) -> bool:
        """Whether its demand could change while its queues stay empty."""
        return False

    def runtime(self, crew: SizedCrew) -> float:
        """Seconds that one job is taken to last."""
        return crew.measured_runtime or crew.settings.default_runtime_seconds

    def hold_seconds(self, crew: SizedCrew) -> float:
        """How long a shrink is put off."""
        return crew.settings.scale_down_delay or 0

    def can_do_without(self, crew: SizedCrew, demand: Demand, donors: Sequence[SizedCrew]) -> bool:
        """Whether a crew below its target should rather stay there than take the workers that others hold."""
        return False

    def wants_depth(self, crew: SizedCrew, queue: ObservedQueue, *, pushed: bool, may_grow: bool) -> bool:
        """Whether to read a watched queue ahead of the regular poll."""
        return may_grow and (pushed or crew.size.allowed < crew.size.decision.desired)

    def wants_reports(self, crew: SizedCrew, now: float) -> Interest:
        """Whose reports to read on this tick, in a watched pool."""
        return "none"


def by_priority(claims: Sequence[Claim]) -> list[list[bool]]:
    """For each priority, highest first, which crews have it."""
    priorities = [claim.priority for claim in claims]
    return [[own == level for own in priorities] for level in sorted(set(priorities), reverse=True)]
