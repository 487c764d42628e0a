"""Jobs that fail for good: a drip of them is summed up, and a surge is news at once. There is no I/O.

Each kind has a score, which is Page's CUSUM: the log of how much better its latest jobs fit ten times its
usual odds of dying than the usual odds. It is a surge once chance would seldom give that score.
"""

import math
from collections.abc import Collection, Iterator, Mapping

from attrs import define

from queen.supervisor.history.values import Change, Cost, Event, KindKey, Work, summed

SUM_SECONDS = 3600
# A first death waits this long, since it may be the first of an outage, which has a message of its own.
GATHER_SECONDS = 5
# Until more is known of a kind, one job in a hundred is taken to die.
PRIOR_DEAD, PRIOR_JOBS = 3, 300
REMEMBERED_JOBS = 5000
SURGE_ODDS = 10
# Chance makes a surge about once a day, if its evidence grows with the deaths that an hour usually has.
EVIDENCE_PER_DEATH, FEWEST_DEATHS = 100, 100


@define
class _Toll:
    usual_dead: float = 0
    usual_jobs: float = 0
    score: float = 0
    # Since the score was last 0, which was at `since`.
    dead: int = 0
    jobs: int = 0
    since: float = 0
    # How many of `dead` have been put down to a surge.
    told: int = 0

    def add(self, work: Work, limit: float, now: float) -> int:
        """Returns the deaths that are newly found to belong to a surge."""
        usual = (self.usual_dead + PRIOR_DEAD) / (self.usual_jobs + PRIOR_JOBS)
        weight = work.dead * math.log(SURGE_ODDS)
        weight -= (work.dead + work.succeeded) * math.log1p((SURGE_ODDS - 1) * usual)
        self.since = self.since if self.score else now
        self.score = min(limit, max(0, self.score + weight))
        self.dead, self.jobs = self.dead + work.dead, self.jobs + work.dead + work.succeeded
        surge = self.dead - self.told if self.score == limit else 0
        self.told += surge
        lasts = now - self.since > SUM_SECONDS
        if lasts or not self.score:
            # A surge says nothing of what is usual, unless it does not end.
            if lasts or not self.told:
                kept = REMEMBERED_JOBS / max(REMEMBERED_JOBS, self.usual_jobs)
                self.usual_dead = self.usual_dead * kept + self.dead
                self.usual_jobs = self.usual_jobs * kept + self.jobs
            self.begin_again()
        return surge

    def begin_again(self) -> None:
        self.score = self.dead = self.jobs = self.told = 0


class Surges:
    def __init__(self) -> None:
        self._tolls: dict[KindKey, _Toll] = {}
        # Deaths outside any surge, which fade in an hour, and when that was last worked out.
        self._drip, self._at = 0.0, 0.0

    def observe(
        self, work: Mapping[KindKey, Work], known: Collection[KindKey], failing: set[KindKey], now: float
    ) -> Iterator[tuple[KindKey, int, float]]:
        """Each surge's kind, its new deaths and how long ago it began. A `failing` one needs no surge."""
        self._drip, self._at = self._drip * math.exp(min(0, self._at - now) / SUM_SECONDS), now
        limit = math.log(EVIDENCE_PER_DEATH * max(FEWEST_DEATHS, self._drip))
        for key, new in work.items():
            toll = self._tolls.get(key) or self._tolls.setdefault(key, _Toll())
            if key in failing:
                toll.begin_again()
            elif dead := toll.add(new, limit, now):
                yield key, dead, now - toll.since
            else:
                self._drip += new.dead
        if len(self._tolls) > len(known):
            self._tolls = {key: toll for key, toll in self._tolls.items() if key in known}


class Sum:
    """Every death that has not yet been in a sum. The first after a quiet hour does not wait for the next."""

    def __init__(self) -> None:
        self.event: Event | None = None
        self._began_at, self._quiet_until = 0.0, -math.inf
        # Its kinds that no other message accounts for, and since when.
        self._unexplained: dict[KindKey, float] = {}
        # How many of each kind's deaths other messages have told of.
        self._told: dict[KindKey, int] = {}

    def make_way(self, now: float) -> None:
        """A surge may be chance, so its message takes the place of the next sum."""
        self._quiet_until = min(max(self._quiet_until, now) + SUM_SECONDS, now + 2 * SUM_SECONDS)

    def wait_until(self, then: float) -> None:
        self._quiet_until = max(self._quiet_until, then)

    def recall(self, event: Event, now: float, epoch: float) -> None:
        """From an earlier master."""
        self.event, self._began_at = event, now - max(0, epoch - event.began)

    def observe(
        self,
        costs: Collection[Cost],
        explained: Collection[KindKey],
        told: Collection[Cost],
        now: float,
        epoch: float,
    ) -> Iterator[Change]:
        """`told` is what other messages have just said."""
        if dead := [Cost(*cost.key, dead=cost.dead, error=cost.error) for cost in costs if cost.dead]:
            if self.event is None:
                self.event, self._began_at = Event("incident", "jobs_dead", epoch, epoch, ""), now
            lanes = tuple(dict.fromkeys([*self.event.lanes, *(cost.key[:2] for cost in dead)]))
            total = summed([*self.event.costs, *dead])
            self.event = self.event._replace(ended=epoch, lanes=lanes, costs=total, unsettled=True)
            self._unexplained = {cost.key: now for cost in dead} | self._unexplained
        for key in explained:
            self._unexplained.pop(key, None)
        if self.event is None:
            return
        for cost in told:
            own = sum(each.dead for each in self.event.costs if each.key == cost.key)
            self._told[cost.key] = max(self._told.get(cost.key, 0), min(cost.dead, own))
        due = min([self._began_at + SUM_SECONDS, *(at + GATHER_SECONDS for at in self._unexplained.values())])
        if now >= max(self._quiet_until, due):
            event, self.event = self.event._replace(unsettled=False), None
            untold = [cost._replace(dead=cost.dead - self._told.get(cost.key, 0)) for cost in event.costs]
            self._unexplained, self._told = {}, {}
            if news := tuple(cost for cost in untold if cost.dead > 0):
                self._quiet_until = now + SUM_SECONDS
                yield Change(event._replace(costs=news), news=True)
            # The history has them all.
            yield Change(event)
