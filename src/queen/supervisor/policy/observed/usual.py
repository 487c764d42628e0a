"""How often a kind of job misses when nothing is wrong, and so how many misses are too many.

A *miss* is a job that does not succeed at its first go. Each job counts once, so one bad job's retries say
nothing of the rest. The share of misses is itself an estimate, so the chance of a run is taken over all the
shares that the jobs so far allow (the beta-binomial model).
"""

from typing import NamedTuple

# Misses are more than chance once chance would give them to fewer than one job in this many.
ODDS = 50_000
# Two bad jobs in a row are never a pattern, and a kind that always misses is still noticed.
FEWEST_MISSES = 3
MOST_MISSES = 200
REMEMBERED_JOBS = 200
# A kind starts as if it had had this many successes, and always counts this part of a miss: one in a hundred.
ASSUMED_SUCCESSES = 50
ASSUMED_MISSES = 0.5


class Usual(NamedTuple):
    succeeded: float = ASSUMED_SUCCESSES
    missed: float = 0

    def plus(self, succeeded: int, missed: int) -> "Usual":
        if not (jobs := succeeded + missed):
            return self
        kept = (1 - 1 / REMEMBERED_JOBS) ** jobs
        # What each job of a batch adds if they came evenly mixed.
        weight = (1 - kept) * REMEMBERED_JOBS / jobs
        return Usual(self.succeeded * kept + succeeded * weight, self.missed * kept + missed * weight)

    @property
    def share(self) -> float:
        return (self.missed + ASSUMED_MISSES) / (self.succeeded + self.missed + ASSUMED_MISSES)

    def patience(self, among: int = 0) -> int:
        """The fewest misses that are more than chance, with `among` other jobs between them."""
        missed, chance = self.missed + ASSUMED_MISSES, 1.0
        for misses in range(1, MOST_MISSES):
            chance *= (among + misses) / misses * missed / (self.succeeded + missed)
            missed += 1
            if chance * ODDS < 1 and misses >= FEWEST_MISSES:
                return misses
        return MOST_MISSES + among

    def is_exceeded(self, misses: int, among: int = 0) -> bool:
        return misses >= FEWEST_MISSES and misses >= self.patience(among)
