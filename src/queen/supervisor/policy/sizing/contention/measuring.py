"""Measures a crew's throughput at one size, while jobs are waiting."""

from typing import NamedTuple

from attrs import define

from queen.supervisor.policy.observed.throughput import AtLoad, Measurement, Runtimes, elasticity

# A size is measured on at least this many jobs and seconds.
LEAST_JOBS = 6
LEAST_SECONDS = 0.75
# Without a trial, more workers are called useless only below this elasticity, its error included.
NO_GAIN = 0.25


class Reading(NamedTuple):
    """A crew at one moment."""

    # Those that can take a job or still have one, those that it should have, and the bounds on that.
    workers: int
    ordered: int
    least: int
    most: int
    # Whether it would have more if nothing held it.
    saturated: bool
    waiting: int
    load: float
    runtimes: Runtimes
    # The quickest job that it has ever done.
    quickest: float
    lighter: list[AtLoad]
    boot_seconds: float
    # The longest that a start or a drain should take.
    slowest_change: float


@define
class Span:
    """A stretch of time, as a measurement in the making."""

    before: Runtimes
    seconds: float = 0
    load_seconds: float = 0
    worker_seconds: float = 0

    def extend(self, reading: Reading, seconds: float) -> None:
        self.seconds += seconds
        self.load_seconds += reading.load * seconds
        self.worker_seconds += reading.workers * seconds

    def measure(self, reading: Reading, workers: int | None = None) -> Measurement | None:
        runtimes = reading.runtimes.since(self.before)
        if (
            self.seconds < LEAST_SECONDS
            or runtimes.jobs < LEAST_JOBS
            or not (runtimes.seconds and self.load_seconds)
        ):
            return None
        mean_workers = max(1, round(self.worker_seconds / self.seconds))
        return Measurement(workers or mean_workers, runtimes, self.load_seconds / self.seconds, self.seconds)


@define
class Stage:
    """The time spent at one size. Jobs that began at the size before are left to finish first."""

    workers: int
    began_at: float
    reached: Span | None = None
    settled: Span | None = None

    def advance(self, reading: Reading, seconds: float) -> Measurement | None:
        if self.reached is None:
            if 0.85 * self.workers <= reading.workers <= 1.2 * self.workers:
                self.reached = Span(reading.runtimes)
            return None
        self.reached.extend(reading, seconds)
        if self.settled is None:
            if reading.runtimes.jobs - self.reached.before.jobs >= max(self.workers, reading.load):
                self.settled = Span(reading.runtimes)
            return None
        self.settled.extend(reading, seconds)
        return self.settled.measure(reading, self.workers)


def passive_evidence(present: Measurement, lighter: list[AtLoad]) -> tuple[Measurement, Measurement] | None:
    """Where no trial may be made, the loads that the crew has had anyway are all there is to go by."""
    for each in lighter:
        runtimes = Runtimes(1, max(1, round(each.runtime.jobs)), each.runtime.seconds)
        small = Measurement(max(1, round(each.load * present.workers / present.load)), runtimes, each.load, 0)
        comparable = runtimes.jobs >= LEAST_JOBS and runtimes.seconds and small.workers < present.workers
        if comparable and sum(elasticity(small, present)) < NO_GAIN:
            return small, present
    return None
