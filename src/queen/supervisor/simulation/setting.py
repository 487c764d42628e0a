"""What a simulation takes as given, besides the configuration and the jobs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from queen.supervisor.config.model import Config
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.world import Outcome, World

USUAL_BOOT_SECONDS = 0.5


class Setting(NamedTuple):
    """None is the usual boot, or no limit."""

    boot: float | None = None
    partitions: int | None = None
    cores: int | None = None
    shared_limit: int | None = None
    # Whether idle Laravel workers sleep through a push, as they do without the provider.
    sleeps: bool | None = None

    def over(self, other: "Setting") -> "Setting":
        return Setting._make(
            theirs if mine is None else mine for mine, theirs in zip(self, other, strict=True)
        )

    def most_at_once(self, queues: int) -> float:
        """More jobs at once than this gain nothing."""
        limits = (self.cores, self.shared_limit, self.partitions and self.partitions * queues)
        return min(filter(None, limits), default=math.inf)

    def run(self, config: Config, jobs: Sequence[Job]) -> Outcome:
        boot = USUAL_BOOT_SECONDS if self.boot is None else self.boot
        alone = evolve(config, coordination=None)
        world = World(alone, boot, self.partitions, self.cores, self.shared_limit)
        world.provider = not self.sleeps
        return world.run(jobs)

    def times(self, factor: float) -> "Setting":
        """For that many times the queues."""
        cores, shared = (each and max(1, round(each * factor)) for each in (self.cores, self.shared_limit))
        return self._replace(cores=cores, shared_limit=shared)

    def __str__(self) -> str:
        boot = f"{USUAL_BOOT_SECONDS} s, as a guess" if self.boot is None else f"{self.boot:.2g} s"
        limits = {"partitions": self.partitions, "cores": self.cores, "a shared limit": self.shared_limit}
        boot += "; Laravel's sleep between polls" if self.sleeps else ""
        return "; ".join(
            [f"a boot of {boot}", *(f"{name}: {value}" for name, value in limits.items() if value)]
        )
