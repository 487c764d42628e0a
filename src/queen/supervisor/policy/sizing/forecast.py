"""A crew's *load*: its average number of running jobs, which is the arrival rate times the runtime."""

import math

from attrs import define

from queen.supervisor.policy.observations import Depth

# The load is averaged over LONG seconds, which is steady but slow. When the SHORT average strays from it by
# more than SURPRISE square roots, chance is no longer the explanation, and the long average is pulled along.
LONG_SECONDS = 12.0
SHORT_SECONDS = 0.7
SURPRISE = 1.3


@define
class Forecast:
    load: float = 0
    # Since when it has had jobs without a break, and whether more waited at the last change than before it.
    active_since: float = math.inf
    growing: bool = False
    _waiting: int = 0
    _recent: float = 0
    # Where the last observation ended: its time, and the crew's total time in jobs.
    _until: float = math.inf
    _job_seconds: float = 0

    def record_work(self, job_seconds: float, least: float, most: float, until: float) -> None:
        """The mean of the running jobs since the last call is known to lie between `least` and `most`."""
        if (seconds := until - self._until) > 0:
            running = max(least, min((job_seconds - self._job_seconds) / seconds, most))
            self._recent += (running - self._recent) * -math.expm1(-seconds / SHORT_SECONDS)
            self.load += (running - self.load) * -math.expm1(-seconds / LONG_SECONDS)
            chance = SURPRISE * math.sqrt(self._recent)
            self.load = min(max(self.load, self._recent - chance), self._recent + chance)
            if self.load < 1e-3:
                self.load = self._recent = 0
        self._until, self._job_seconds = until, job_seconds

    def record_depth(self, depth: Depth, now: float) -> None:
        if (waiting := depth.waiting or 0) != self._waiting:
            self.growing, self._waiting = waiting > self._waiting > 0, waiting
        self.active_since = min(self.active_since, now) if depth.pending else math.inf
