"""How much longer the same jobs take at one size of a crew than at another, and how sure that is.

Each kind is compared with itself, so a change in the mix of kinds is no change. Slowdowns are logarithms.
"""

import math
from collections.abc import Iterable
from operator import add
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.observed.tries import KindId
from queen.supervisor.policy.observed.work import Batch

# The variance of a kind's runtimes, over the square of their mean, until they have shown their own.
USUAL_VARIATION = 0.25
# The error that no number of jobs averages out.
LEAST_ERROR = 0.03
# Kinds are taken to differ from each other by this part of a slowdown, as a standard deviation.
LEEWAY = 1 / 3


class Estimate(NamedTuple):
    value: float
    error: float = math.inf


class Runtimes(NamedTuple):
    """Sums over batches."""

    batches: int = 0
    jobs: int = 0
    seconds: float = 0
    squares: float = 0
    logs: float = 0
    log_squares: float = 0

    @property
    def log_scatter(self) -> float:
        return self.log_squares - self.logs**2 / self.jobs

    def plus(self, jobs: int, seconds: float) -> "Runtimes":
        log = math.log(seconds / jobs)
        return Runtimes(*map(add, self, (1, jobs, seconds, seconds**2 / jobs, jobs * log, jobs * log**2)))


@define
class Sample:
    """What a crew's jobs did at one size, where 0 is any at which no job waits."""

    workers: int = 0
    seconds: float = 0
    # Spent in jobs, finished or not: by this master's workers, and by the whole fleet's.
    job_seconds: float = 0
    load_seconds: float = 0
    kinds: dict[KindId, Runtimes] = field(factory=dict)

    @property
    def total(self) -> Runtimes:
        return Runtimes(*map(sum, zip(*self.kinds.values(), strict=True)))

    @property
    def load(self) -> float:
        return self.load_seconds / self.seconds

    @property
    def variance(self) -> float:
        """Of the logarithms of runtimes, within their kinds."""
        return sum(each.log_scatter for each in self.kinds.values()) / max(1, self.total.batches)

    def add(self, seconds: float, own_load: float, load: float, finished: Iterable[Batch]) -> None:
        self.seconds += seconds
        self.job_seconds += own_load * seconds
        self.load_seconds += load * seconds
        for kind, jobs, spent, _ in finished:
            self.kinds[kind] = self.kinds.get(kind, Runtimes()).plus(jobs, spent)

    def has(self, jobs: float, seconds: float) -> bool:
        return self.seconds >= seconds and self.load_seconds > 0 and self.total.jobs >= jobs

    @property
    def turn(self) -> float:
        """How long the job that a worker has in hand lasts, on average."""
        return total.squares / total.seconds if (total := self.total).jobs else 0


def typical_slowdown(before: Sample, after: Sample) -> Estimate:
    """That of most jobs, which quick ones show soon."""
    total = precision = 0.0
    for old, new in _pairs(before, after):
        weight = 1 / _variance(old, new, old.log_scatter + new.log_scatter)
        total, precision = total + weight * (new.logs / new.jobs - old.logs / old.jobs), precision + weight
    return Estimate(total / precision, math.hypot(precision**-0.5, LEAST_ERROR)) if precision else Estimate(0)


def work_slowdown(before: Sample, after: Sample) -> Estimate:
    """As in a price index, kinds count by their share of the workers' time.

    The less is known of a kind, the more it is taken to be typical, and the more doubt it adds.
    """
    typical, spent = (
        typical_slowdown(before, after),
        [max(s.job_seconds, s.total.seconds) for s in (before, after)],
    )
    leeway = (LEEWAY * max(abs(typical.value), abs(math.log(after.workers / before.workers)))) ** 2
    value, doubt, borrowed, unseen = 0.0, LEAST_ERROR**2, 1.0, 1.0
    for old, new in _pairs(before, after):
        scatter = sum(each.squares * (each.jobs / each.seconds) ** 2 - each.jobs for each in (old, new))
        share, variance = (old.seconds / spent[0] + new.seconds / spent[1]) / 2, _variance(old, new, scatter)
        weight = share * leeway / (leeway + variance)
        value += weight * math.log(new.seconds / new.jobs / (old.seconds / old.jobs))
        doubt, borrowed, unseen = doubt + share * weight * variance, borrowed - weight, unseen - share
    doubt += (2 * unseen) ** 2 * leeway + borrowed * typical.error**2
    return Estimate(value + borrowed * typical.value, math.sqrt(doubt))


def _pairs(before: Sample, after: Sample) -> list[tuple[Runtimes, Runtimes]]:
    return [(old, after.kinds[kind]) for kind, old in before.kinds.items() if kind in after.kinds]


def _variance(old: Runtimes, new: Runtimes, scatter: float) -> float:
    return (scatter + USUAL_VARIATION) / (old.batches + new.batches - 1) * (1 / old.jobs + 1 / new.jobs)
