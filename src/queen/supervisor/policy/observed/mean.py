"""The mean of a time over recent jobs: how long they ran, or how long they waited."""

from attrs import frozen

# It remembers about this many.
REMEMBERED_JOBS = 20


@frozen
class RecentMean:
    jobs: float = 0
    seconds: float = 0

    def plus(self, jobs: int, seconds: float) -> "RecentMean":
        kept = (1 - 1 / REMEMBERED_JOBS) ** jobs
        return RecentMean(self.jobs * kept + jobs, self.seconds * kept + seconds)

    @property
    def mean(self) -> float | None:
        return self.seconds / self.jobs if self.jobs else None
