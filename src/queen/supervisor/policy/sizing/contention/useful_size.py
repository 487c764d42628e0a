"""Finds the size past which more workers get no more done, by experiment.

While jobs wait, a crew's throughput is measured at its present size. If that gives cause, it is measured
again at another size, and the better of the two is kept: the smaller, unless the larger does clearly more.
Slower jobs alone prove nothing, since the jobs may have changed, so they are only ever a cause for such a
trial. As in BBR, a crew that is held goes on trying sizes on either side, and its steps grow while they pay,
so that it follows a limit that moves and forgets one that has gone.

Sizes are those of the whole fleet, whose first master runs the trials for all.
"""

import math

from attrs import define

from queen.supervisor.policy.observed.throughput import Measurement, elasticity
from queen.supervisor.policy.sizing.contention import first_trial
from queen.supervisor.policy.sizing.contention.measuring import Reading, Span, Stage, passive_evidence

# The larger size wins above this elasticity plus the figure's error, and always above the second.
WORTHWHILE = 0.12
ALWAYS_WORTHWHILE = 0.5
# From this elasticity on, neither size is hindered.
PROPORTIONAL = 0.8
# A trial ends once its result is this many errors from that line, or else after so many seconds and runtimes.
SURE = 2.2
MOST_SECONDS = 3
MOST_RUNTIMES = 6
# A trial's size differs by these factors: the first, further ones downwards, and those from a settled size.
LARGEST_STEP = 4
DOWN_STEP = 1.6
PROBE_STEP = 1.4
# A smaller size is worth a try while jobs take this much longer than when nothing hindered them.
HINDERED = 1.3
# A held crew tries another size after this long, and this many runtimes. Every other trial may be downwards.
REST_SECONDS = 6
REST_RUNTIMES = 4
# A limit that has not been put to the test for this long is forgotten.
FORGET_SECONDS = 600
# How long a size may take to be reached, beyond the boots and the jobs that have to end first.
REACH_SECONDS = 15
# After a size that could not be reached, no smaller one is tried for this long.
RETRY_SECONDS = 300


@define(eq=False)
class UsefulSize:
    # The most workers that the crew should have now: a trial's size, or the one that has been found.
    limit: int | None = None
    # A smaller and a larger size that did as much as each other.
    evidence: tuple[Measurement, Measurement] | None = None
    _stage: Stage | None = None
    # During a trial, the size to beat. A first trial does not wait for slow jobs to measure that: it takes
    # the span in which the jobs of the full size run out.
    _best: Measurement | Span | None = None
    # The size that was last settled on or, with no limit, found unhindered.
    _settled: Measurement | None = None
    _found: int | None = None
    # The runtime at the last size that proved too small, which nothing hindered.
    _unhindered: float = 0
    _tried_up: bool = False
    _probes: int = 0
    _resting_until: float = -math.inf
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
            stage = self._stage = Stage(max(1, reading.ordered), now)
        measured = stage.advance(reading, seconds)
        if self._best:
            self._follow_trial(stage, measured, reading, seconds, now)
        elif not may_act:
            if measured:
                self.evidence = passive_evidence(measured._replace(workers=reading.ordered), reading.lighter)
        elif self._found is None:
            self._consider_first_trial(stage, measured, reading, now)
        elif measured:
            self._consider_probe(measured, reading, now)

    def _consider_first_trial(
        self, stage: Stage, measured: Measurement | None, reading: Reading, now: float
    ) -> None:
        size, before, cleared = max(reading.least, round(stage.workers / LARGEST_STEP)), self._settled, None
        if before and stage.workers < 2 * before.workers:
            cleared = max(self._unhindered, before.runtimes.mean / first_trial.SLOWER)
        if (
            stage.reached
            and now >= self._resting_until
            and size < stage.workers / 1.3
            and first_trial.is_due(stage, measured, reading, size, cleared)
        ):
            self._tried_up, self._unhindered = False, 0
            self._begin(size, measured or stage.reached, now)
        elif cleared and now - stage.began_at > FORGET_SECONDS:
            # An old mean would hide a change.
            self._stage = None

    def _consider_probe(self, present: Measurement, reading: Reading, now: float) -> None:
        runtime, before = present.runtimes.mean, self._settled.runtimes.mean if self._settled else math.inf
        if first_trial.is_slower(present, before) and present.seconds >= first_trial.PATIENT_SECONDS:
            # The size at which jobs would be as quick as before, if it is the limit that has moved.
            factor, self._unhindered = (
                min(max(HINDERED * before / runtime, 1 / LARGEST_STEP), 1 / DOWN_STEP),
                0,
            )
        elif present.seconds >= max(REST_SECONDS, REST_RUNTIMES * runtime):
            self._probes += 1
            factor = 1 / PROBE_STEP if self._probes % 2 == 1 and self._is_hindered(present) else PROBE_STEP
        else:
            return
        self._tried_up = False
        self._try(present.workers * factor, present, reading, now)

    def _follow_trial(
        self, stage: Stage, trial: Measurement | None, reading: Reading, seconds: float, now: float
    ) -> None:
        assert self._best is not None
        if isinstance(self._best, Span):
            self._best.extend(reading, seconds)
            if stage.reached and (best := self._best.measure(reading)) and best.workers > stage.workers:
                self._best = best
        if trial and isinstance(self._best, Measurement):
            self._judge(self._best, trial, reading, now)
        elif trial or (
            stage.reached is None and now - stage.began_at > REACH_SECONDS + reading.slowest_change
        ):
            # Something else has a say in the size, such as a minimum, or a master that does not follow.
            self._best, self._stage, self.limit, self._resting_until = (
                None,
                None,
                self._found,
                now + RETRY_SECONDS,
            )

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
        if ALWAYS_WORTHWHILE < gain - error < 1:
            self._unhindered = small.runtimes.mean
        if gain + error < PROPORTIONAL and step > 1.3 * PROBE_STEP:
            # Throughput levels off somewhere between the two, and is best approached from below.
            self._found, self._tried_up = small.workers, True
            self._try(small.workers * min(max(1.2 * step**gain, PROBE_STEP), step / 1.3), small, reading, now)
        elif went_up:
            self._found = large.workers
            factor = min(step**2, LARGEST_STEP) if gain >= PROPORTIONAL else PROBE_STEP
            self._try(large.workers * factor, large, reading, now)
        elif self._found is not None and gain < PROPORTIONAL and step > 1.1 * PROBE_STEP:
            self._try(large.workers / math.sqrt(step), large, reading, now)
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
            else min(best.workers, max(reading.least, round(size)))
        )
        if workers == best.workers:
            self._settle(best, reading)
        else:
            self._begin(workers, best, now)

    def _begin(self, workers: int, best: Measurement | Span, now: float) -> None:
        self._best, self._stage, self.limit = best, Stage(workers, now), workers

    def _settle(self, best: Measurement, reading: Reading) -> None:
        held = self._found is not None and best.workers < reading.most
        self._found = self.limit = best.workers if held else None
        self._best, self._stage, self._settled = None, None, best
        if not held:
            self.evidence, self._settled = None, best._replace(workers=max(best.workers, reading.most))
