"""Holds a crew back while most of its different jobs fail, so that a shared fault spends few of their tries.

*Engaging.* Each failed first try adds one to a score, and each success takes a little off. Chance keeps the
score low on a queue with some bad jobs; a fault that all jobs share takes it to the top within a few of them.
Workers slow themselves after the same run of failures, since jobs can fail faster than the master looks.
Totals do not say whether the failures came last, so such a run also engages it, if no success follows.

*Holding.* Tries may run at GAIN times the rate that the recent successes account for, plus a trickle. With no
successes that is the trickle alone. After a mend it grows as TCP's slow start does. Against a service that
admits so many requests a second, it settles a little above that rate.

*The usual share.* Some queues have many bad jobs of their own, and going slower does not help those. The
share that succeeds while the pace is still slow is taken as the usual one, and the pace answers only to a
fall from it.

*Lifting.* By itself once jobs have gone as usual for a while, or after `max_brake_seconds` of failure.
"""

import math
from typing import Literal

from attrs import define, field

from queen.supervisor.policy.observations import Pace
from queen.supervisor.policy.observed.outcomes import Tally
from queen.supervisor.policy.observed.worker import ObservedProgram

# The score rises while less than this part of the usual share succeeds.
ENGAGING = 0.42
GAIN = 1.7
TRICKLE_PER_SECOND = 1
# Each probe spends one of a sound job's tries, so they grow rarer once nothing has succeeded for this long.
LASTING_SECONDS = 6
LASTING_TRICKLE_PER_SECOND = 0.25
# Recent means this long, and for the share that succeeds also at least this many jobs.
RATE_SECONDS = 0.7
SHARE_JOBS = 15
# A retry counts for this much of a first try, so that retries decide only when nothing else is tried.
RETRY_WEIGHT = 0.1
# How seldom chance may give a run of failures that is taken for a fault, even if a quarter more jobs are bad.
CHANCE = 1e-4
# After one worker's run of failures, the others have this long to show that the fault is not shared.
DOUBT_SECONDS = 1
LOWEST_USUAL_SHARE = 0.25
# The usual share is judged on at least this many jobs.
SAMPLE_JOBS = 6
# It lifts once the pace has had room to grow by this factor for so long, and for so many successes.
SOUND_GAIN = 1.25
SOUND_SECONDS = 8
SOUND_JOBS = 3
# Time counts towards `max_brake_seconds` while less than this share succeeds.
FAILING = 0.45
# With no success for this long, one worker is enough.
STOPPED_SECONDS = 3
# Telemetry cannot tell a bad job's retries from a fault, so there only a near total failure counts.
TELEMETRY_SUCCESS_WEIGHT = 5

Change = Literal["engaged", "mended", "expired"]


@define
class _Holding:
    """What is known since the brake engaged."""

    since: float
    succeeded_at: float
    # Whether the workers obey a pace.
    paced: bool
    # Recent tries a second, and jobs in hand.
    tries: float = 0
    load: float = 0
    # Recent tries and successes, with retries at their lesser weight.
    counted: float = 0
    good: float = 0
    failed_in_a_row: float = math.inf
    most_at_once: float = 1
    failing_seconds: float = 0
    sound_since: float = math.inf
    sound_jobs: int = 0
    # The tries since jobs began to succeed again, and the best share that they have shown.
    sample: Tally = field(factory=Tally)
    best_share: float = 0

    @property
    def share(self) -> float:
        return self.good / self.counted if self.counted else 0


