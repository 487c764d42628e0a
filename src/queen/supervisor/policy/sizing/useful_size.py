"""Finds the size past which more workers get no more done, by experiment.

While jobs wait, a crew's throughput is measured at its present size. If that gives cause, it is measured
again at another size, and the better of the two is kept: the smaller, unless the larger does clearly more.
Slower jobs alone prove nothing, since the jobs may have changed, so they are only ever a cause for such a
trial. As in BBR, a crew that is held goes on trying sizes on either side, and its steps grow while they pay,
so that it follows a limit that moves and forgets one that has gone.

Sizes are those of the whole fleet, whose first master runs the trials for all.
"""

import math
from typing import NamedTuple

from attrs import define

from queen.supervisor.policy.observed.mean import RecentMean
from queen.supervisor.policy.observed.throughput import AtLoad, Measurement, Runtimes, elasticity

# The larger size wins above this elasticity plus the figure's error, and always above ALWAYS_WORTHWHILE.
WORTHWHILE = 0.12
ALWAYS_WORTHWHILE = 0.5
# From this elasticity on, neither size is hindered.
PROPORTIONAL = 0.8
# A size is measured on at least this many jobs and seconds. A trial that is still unclear ends after the
# most.
LEAST_JOBS = 6
LEAST_SECONDS = 0.75
MOST_SECONDS = 3
MOST_RUNTIMES = 6
# It ends sooner once the result is this many errors from the line.
SURE = 2.2
# How long a first trial waits for the full size to be measured, unless that is precise sooner.
PATIENT_SECONDS = 2.5
PRECISE = 0.05
# A trial's size differs by these factors: the first, further ones downwards, and one from a settled size.
FIRST_STEP = 4
DOWN_STEP = 1.6
PROBE_STEP = 1.4
LARGEST_STEP = 4
# Jobs that take this much longer than they did are a cause for a trial.
SLOWER = 1.5
FEW_JOBS = 9
# A smaller size is worth a try while they take this much longer than when nothing hindered them.
HINDERED = 1.3
# A first trial costs throughput if nothing hinders. It is made once the backlog is this many times its
# length, and if jobs have become slower, this many.
BLIND_BACKLOG = 15
SUSPECT_BACKLOG = 1
LEAST_BACKLOG_SECONDS = 8
# A held crew tries another size after this long, and this many runtimes. While it is hindered, every third is
# downwards.
REST_SECONDS = 6
REST_RUNTIMES = 4
# A limit that has not been put to the test for this long is forgotten.
FORGET_SECONDS = 600
# How long a size may take to be reached, beyond the jobs that have to end first.
REACH_SECONDS = 30


class Reading(NamedTuple):
    """A crew at one moment."""

    # Those that can take a job or still have one, those that it should have, and the most that it may.
    workers: int
    ordered: int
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


@define
class _Span:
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
class _Stage:
    """The time spent at one size. Jobs that began at the size before are left to finish first."""

    workers: int
    began_at: float
    reached: _Span | None = None
    settled: _Span | None = None

    def advance(self, reading: Reading, seconds: float) -> Measurement | None:
        if self.reached is None:
            if 0.85 * self.workers <= reading.workers <= 1.2 * self.workers:
                self.reached = _Span(reading.runtimes)
            return None
        self.reached.extend(reading, seconds)
        if self.settled is None:
            if reading.runtimes.jobs - self.reached.before.jobs >= max(self.workers, reading.load):
                self.settled = _Span(reading.runtimes)
            return None
        self.settled.extend(reading, seconds)
        return self.settled.measure(reading, self.workers)


