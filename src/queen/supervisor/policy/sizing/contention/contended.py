"""What has been found to hold one crew back. `watch.py` alone writes it."""

import math
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.sizing.contention.trials import Trials
from queen.supervisor.policy.sizing.contention.withheld import Withheld


class CoreLimit(NamedTuple):
    workers: int
    # The cores that it may count on, of those that there are.
    share: float
    cores: float


@define(eq=False)
class Contended:
    trials: Trials = field(factory=Trials)
    withheld: Withheld = field(factory=Withheld)
    core_limit: CoreLimit | None = None
    # When it first had more jobs than there are cores.
    first_burst_at: float = math.inf
    # The cause of the bottleneck that was last logged, and when.
    noted: tuple[str, float] = ("", -math.inf)
