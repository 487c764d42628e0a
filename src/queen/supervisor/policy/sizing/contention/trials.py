"""Finds the size past which more workers get no more done, by experiment.

The model: if jobs share a bottleneck, the same jobs take longer the more of them run at once. The *gain*
between two sizes is 1 if the work done grows in proportion, 0 if it stays, and negative if it falls. Slower
jobs alone prove nothing, since the jobs may have changed. A *proof* is a runtime that follows a change of
size that we made, and a bottleneck is named only after several, downwards and upwards in turn.

    Free       a long backlog, or slower jobs than before   Checking, at half the size
    Checking   no proof                                     Free, unless it leans to a search's result
               a proof                                      Checking, at the size before
               the last proof that it was for               Searching, or back to it
    Searching  a size has been measured                     Searching, beside the best so far
               the best has near neighbours                 Free if it is the full size, else Holding
               ...and is not proven yet                     Checking, at a much larger size
    Holding    it has rested, or the jobs have changed      Searching
    any        runtimes drift as much as in a proof         Free

Sizes are those of the whole fleet, whose first master runs the trials for all. Time passes only while jobs
wait.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.sizing.contention.measuring import (
    FULL_SECONDS,
    LEAST_GAIN,
    LEAST_JOBS,
    SURE,
    Reading,
    Sampler,
)
from queen.supervisor.policy.sizing.contention.samples import Sample, typical_slowdown

# The proofs that it takes to begin a search, and to name a bottleneck. Named kinds cannot be mistaken for
# each other, so their proofs count twice, and three times beyond doubt.
TO_SEARCH, TO_NAME = 3, 5
# The part of the work that trials may cost. Jobs that have become this much slower justify three times that.
AFFORDABLE, SLOWER = 0.025, math.log(1.4)
# A check is over once the gain is clearly above the first. More workers are worth having above the second.
UNHINDERED, WORTHWHILE = 0.6, 0.2
# Of sizes whose scores are this close, the smallest is the best.
ALIKE = 0.03
WIDEST_STEP, FINEST_STEP = 2, 1.2
# It holds a size for at most this many samples between two searches.
LONGEST_REST = 7


class Found(NamedTuple):
    # The same jobs took this many times as long at the one size as at the other.
    times: float
    large: int
    small: int
    # The size that is of use.
    workers: int = 0


class Free(NamedTuple):
    rests_until: float = 0


class Searching(NamedTuple):
    # By size, the logarithm of the work done, less what its workers are not worth.
    scores: Mapping[int, float]


class Checking(NamedTuple):
    # Its seconds, until there is a proof.
    affordable: float = math.inf
    # The search whose result it confirms.
    search: Searching | None = None


class Holding(NamedTuple):
    samples_to_rest: float = 0


State = Free | Checking | Searching | Holding


@define(eq=False)
class Trials:
    state: State = field(factory=Free)
    found: Found | None = None
    _samples: Sampler = field(factory=Sampler)
    # The jobs when none waited, or when a check last began.
    _before: Sample = field(factory=Sample)
    _proofs: list[Found] = field(factory=list)

    @property
    def limit(self) -> int | None:
        return None if isinstance(self.state, Free) else self._samples.present.workers

    def recall(self, found: Found) -> None:
        """An earlier master's, which is put to the test as soon as it binds."""
        self.found, self._proofs = found, [found] * TO_NAME
        self._enter(Holding(), found.workers)

    def update(self, reading: Reading) -> None:
        samples, state = self._samples, self.state
        if isinstance(state, Free):
            self._follow_size(reading.ordered if reading.waiting else 0)
        elif not reading.waiting:
            if not self.found:
                self._set_free()
            return
        samples.add(reading)
        match state:
            case _ if self._proofs and samples.drift > math.log((self.found or min(self._proofs)).times):
                self._set_free()
            case Free() if reading.waiting:
                self._when_free(state, reading)
            case Checking():
                self._when_checking(state, reading)
            case Searching():
                self._when_searching(state, reading)
            case Holding() if samples.is_complete:
                self._when_holding(state, reading)

    def _when_free(self, state: Free, reading: Reading) -> None:
        samples, sample = self._samples, self._samples.present
        if not (samples.is_enough and sample.has(sample.workers, max(FULL_SECONDS, sample.turn))):
            return
        slowdown, error = typical_slowdown(self._before, sample)
        if slowdown - SURE * error - samples.drift > SLOWER:
            backlog = 3 * reading.waiting * sample.seconds / sample.total.jobs
        else:
            left = reading.waiting * samples.now / samples.jobs * (samples.now >= state.rests_until)
            backlog = min(left + samples.now, 3 * left)
        # At half the size, half the work is at stake.
        affordable, half = 2 * AFFORDABLE * backlog, max(reading.least, round(sample.workers / WIDEST_STEP))
        draining = max(sample.turn, reading.oldest_job_seconds, FULL_SECONDS / 2)
        length = draining + sample.turn + reading.boot_seconds
        if length <= affordable and half * FINEST_STEP < sample.workers and samples.drift < 2 * SLOWER:
            self._before = sample
            self._enter(Checking(affordable), half)
        else:
            samples.begin(sample.workers)

    def _when_checking(self, state: Checking, reading: Reading) -> None:
        samples = self._samples
        if not samples.shows_a_bottleneck():
            self._without_proof(state, reading)
            return
        small, large = sorted((samples.last.workers, samples.present.workers))
        # Names are no help if the last sample was too short to see the longest kinds end.
        named = reading.named and samples.present.turn < samples.last.seconds
        weight = 1 + named * (1 + samples.shows_a_bottleneck(2 * SURE))
        self._proofs += [Found((large / small) ** (1 - min(samples.gains()).value), large, small)] * weight
        if len(self._proofs) < (TO_NAME if state.search else TO_SEARCH):
            self._enter(Checking(search=state.search), samples.last.workers)
        elif state.search:
            self._choose(state.search, reading)
        else:
            self._score(Searching({samples.last.workers: 0}), reading)

    def _without_proof(self, state: Checking, reading: Reading) -> None:
        samples = self._samples
        (gain, error), (typical, _) = samples.gains()
        # Jobs that hardly end are the very sign of a bottleneck, so they get longer.
        spent = (samples.now - samples.began_at) / state.affordable / (1 if samples.is_enough else 2.5)
        if not self._proofs:
            # Each job done at half the size may have cost another.
            spent = max(spent, samples.present.total.jobs / (2 * AFFORDABLE * reading.waiting))
        if error < math.inf:
            hopeful = state.search is not None and typical < UNHINDERED
        else:
            # The kinds have all changed meanwhile, so the way back will tell.
            hopeful = state.search is not None or samples.present.workers < samples.last.workers
        cleared = error < math.inf and min(gain - error * (spent < 0.5), typical) > UNHINDERED
        refuted = (cleared or typical < LEAST_GAIN) and not state.search
        if refuted or spent > 1.2 or (samples.is_complete and not hopeful):
            self._set_free()
        elif samples.is_complete:
            self._enter(state, samples.last.workers)

    def _when_searching(self, state: Searching, reading: Reading) -> None:
        (gain, error), (_, least) = self._samples.gains()
        sample, is_clear = self._samples.present, abs(gain - WORTHWHILE) >= SURE * max(least, error / 2)
        # The first jobs to finish still show the size before.
        if (is_clear and sample.has(2 * max(LEAST_JOBS, sample.workers), 0)) or self._samples.is_complete:
            self._score(state, reading)

    def _when_holding(self, state: Holding, reading: Reading) -> None:
        samples, size = self._samples, self._samples.present.workers
        change, error = typical_slowdown(samples.last, samples.present)
        changed = samples.last.workers == size and abs(change) - error > SLOWER
        if changed or state.samples_to_rest < 1:
            self._choose(Searching({size: 0}), reading)
        else:
            self._enter(Holding(state.samples_to_rest - 1), size)

    def _score(self, state: Searching, reading: Reading) -> None:
        size, other = self._samples.present.workers, self._samples.last.workers
        # A gain outside these is chance, or a limit that has just moved.
        gain = min(max(self._samples.gains()[0].value, -1.5), 1)
        score = state.scores[other] + (gain - WORTHWHILE) * math.log(size / other)
        self._choose(state._replace(scores={**state.scores, size: score}), reading)

    def _choose(self, state: Searching, reading: Reading) -> None:
        samples, scores = self._samples, state.scores
        best = min(size for size in scores if scores[size] >= max(scores.values()) - ALIKE)
        if self.found and best >= WIDEST_STEP * self.found.workers:
            self.found, self._proofs = None, self._proofs[:TO_SEARCH]
        if size := _next_size(best, scores, reading):
            self._enter(state, size)
        elif best >= reading.most:
            self._set_free()
        elif len(self._proofs) < TO_NAME:
            far = min(3 * best, reading.most)
            self._enter(Checking(search=state), far if samples.present.workers**2 < best * far else best)
        else:
            loss = sum(1 - math.exp(score - scores[best]) for score in scores.values())
            rest = min(loss / AFFORDABLE, LONGEST_REST) * bool(self.found)
            self.found = max(self._proofs)._replace(workers=best)
            self._enter(Holding(rest), best)

    def _set_free(self) -> None:
        """Checks that find nothing grow rarer."""
        now, self.found, self._proofs = self._samples.now, None, []
        self._enter(Free(max(3 * now, now + (now - self._samples.began_at) / (2 * AFFORDABLE))), 0)

    def _follow_size(self, size: int) -> None:
        sample = self._samples.present
        if not sample.workers and self._samples.is_enough:
            self._before = sample
        if not sample.workers / FINEST_STEP <= size <= sample.workers * FINEST_STEP:
            self._samples.begin(size)

    def _enter(self, state: State, workers: int) -> None:
        self.state = state
        self._samples.begin(workers)


def _next_size(best: int, scores: Mapping[int, float], reading: Reading) -> int | None:
    """Beyond the best size if nothing has been tried there, with a growing step; else in the wider gap."""
    above = min((size for size in scores if size > best), default=0)
    below = max((size for size in scores if size < best), default=0)
    step: float = min(max((max(above, best) / (below or best)) ** 1.5, FINEST_STEP), WIDEST_STEP)
    if not above and best < reading.most:
        return min(max(round(best * step), best + 1), reading.most)
    if not below and best > reading.least:
        return max(min(round(best / (step if above > best + 1 else FINEST_STEP)), best - 1), reading.least)
    small, large = max((below or best, best), (best, above or best), key=lambda gap: gap[1] / gap[0])
    middle = round(math.sqrt(small * large))
    return middle if large / small > FINEST_STEP**1.5 and middle not in scores else None
