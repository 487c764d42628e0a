"""The `wait` strategy: how many workers one queue needs so that its jobs barely wait.

*Load* is the average number of busy workers, which is the arrival rate times the runtime. A few seconds from
now, the busy workers will be those whose job lasts that long, plus those that new jobs have taken. Both are
matters of chance, and a margin for it is the spare capacity worth holding. Jobs that wait all the same add
enough workers to clear them in time.
"""

import math

from attrs import define

# Spare workers, in standard deviations of the number that will be busy.
SPARE = 1.7
# How far ahead to look, in the times that it takes to add a worker. Less would start workers too often.
HORIZON = 3.3
# The load is averaged over LONG seconds, which is steady but slow. When the SHORT average strays from it by
# more than SURPRISE square roots, chance is no longer the explanation, and the long average is pulled along.
LONG_SECONDS = 12.0
SHORT_SECONDS = 0.7
SURPRISE = 1.3
# A runtime estimate remembers about this many jobs.
RUNTIME_JOBS = 20
# The fraction of a worker that is not worth a whole one.
NEGLIGIBLE = 0.2
# The part of the target wait in which a backlog is cleared; noticing it and booting take the rest.
CLEARING = 0.6


@define
class Runtime:
    """The mean time of recent jobs."""

    _jobs: float = 0
    _seconds: float = 0

    def add(self, jobs: int, seconds: float) -> None:
        kept = (1 - 1 / RUNTIME_JOBS) ** jobs
        self._jobs = self._jobs * kept + jobs
        self._seconds = self._seconds * kept + seconds

    @property
    def mean(self) -> float | None:
        return self._seconds / self._jobs if self._jobs else None


@define
class Forecast:
    load: float = 0
    _recent: float = 0

    def observe(self, busy: float, seconds: float) -> None:
        """On average `busy` workers had a job during the last `seconds`."""
        self._recent += (busy - self._recent) * -math.expm1(-seconds / SHORT_SECONDS)
        self.load += (busy - self.load) * -math.expm1(-seconds / LONG_SECONDS)
        chance = SURPRISE * math.sqrt(self._recent)
        self.load = min(max(self.load, self._recent - chance), self._recent + chance)
        if self.load < 1e-3:
            self.load = self._recent = 0

    def to_keep_up(self, busy: int, runtime: float, target_wait: float, lead_seconds: float) -> int:
        """`lead_seconds` is how long it takes to notice a shortage and boot a worker."""
        lasting = math.exp(-HORIZON * lead_seconds / runtime)
        old, new = busy * lasting, self.load * (1 - lasting)
        deviation = math.sqrt(old * (1 - lasting) + new)
        # When jobs are short beside the wait that is allowed, a little queueing does no harm.
        urgency = min(1, max(0.25, math.sqrt(2 * runtime / target_wait)))
        return math.ceil(old + new + SPARE * urgency * deviation - NEGLIGIBLE)

    def to_catch_up(self, busy: int, waiting: int, runtime: float, target_wait: float) -> int:
        if not waiting:
            return busy
        clearing = min(waiting * runtime / (CLEARING * target_wait), waiting)
        return max(busy, 1, math.ceil(min(max(busy, self.load) + clearing, busy + waiting) - NEGLIGIBLE))
