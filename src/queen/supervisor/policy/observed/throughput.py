"""How many jobs a second a crew does at one size, and how sure that figure is."""

import math
from typing import NamedTuple

from queen.supervisor.policy.observed.mean import RecentMean

# Runtimes behind one queue are alike by more than chance, so their spread alone would promise too much.
LEAST_SPREAD = 0.2
LEAST_ERROR = 0.02


class Runtimes(NamedTuple):
    """Running totals over finished jobs. A batch is what one worker finished between two reads."""

    batches: int = 0
    jobs: int = 0
    seconds: float = 0
    # Over the batches: seconds squared, divided by jobs.
    squares: float = 0

    def plus(self, jobs: int, seconds: float) -> "Runtimes":
        return Runtimes(
            self.batches + 1, self.jobs + jobs, self.seconds + seconds, self.squares + seconds**2 / jobs
        )

    def since(self, earlier: "Runtimes") -> "Runtimes":
        return Runtimes(
            self.batches - earlier.batches,
            self.jobs - earlier.jobs,
            self.seconds - earlier.seconds,
            self.squares - earlier.squares,
        )

    @property
    def mean(self) -> float:
        return self.seconds / self.jobs

    @property
    def spread(self) -> float:
        """The standard deviation of one job's runtime, as a part of the mean."""
        variance = max(0, self.squares - self.seconds * self.mean) / max(1, self.batches - 1)
        return math.sqrt(variance) / self.mean if self.seconds else 0


class AtLoad(NamedTuple):
    """Recent jobs that ran beside about the same number of others."""

    runtime: RecentMean = RecentMean()
    beside: RecentMean = RecentMean()

    def plus(self, load: int, new: Runtimes) -> "AtLoad":
        return AtLoad(self.runtime.plus(new.jobs, new.seconds), self.beside.plus(new.jobs, new.jobs * load))

    @property
    def load(self) -> float:
        return self.beside.mean or 0


class Measurement(NamedTuple):
    workers: int
    runtimes: Runtimes
    # The mean of the jobs in hand.
    load: float
    seconds: float

    @property
    def per_second(self) -> float:
        """By Little's law. Counting would mislead while workers that began together finish in waves."""
        return self.load / self.runtimes.mean

    @property
    def error(self) -> float:
        """The standard error, as a part of `per_second`."""
        return _error(self.runtimes.spread, self.runtimes.jobs)


def elasticity(one: Measurement, other: Measurement) -> tuple[float, float]:
    """How throughput follows size between the two, with its error: 1 in proportion, 0 not at all."""
    sizes = math.log(one.workers / other.workers)
    # A few jobs seldom show how much jobs differ.
    spread = max(one.runtimes.spread, other.runtimes.spread)
    error = math.hypot(_error(spread, one.runtimes.jobs), _error(spread, other.runtimes.jobs))
    return math.log(one.per_second / other.per_second) / sizes, error / abs(sizes)


def _error(spread: float, jobs: int) -> float:
    return math.hypot(max(spread, LEAST_SPREAD) / math.sqrt(jobs), LEAST_ERROR)
