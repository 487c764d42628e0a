"""Load as counts over time, from which jobs are drawn: the same ones each time."""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from queen.supervisor.simulation.trace import MAX_RUNTIME, Job, TraceError

# The variance of runtimes over the square of their mean, where nothing better is known.
USUAL_VARIATION = 1 / 3
# They take about 150 bytes each.
MOST_JOBS = 10_000_000


class Flow(NamedTuple):
    """Jobs that arrive at random within a time. A burst takes no time."""

    start: float
    seconds: float
    queue: str
    jobs: float
    runtime: float
    variation: float = USUAL_VARIATION

    def within(self, start: float, end: float) -> "Flow | None":
        if not self.seconds:
            return self if start <= self.start < end else None
        first, last = max(start, self.start), min(end, self.start + self.seconds)
        part = self._replace(
            start=first, seconds=last - first, jobs=self.jobs * (last - first) / self.seconds
        )
        return part if first < last else None


def steady(queues: Sequence[str], rate: float, runtime: float) -> list[Flow]:
    """Long enough for the first moments not to count for much, and spread evenly over the queues."""
    seconds = min(max(600, 50 * runtime, 200 / rate), max(10, 500_000 / rate))
    return [Flow(0, seconds, queue, rate * seconds / len(queues), runtime) for queue in queues]


def drawn(flows: Sequence[Flow], origin: float = 0) -> list[Job]:
    """In order of arrival, counted from `origin`."""
    _check_size(sum(flow.jobs for flow in flows))
    chance, jobs = random.Random(0), []
    for start, seconds, queue, count, runtime, variation in flows:
        for _ in range(int(count + chance.random())):
            spread = chance.gammavariate(1 / variation, variation) if variation else 1
            jobs.append(
                Job(start - origin + seconds * chance.random(), queue, min(runtime * spread, MAX_RUNTIME))
            )
    return _in_order(jobs)


def multiplied(jobs: Sequence[Job], factor: float) -> list[Job]:
    """Each further copy of a job comes before the next job does, so that a steady load stays steady."""
    _check_size(len(jobs) * factor)
    chance, more = random.Random(0), []
    for job, following in zip(jobs, [*jobs[1:], jobs[-1]], strict=True):
        for copy in range(int(factor + chance.random())):
            more.append(job._replace(arrival=chance.uniform(job.arrival, following.arrival)) if copy else job)
    return _in_order(more)


def _in_order(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: job.arrival)


def _check_size(jobs: float) -> None:
    if jobs > MOST_JOBS:
        raise TraceError(
            f"that is {jobs:,.0f} jobs, and at most {MOST_JOBS:,} fit; simulate less time or less load"
        )
