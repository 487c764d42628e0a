"""The mean time of recent jobs."""

from attrs import frozen

# It remembers about this many.
REMEMBERED_JOBS = 20


@frozen
class Runtime:
    jobs: float = 0
    seconds: float = 0

    def plus(self, jobs: int, seconds: float) -> "Runtime":
        kept = (1 - 1 / REMEMBERED_JOBS) ** jobs
        return Runtime(self.jobs * kept + jobs, self.seconds * kept + seconds)

    @property
    def mean(self) -> float | None:
        return self.seconds / self.jobs if self.jobs else None