@define(eq=False)
class UsefulSize:
    # The most workers that the crew should have now: a trial's size, or the one that has been found.
    limit: int | None = None
    # A smaller and a larger size that did as much as each other.
    evidence: tuple[Measurement, Measurement] | None = None
    _stage: _Stage | None = None
    # During a trial, the size to beat. A first trial does not wait for slow jobs to measure that: it takes
    # the span in which the jobs of the full size run out.
    _best: Measurement | _Span | None = None
    # The size that was last settled on or, with no limit, found unhindered.
    _settled: Measurement | None = None
    _found: int | None = None
    # The runtime at the last size that proved too small, which nothing hindered.
    _unhindered: float = 0
    _tried_up: bool = False
    _probes: int = 0
    _read_at: float = math.inf
    _saturated_at: float = -math.inf

    @property
    def is_trying(self) -> bool:
        return self._best is not None

    def update(self, reading: Reading, now: float, *, may_act: bool) -> None:
        seconds, self._read_at = max(0, now - self._read_at), now
        if not reading.saturated:
            if now - self._saturated_at > FORGET_SECONDS or not may_act:
                self._found = self.evidence = None
            self._stage, self._best, self.limit = None, None, self._found
            return
        self._saturated_at, stage = now, self._stage
        if stage is None or (
            not self._best and not 0.8 * stage.workers <= reading.ordered <= 1.25 * stage.workers
        ):
            stage = self._stage = _Stage(max(1, reading.ordered), now)
        measured = stage.advance(reading, seconds)
        if self._best:
            self._follow_trial(stage, measured, reading, seconds, now)
        elif not may_act:
            if measured:
                self.evidence = _passive_evidence(measured._replace(workers=reading.ordered), reading.lighter)
        elif self._found is None:
            self._consider_first_trial(stage, measured, reading, now)
        elif measured:
            self._consider_probe(measured, reading, now)

    def _consider_first_trial(
        self, stage: _Stage, measured: Measurement | None, reading: Reading, now: float
    ) -> None:
        span, size = stage.reached, max(1, round(stage.workers / FIRST_STEP))
        if not (span and span.load_seconds) or stage.workers <= 2:
            return
        if span.seconds < PATIENT_SECONDS and (not measured or measured.error > PRECISE):
            return
        # Unfinished jobs count too, or a crew that has ground to a halt would give no sign of it.
        so_far = reading.runtimes.since(span.before)
        runtime = (
            measured.runtimes.mean if measured else span.load_seconds / (so_far.jobs + stage.workers / 2)
        )
        suspect = self._have_jobs_slowed(runtime, measured, reading)
        if self._settled and not suspect and stage.workers < 2 * self._settled.workers:
            # An old mean would hide a change.
            self._stage = None if span.seconds > FORGET_SECONDS else stage
            return
        # Jobs of unlike lengths take longer to run out, and to be measured.
        unlike = max(1, so_far.spread) if so_far.jobs else 1
        lost = runtime * unlike * (2 + LEAST_JOBS * unlike / size) + 2 * LEAST_SECONDS + reading.boot_seconds
        backlog = reading.waiting * runtime / max(reading.load, stage.workers)
        worth = (
            SUSPECT_BACKLOG * lost <= backlog if suspect else BLIND_BACKLOG * lost <= backlog + span.seconds
        )
        if worth and (suspect or so_far.jobs >= LEAST_JOBS) and backlog >= LEAST_BACKLOG_SECONDS:
            self._tried_up, self._unhindered = False, 0
            self._begin(size, measured or span, now)

    def _have_jobs_slowed(self, runtime: float, measured: Measurement | None, reading: Reading) -> bool:
        if self._settled:
            usual = max(self._unhindered, self._settled.runtimes.mean / SLOWER)
            return measured is not None and runtime > SLOWER * usual * (1 + 2 * measured.error)
        light = max(
            (each.runtime for each in reading.lighter), key=lambda mean: mean.jobs, default=RecentMean()
        )
        # The first few jobs to finish are the short ones.
        if light.mean and runtime > light.mean * (SLOWER + (FEW_JOBS / light.jobs) ** 2):
            return True
        # Jobs that queue for a service all take about as long, but the very first found it free.
        return measured is not None and reading.quickest < runtime * min(
            1 - 4 * measured.runtimes.spread, 0.85
        )

    def _consider_probe(self, present: Measurement, reading: Reading, now: float) -> None:
        runtime, before = present.runtimes.mean, self._settled
        slower = before is not None and runtime > SLOWER * before.runtimes.mean * (1 + 2 * present.error)
        if slower or present.seconds >= max(REST_SECONDS, REST_RUNTIMES * runtime):
            self._probes, self._tried_up = self._probes + 1, False
            down = slower or (self._probes % 3 == 0 and self._is_hindered(present))
            self._try(
                present.workers * (1 / DOWN_STEP if slower else 1 / PROBE_STEP if down else PROBE_STEP),
                present,
                reading,
                now,
            )

    def _follow_trial(
        self, stage: _Stage, trial: Measurement | None, reading: Reading, seconds: float, now: float
    ) -> None:
        if isinstance(self._best, _Span):
            self._best.extend(reading, seconds)
            if stage.reached and (best := self._best.measure(reading)) and best.workers > stage.workers:
                self._best = best
            elif trial:
                self._best, self._stage, self.limit = None, None, None
        elif self._best and trial:
            self._judge(self._best, trial, reading, now)
        elif self._best and stage.reached is None:
            patience = REACH_SECONDS + 2 * reading.boot_seconds + MOST_RUNTIMES * self._best.runtimes.mean
            if now - stage.began_at > patience:
                self._settle(self._best, reading)

    def _judge(self, best: Measurement, trial: Measurement, reading: Reading, now: float) -> None:
        gain, error = elasticity(best, trial)
        small, large = sorted((best, trial))
        step, went_up = large.workers / small.workers, trial is large
        line = min(ALWAYS_WORTHWHILE, WORTHWHILE + error * (1 if went_up else 0.5))
        if abs(gain - line) < SURE * error and trial.seconds < max(
            MOST_SECONDS, MOST_RUNTIMES * trial.runtimes.mean
        ):
            return
        self._tried_up = self._tried_up or went_up
        if self._found is None and gain + SURE * error >= 1:
            # Only clear evidence puts a limit on a crew that has none.
            self._unhindered = small.runtimes.mean
            self._settle(large, reading)
            return
        if gain <= line:
            self.evidence, self._found = (small, large), small.workers
            if went_up:
                factor = math.sqrt(step) if step > 1.3 * PROBE_STEP else 1
            else:
                self._tried_up, factor = False, 1 / DOWN_STEP if self._is_hindered(small) else PROBE_STEP
            self._try(small.workers * factor, small, reading, now)
            return
        if gain - error > ALWAYS_WORTHWHILE:
            self._unhindered = small.runtimes.mean
        if gain + error < PROPORTIONAL and step > 1.3 * PROBE_STEP:
            # Throughput levels off somewhere between the two, and is best approached from below.
            self._found, self._tried_up = small.workers, True
            self._try(small.workers * min(max(1.2 * step**gain, PROBE_STEP), step / 1.3), small, reading, now)
        elif went_up:
            self._found = large.workers
            factor = min(step**2, LARGEST_STEP) if gain >= PROPORTIONAL else PROBE_STEP
            self._try(large.workers * factor, large, reading, now)
        elif self._found is not None and not self._tried_up:
            self._try(large.workers * PROBE_STEP, large, reading, now)
        else:
            self._settle(large, reading)

    def _is_hindered(self, measured: Measurement) -> bool:
        return measured.runtimes.mean > HINDERED * self._unhindered

    def _try(self, size: float, best: Measurement, reading: Reading, now: float) -> None:
        workers = (
            min(math.ceil(size), max(reading.most, best.workers))
            if size > best.workers
            else max(1, round(size))
        )
        if workers == best.workers:
            self._settle(best, reading)
        else:
            self._begin(workers, best, now)

    def _begin(self, workers: int, best: Measurement | _Span, now: float) -> None:
        self._best, self._stage, self.limit = best, _Stage(workers, now), workers

    def _settle(self, best: Measurement, reading: Reading) -> None:
        held = self._found is not None and best.workers < reading.most
        self._found = self.limit = best.workers if held else None
        self._best, self._stage, self._settled = None, None, best
        if not held:
            self.evidence, self._settled = None, best._replace(workers=max(best.workers, reading.most))


def _passive_evidence(present: Measurement, lighter: list[AtLoad]) -> tuple[Measurement, Measurement] | None:
    """Where no trial may be made, the loads that the crew has had anyway are all there is to go by."""
    for each in lighter:
        runtimes = Runtimes(1, max(1, round(each.runtime.jobs)), each.runtime.seconds)
        small = Measurement(max(1, round(each.load * present.workers / present.load)), runtimes, each.load, 0)
        comparable = runtimes.jobs >= LEAST_JOBS and runtimes.seconds and small.workers < present.workers
        if comparable and sum(elasticity(small, present)) < 2 * WORTHWHILE:
            return small, present
    return None