@define(eq=False)
class Brake:
    _holding: _Holding | None = None
    lifted_at: float = -math.inf
    _usual: float = 1
    _score: float = 0
    # The share that succeeded before the score began to rise.
    _lately: float = 1
    # Since when a worker has had a run of failures, with no success from any other.
    _doubted_at: float = math.inf
    # It was ended while jobs still failed, and stays off until they have succeeded.
    _excused: bool = False
    # Where the last update left off.
    _tally: Tally = field(factory=Tally)
    _job_seconds: float = 0
    _updated_at: float = -math.inf

    @property
    def engaged(self) -> bool:
        return self._holding is not None

    @property
    def is_mending(self) -> bool:
        """Jobs go as usual, and it waits to see that they still do at full speed."""
        return self._holding is not None and self._holding.sound_since < math.inf

    @property
    def is_alert(self) -> bool:
        """Whether the next few outcomes may change it."""
        return self.engaged or ((self._score > 1 or self._doubted_at < math.inf) and not self._excused)

    @property
    def patience(self) -> int:
        """How many different jobs may fail in a row by chance."""
        return math.ceil(math.log(CHANCE) / math.log(1 - 0.75 * max(self._lately, LOWEST_USUAL_SHARE)))

    @property
    def tries_per_second(self) -> float:
        if (held := self._holding) is None:
            return math.inf
        lasting = held.paced and self._updated_at - held.succeeded_at >= LASTING_SECONDS
        if lasting and self.is_stopped(self._updated_at):
            return LASTING_TRICKLE_PER_SECOND
        return TRICKLE_PER_SECOND + self._gain(held) * held.tries

    def is_armed(self, max_seconds: int) -> bool:
        return max_seconds > 0 and not self._excused

    def is_stopped(self, now: float) -> bool:
        """Whether it is down to the trickle."""
        held = self._holding
        return (
            held is not None
            and now - held.succeeded_at >= STOPPED_SECONDS
            and held.failed_in_a_row >= self.patience
        )

    def jobs_at_once(self) -> int | None:
        return None if self._holding is None else math.ceil(self._holding.most_at_once)

    def seconds(self, max_seconds: int, now: float) -> tuple[float, float]:
        """How long it has held, and how much longer it will if jobs go on failing."""
        assert self._holding is not None
        return now - self._holding.since, max(0, max_seconds - self._holding.failing_seconds)

    def pace(self, workers: int, max_seconds: int) -> Pace:
        gap = float(f"{max(1, workers) / self.tries_per_second:.2g}")
        return Pace(gap, self.patience, 1 / TRICKLE_PER_SECOND if self.is_armed(max_seconds) else 0)

    def update(
        self,
        program: ObservedProgram,
        capacity: int,
        max_seconds: int,
        *,
        streak: int,
        has_backlog: bool,
        now: float,
    ) -> Change | None:
        """`streak` is the longest run of failures that a worker reports."""
        if now <= self._updated_at:
            return None
        new, worked = program.tally.since(self._tally), program.job_seconds - self._job_seconds
        seconds = now - self._updated_at
        self._tally, self._job_seconds, self._updated_at = program.tally, program.job_seconds, now
        if (held := self._holding) is None:
            if new.succeeded or not (has_backlog and self.is_armed(max_seconds)):
                self._doubted_at = math.inf
            if streak >= self.patience and has_backlog and self.is_armed(max_seconds):
                self._doubted_at = min(self._doubted_at, now)
            shared = now - self._doubted_at >= DOUBT_SECONDS
            if any(new) or shared:
                self._keep_score(new, program, shared=shared)
                return self._engage_if_due(program, capacity, max_seconds, now)
            return None
        self._follow(held, new, worked, seconds, now)
        sound = now - held.sound_since >= SOUND_SECONDS and (held.sound_jobs >= SOUND_JOBS or not has_backlog)
        # A program that obeys no pace has no speed between the trickle and full.
        if sound or (new.succeeded and not program.detailed):
            self._holding, self._score, self._lately, self.lifted_at = None, 0, self._usual, now
            return "mended"
        if held.failing_seconds >= max_seconds:
            self.release(now)
            return "expired"
        return None

    def release(self, now: float) -> None:
        if self._holding:
            self._holding, self._excused, self.lifted_at = None, True, now

    def _keep_score(self, new: Tally, program: ObservedProgram, *, shared: bool) -> None:
        if (program.recent.failing_share or 0) < 0.05:
            self._usual = 1
        weight = 1 / (ENGAGING * self._usual) - 1 if program.detailed else TELEMETRY_SUCCESS_WEIGHT
        score = math.inf if shared else self._score + new.first_failed - weight * new.succeeded
        self._score = min(self._top_score, max(0, score))
        if not self._score and self._doubted_at == math.inf:
            self._excused, self._lately = False, 1 - (program.recent.failing_share or 0)

    @property
    def _top_score(self) -> int:
        return self.patience + 2

    def _engage_if_due(
        self, program: ObservedProgram, capacity: int, max_seconds: int, now: float
    ) -> Change | None:
        if self._score < self._top_score or not self.is_armed(max_seconds):
            return None
        self._doubted_at = math.inf
        at_once = capacity if program.detailed else 1
        self._holding = _Holding(
            now, now if program.detailed else -math.inf, program.detailed, most_at_once=max(1, at_once)
        )
        return "engaged"

    def _follow(self, held: _Holding, new: Tally, worked: float, seconds: float, now: float) -> None:
        fresh = -math.expm1(-seconds / RATE_SECONDS)
        held.tries += ((new.succeeded + new.failed) / seconds - held.tries) * fresh
        held.load += (worked / seconds - held.load) * fresh
        if new.succeeded and held.failed_in_a_row >= self.patience:
            # The fault may be over, and its failures would only slow the start.
            held.good, held.counted, held.sample, held.best_share = 0, 0, Tally(), 0
        if new.succeeded:
            held.succeeded_at, held.failed_in_a_row = now, 0
        else:
            held.failed_in_a_row += new.failed
        good = new.first_succeeded + RETRY_WEIGHT * (new.succeeded - new.first_succeeded)
        if counted := good + new.first_failed + RETRY_WEIGHT * new.retries_failed:
            kept = max(1 - fresh, (1 - 1 / SHARE_JOBS) ** counted)
            held.good, held.counted = held.good * kept + good, held.counted * kept + counted
            held.sample = held.sample.plus(new)
            self._learn_usual(held)

        if self._gain(held) < SOUND_GAIN:
            held.sound_since, held.sound_jobs = math.inf, 0
        else:
            held.sound_since, held.sound_jobs = min(held.sound_since, now), held.sound_jobs + new.succeeded
        held.failing_seconds += seconds * (held.share < FAILING)
        if self.is_stopped(now):
            held.most_at_once = 1
        else:
            held.most_at_once = max(held.most_at_once, 1 + self._gain(held) * held.load)

    def _learn_usual(self, held: _Holding) -> None:
        sample = held.sample
        jobs = sample.first_succeeded + sample.first_failed
        if jobs < SAMPLE_JOBS or (share := sample.first_succeeded / jobs) < LOWEST_USUAL_SHARE:
            return
        # The best that it has been so far, less what chance may have added.
        held.best_share = max(
            held.best_share, share - math.sqrt(share * (1 - share) / jobs), LOWEST_USUAL_SHARE
        )
        if sample.retries < SAMPLE_JOBS:
            self._usual = held.best_share
        else:
            # A job that is bad itself fails its retries too.
            own_faults = sample.retries - sample.retries_failed < sample.retries * share / 4
            self._usual = share if own_faults else 1

    def _gain(self, held: _Holding) -> float:
        return GAIN * min(1, held.share / self._usual)
