"""The record of each kind of job, and the one definition of a kind in trouble.

A kind is in trouble when its latest different jobs have missed in a run that `usual.py` finds unlikely. The
trouble lasts until a job of that kind succeeds. Tries are ordered by when they began, so a slow success from
before a fault does not hide it, and a slow failure from before a mend does not prolong it.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from attrs import define, field

from queen.supervisor.policy.observations import Failure
from queen.supervisor.policy.observed.mean import RecentMean
from queen.supervisor.policy.observed.tries import OTHER, UNNAMED, Counts, KindId, News
from queen.supervisor.policy.observed.usual import FEWEST_MISSES, MOST_MISSES, Usual

# On each queue. A kind makes way for a new name once it has been quiet for long enough to be in the history.
MOST_KINDS = 64
QUIET_SECONDS = 60
# Rates are averaged over this long, and a kind that has succeeded within the second is part of the load.
RATE_SECONDS = 10
ACTIVE_SECONDS = 600
# A run that a success ends this soon was bad luck, and so tells of the usual share. A longer one was a fault.
LUCK_SECONDS = 10
# Jobs are often put back, or slow, for a moment. So only failures are shown before a trouble is this old.
PASSING_SECONDS = 10
# One job alone makes a trouble by being put back this many times.
PUT_BACK_TRIES = 20
# A try counts as a miss while it has run this many times as long as any lately, and at least this long.
OVERDUE_TIMES = 2
OVERDUE_SECONDS = 1
# A trouble is forgotten when its kind has had no try for this long.
FORGOTTEN_SECONDS = 86_400
# Errors that begin alike have one cause. What follows often names the job's own data.
CAUSE_CHARACTERS = 60

TroubleCode = Literal["failing", "put_back", "hanging"]


class KindTrouble(NamedTuple):
    code: TroubleCode
    since: float
    # Only another master has seen it.
    hearsay: bool = False


@define(eq=False)
class Kind:
    id: KindId
    counts: Counts = field(factory=Counts)
    usual: Usual = field(factory=Usual)
    # Of tries that succeeded or failed.
    runtime: RecentMean = field(factory=RecentMean)
    wait: RecentMean = field(factory=RecentMean)
    trouble: KindTrouble | None = None
    failure: Failure | None = None
    failed_at: float = -math.inf
    # When a try last ended, and when one last did so without success.
    active_at: float = -math.inf
    refused_at: float = -math.inf
    # When its latest success began, and when each miss since then did.
    succeeded_at: float = -math.inf
    run: list[float] = field(factory=list)
    # When each try in progress began, and how many of those are overdue.
    running: Sequence[float] = ()
    overdue: int = 0
    # Jobs that workers keep leased for want of a turn.
    waiting: int = 0
    # Its jobs' tries have no count that could run out.
    endless: bool = False
    _longest: float = 0
    _recent_jobs: float = 0
    # Its counts at the last success, and when a try first ended otherwise after that.
    _when_sound: Counts = field(factory=Counts)
    _unsound_since: float = math.inf

    @property
    def cost(self) -> Counts:
        """What has happened to it since it last succeeded."""
        return self.counts.since(self._when_sound)

    @property
    def cause(self) -> str:
        return self.failure.error[:CAUSE_CHARACTERS] if self.failure else ""

    @property
    def per_second(self) -> float:
        return self._recent_jobs / RATE_SECONDS

    def shown_trouble(self, now: float) -> KindTrouble | None:
        trouble = self.trouble
        passing = trouble and trouble.code != "failing" and now - trouble.since < PASSING_SECONDS
        return None if passing else trouble

    def is_overdue(self, began: float, now: float) -> bool:
        return self.succeeded_at < began < now - max(OVERDUE_SECONDS, OVERDUE_TIMES * self._longest)

    def record(self, news: News, now: float) -> None:
        new = news.counts
        self.counts = self.counts.plus(new)
        if ran := new.succeeded + new.failed:
            self.runtime = self.runtime.plus(ran, new.seconds)
        if new.waits:
            self.wait = self.wait.plus(new.waits, new.waited)
        if new.succeeded and not new.failed:
            self._longest = max(new.seconds / ran, self._longest * (1 - 1 / MOST_MISSES))
        if new.failed or new.put_back:
            self.refused_at = now
        if news.failure:
            self.failure, self.failed_at = news.failure, now
        if new.tries or new.dead:
            faded = math.exp((self.active_at - now) / RATE_SECONDS)
            self._recent_jobs, self.active_at = self._recent_jobs * faded + new.succeeded + new.missed, now
            self.endless = news.endless
        self._extend_run(news, now)

    def record_in_hand(self, running: Sequence[float], waiting: int) -> None:
        self.running, self.waiting = running, waiting

    def judge(self, known_causes: Collection[str], *, has_neighbours: bool, now: float) -> None:
        """A try that hangs matters here only for the worker that it keeps from other kinds.

        `known_causes` are those of the kinds in trouble. Failing for one of them is no chance.
        """
        run, before = self.run, self.trouble
        watched = has_neighbours and self.counts.succeeded >= FEWEST_MISSES
        overdue = [at for at in self.running if watched and self.is_overdue(at, now)]
        self.overdue, misses = len(overdue), run + overdue
        stands = before and self.succeeded_at < before.since and now - self.active_at < FORGOTTEN_SECONDS
        first, last = min(misses, default=now), max(misses, default=now)
        # Tries that began between the misses may yet succeed.
        among = sum(first < at < last for at in self.running if at not in overdue)
        cost = self.cost
        shares_a_cause = len(run) >= FEWEST_MISSES - 1 and cost.failed > 1 and self.cause in known_causes
        if shares_a_cause or self.usual.is_exceeded(len(misses), among):
            self.trouble = KindTrouble(self._code(cost), before.since if before and stands else first)
            if before and not stands:
                self.trouble = self.trouble._replace(since=max(first, self.succeeded_at))
        elif before and stands:
            self.trouble = KindTrouble(self._code(cost), before.since) if misses else before
        elif cost.put_back >= PUT_BACK_TRIES and now - self.active_at < QUIET_SECONDS:
            self.trouble = KindTrouble("put_back", max(self._unsound_since, self.succeeded_at + 1e-3))
        else:
            self.trouble = None

    def adopt(self, trouble: KindTrouble, failure: Failure | None, now: float) -> None:
        """What an earlier master, or another of the fleet, has seen."""
        if self.trouble is None and self.succeeded_at < trouble.since:
            self.trouble, self.active_at = trouble, now
            self.failure, self.failed_at = self.failure or failure, now

    def drop_hearsay(self) -> None:
        if self.trouble and self.trouble.hearsay:
            self.trouble = None

    def recall(self, usual: Usual, succeeded_at: float) -> None:
        if not self.counts.tries:
            self.usual, self.succeeded_at = usual, succeeded_at

    def _code(self, cost: Counts) -> TroubleCode:
        if len(self.run) < min(self.overdue, FEWEST_MISSES):
            return "hanging"
        return "failing" if cost.failed >= min(PUT_BACK_TRIES / 2, cost.put_back) else "put_back"

    def _extend_run(self, news: News, now: float) -> None:
        new, run = news.counts, [*self.run, *news.run]
        lasting = self.trouble is not None and now - self.trouble.since >= LUCK_SECONDS
        mended = news.succeeded_at > self.succeeded_at
        self.succeeded_at = max(self.succeeded_at, news.succeeded_at)
        self.run = [at for at in run if at > self.succeeded_at][-2 * MOST_MISSES :] if run else run
        ended = sum(at <= self.succeeded_at for at in run) + new.missed - len(news.run)
        self.usual = self.usual.plus(new.succeeded, min(ended, 1) if lasting else ended)
        if mended:
            # The misses that still stand began after that success.
            cost, left = self.cost, len(self.run)
            late = Counts(0, min(cost.failed, left), min(cost.put_back, left), min(cost.dead, left))
            self._when_sound, self._unsound_since = self.counts.since(late), math.inf
        if self.run or (new.put_back and not mended):
            self._unsound_since = min(self._unsound_since, now)


class Kinds:
    """A bounded table of them."""

    def __init__(self) -> None:
        self._by_queue: dict[str, dict[str, Kind]] = {}
        self.troubled: list[Kind] = []
        # Some kind's next few tries, or the mere passing of time, may change its trouble.
        self.alert = False
        # Those whose trouble may change at the next count.
        self._stirred: dict[KindId, Kind] = {}

    def __iter__(self) -> Iterator[Kind]:
        return (kind for named in self._by_queue.values() for kind in named.values())

    def of_queue(self, queue: str) -> Iterable[Kind]:
        return self._by_queue.get(queue, {}).values()

    def get(self, id: KindId) -> Kind | None:
        return self._by_queue.get(id.queue, {}).get(id.name)

    def flowing(self, now: float) -> list[Kind]:
        return [kind for kind in self if not kind.trouble and now - kind.succeeded_at < ACTIVE_SECONDS]

    def record(self, news: News, now: float) -> None:
        self.admit(news.kind, urgent=news.counts.missed > 0, now=now).record(news, now)

    def admit(self, id: KindId, *, urgent: bool, now: float) -> Kind:
        """Its record, or that of `OTHER` if no kind can make way. A failing kind must not be lost there."""
        named = self._by_queue.setdefault(id.queue, {})
        if id.name not in named and id.name != OTHER and len(named) - (OTHER in named) >= MOST_KINDS:
            other = self.admit(KindId(id.queue, OTHER), urgent=False, now=now)
            spare = (kind for kind in named.values() if not kind.trouble and kind is not other)
            least = min(spare, key=lambda kind: (bool(kind.run), kind.active_at), default=None)
            if least is None or not (urgent or now - least.active_at >= QUIET_SECONDS):
                return other
            del named[least.id.name]
            self._stirred.pop(least.id, None)
        kind = self._stirred[id] = named.get(id.name) or named.setdefault(id.name, Kind(id))
        return kind

    def judge(self, running: Mapping[KindId, list[float]], waiting: Mapping[KindId, int], now: float) -> None:
        """Once the news of all the workers is in, since any of them may hold the success that ends a run."""
        for id in (*running, *waiting):
            if kind := self.get(id):
                self._stirred[id] = kind
        kinds, self._stirred = self._stirred, {}
        flowing = self.flowing(now) if running else []
        causes = [kind.cause for kind in self.troubled if kind.run and kind.cause]
        for id, kind in kinds.items():
            kind.record_in_hand(running.get(id, ()), waiting.get(id, 0))
            alone = id.name == UNNAMED or all(each is kind for each in flowing)
            kind.judge(() if kind.trouble else causes, has_neighbours=not alone, now=now)
            if kind.trouble or kind.running or kind.waiting:
                self._stirred[id] = kind
        self.troubled = [kind for kind in self._stirred.values() if kind.trouble]
        self.alert = any(kind.overdue or len(kind.run) > 1 for kind in kinds.values() if not kind.trouble)
