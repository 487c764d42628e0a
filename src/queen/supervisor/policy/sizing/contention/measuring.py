"""Takes one sample of a crew after another, and says what each shows beside the one before."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.observed.work import Batch
from queen.supervisor.policy.sizing.contention.samples import (
    Estimate,
    Sample,
    typical_slowdown,
    work_slowdown,
)

# A sample has at least the first jobs and seconds. It is complete with the second, and so many turns.
LEAST_JOBS, LEAST_SECONDS = 10, 0.75
FULL_JOBS, FULL_SECONDS, FULL_TURNS = 40, 3, 4
# Jobs that had less than this part of the workers' time do not speak for those that have yet to end.
LEAST_SEEN = 0.3
# A result is sure at this many errors, and beyond doubt at twice as many.
SURE = 2.2
# A bottleneck leaves a gain between these. A lower one is a change of jobs, since none thrashes so steeply.
LEAST_GAIN, MOST_GAIN = -2.5, 0.75
# Drift is looked for between glimpses of this many jobs, and each leaves this much of what was found before.
GLIMPSE_JOBS, FADING = 20, 0.99


class Reading(NamedTuple):
    """A crew at one moment. Sizes and the load are those of the whole fleet."""

    # Those that can take a job or still have one, those that it should have, and the bounds on that.
    workers: int
    ordered: int
    least: int
    most: int
    # The jobs that more workers could take.
    waiting: int
    # Since the last reading: the time, the mean of the jobs in hand, and this master's part of those.
    seconds: float
    load: float
    own_load: float
    finished: Sequence[Batch]
    named: bool
    oldest_job_seconds: float
    boot_seconds: float


@define(eq=False)
class Sampler:
    present: Sample = field(factory=Sample)
    last: Sample = field(factory=Sample)
    # The most that runtimes have lately moved as no bottleneck would move them. A proof must show more.
    drift: float = 0
    # The time and the jobs of all its backlogs, and that time when the present sample was begun.
    now: float = 0
    jobs: int = 0
    began_at: float = 0
    # The latest, at the present size.
    _glimpses: list[Sample] = field(factory=lambda: [Sample()])

    @property
    def is_enough(self) -> bool:
        sample = self.present
        speaks = sample.total.seconds >= LEAST_SEEN * sample.job_seconds
        # New workers all begin with quick jobs, and take a turn to settle into the mix.
        settling = self.last.turn if sample.workers > self.last.workers else 0
        return speaks and sample.has(LEAST_JOBS * self._unlike, max(LEAST_SECONDS, settling))

    @property
    def is_complete(self) -> bool:
        seconds = max(FULL_SECONDS, FULL_TURNS * self.present.turn)
        return self.is_enough and self.present.has(FULL_JOBS * self._unlike, seconds)

    @property
    def _unlike(self) -> float:
        """A few jobs do not show how much jobs differ, so it takes this many times as many of unlike ones."""
        return max(1, 3 * self.last.variance, 3 * self.present.variance)

    def begin(self, workers: int) -> None:
        if more := abs(self._more_load()):
            gain, error = self.gains()[1]
            self._record_drift(max(gain - 1, LEAST_GAIN - gain) * more, error * more)
        if workers != self.present.workers:
            self._glimpses = [Sample()]
        self.last, self.present, self.began_at = self.present, Sample(workers), self.now

    def add(self, reading: Reading) -> None:
        if reading.waiting:
            self.now += reading.seconds
            self.jobs += sum(each.jobs for each in reading.finished)
        if not (self.present.seconds or self._has_reached_its_size(reading)):
            return
        # The others began at the size before.
        finished = [each for each in reading.finished if each.usual < self.present.seconds + reading.seconds]
        for sample in (self.present, self._glimpses[-1]):
            sample.add(reading.seconds, reading.own_load, reading.load, finished)
        usual = min((each.usual for each in finished), default=math.inf)
        if self.present.workers and self._glimpses[-1].has(GLIMPSE_JOBS, usual):
            # The first at a size may still show the size before.
            if len(self._glimpses) == 3:
                first, earlier, later = self._glimpses
                slower, error = typical_slowdown(earlier, later)
                self._record_drift(-slower * (later.load >= 0.95 * max(first.load, earlier.load)), error)
            self._glimpses = [*self._glimpses[-2:], Sample()]

    def gains(self) -> tuple[Estimate, Estimate]:
        """By the work done, and by the typical job. In doubt, more workers get more done."""
        if not (more := self._more_load()):
            return Estimate(1), Estimate(1)
        work, typical = work_slowdown(self.last, self.present), typical_slowdown(self.last, self.present)
        return (
            Estimate(1 - work.value / more, work.error / abs(more)),
            Estimate(1 - typical.value / more, typical.error / abs(more)),
        )

    def shows_a_bottleneck(self, errors: float = SURE) -> bool:
        more, gains = abs(self._more_load()), self.gains()
        return min(gains).value > LEAST_GAIN and any(
            gain < MOST_GAIN and (1 - gain - errors * error) * more > self.drift for gain, error in gains
        )

    def _record_drift(self, unexplained: float, error: float) -> None:
        self.drift = max(self.drift * FADING, unexplained - error if unexplained > 1.4 * SURE * error else 0)

    def _more_load(self) -> float:
        """0 if the load did not follow the size, as when partitions bind."""
        old, new = self.last, self.present
        if old.workers == new.workers or not (
            old.workers * new.workers * old.load_seconds and self.is_enough
        ):
            return 0
        more = math.log(new.load / old.load)
        return more if more / math.log(new.workers / old.workers) > 0.25 else 0

    def _has_reached_its_size(self, reading: Reading) -> bool:
        """Most of the way, or as far as it ever will."""
        size, longest = self.present.workers, reading.oldest_job_seconds + 2 * reading.boot_seconds
        near = abs(reading.workers - size) <= max(0.1 * size, 0.23 * abs(self.last.workers - size))
        return near or not size or self.now - self.began_at > longest + FULL_SECONDS
