"""Holds back the kinds of job that are in trouble, so that a shared fault spends few of their tries.

While a kind is in trouble, its jobs' last tries wait, and earlier tries go on slowly as probes. A last try
becomes a probe only when no other has come for as long as the trouble had lasted by then. After a success,
the pace doubles until it binds nothing.
"""

import math
from typing import Literal

from attrs import define, field

from queen.supervisor.policy.observed.kinds import Kind, Kinds
from queen.supervisor.policy.observed.tries import OTHER, Counts, KindId
from queen.supervisor.policy.workers.admission import Admission

# Probes start this far apart, so that a false alarm is over at once. They stay within the second figure while
# a fault may be a short one, and within the third for as long as there are tries to spare.
FIRST_GAP = 0.25
SHORT_FAULT_SECONDS, SHORT_FAULT_GAP = 120, 12
LONG_FAULT_GAP = 60
# The gap is a part of the trouble's age: the first where jobs are few, and the second where many wait.
FEW_JOBS_PART, MANY_JOBS_PART = 3, 20
# The least and the most quiet before a last try is risked.
LAST_GAPS = 8, 3600
# The pace doubles each second after a mend, for this long, or for as long as the trouble lasted if less.
MENDING_SECONDS = 10

Change = Literal["engaged", "mended", "expired"]


@define(eq=False)
class KindBrake:
    """The brake of one kind."""

    kind: Kind
    since: float
    # When its present trouble began or, if later, when new code came, which may be the cure.
    probing_since: float
    tried_at: float
    updated_at: float
    mended_at: float = math.inf
    # Jobs that Laravel has on timers for it, by estimate.
    on_timers: float = 0
    _longest_try: float = 0
    _counts: Counts = field(factory=Counts)
    _admission: Admission = field(factory=Admission)

    @property
    def mending(self) -> bool:
        return self.mended_at < math.inf

    @property
    def only_paces(self) -> bool:
        """Whether its jobs may run as more than probes."""
        return self.mending or self._is_harmless

    @property
    def _is_harmless(self) -> bool:
        """Some jobs are put back by design, and come to no harm until their last try."""
        trouble = self.kind.trouble
        return trouble is not None and trouble.code == "put_back" and not self._admission.made_wait

    @property
    def waiting(self) -> int:
        return self.kind.waiting + round(self.on_timers)

    def gap(self, most_at_once: int, now: float) -> float | None:
        """Between tries that are not a job's last. It may have `most_at_once` of them running."""
        if self.mending:
            return max(FIRST_GAP * 2 ** (self.mended_at + 1 - now), self._admission.gap(now))
        if self._is_harmless:
            return 0
        if len(self.kind.running) >= most_at_once:
            return None
        age = self.tried_at - self.probing_since
        # Where jobs are few, their spare tries must last: each doubling of the age takes about a sixth.
        gap = max(min(age / MANY_JOBS_PART, LONG_FAULT_GAP), age / max(FEW_JOBS_PART, self.waiting / 4))
        gap = min(gap, SHORT_FAULT_GAP) if age < SHORT_FAULT_SECONDS else gap
        return max(FIRST_GAP, gap, self._longest_try / most_at_once, self._admission.gap(now))

    def last_gap(self, most_at_once: int, now: float) -> float | None:
        if self.mending and self._admission.is_open:
            return self.gap(most_at_once, now)
        quiet = min(max(LAST_GAPS[0], self.tried_at - self.probing_since), LAST_GAPS[1])
        quiet = LAST_GAPS[0] if self.mending else quiet
        return quiet if now - self.tried_at >= quiet else None

    def blind_gap(self, now: float) -> float:
        """For workers that cannot tell a last try from another, so that any probe may cost a job."""
        if self.mending:
            return self.gap(1, now) or 0
        age = now - self.probing_since
        return min(
            max(1, age / FEW_JOBS_PART), max(SHORT_FAULT_GAP, min(age / MANY_JOBS_PART, LONG_FAULT_GAP))
        )

    def is_over(self, now: float) -> bool:
        ramp = min(MENDING_SECONDS, self.mended_at - self.probing_since)
        return now - self.mended_at >= ramp and not self._admission.is_needed(now)

    def update(self, *, timer_seconds: float, timers_per_second: float, backlog: bool, now: float) -> None:
        """`backlog` stands in for waiting jobs where workers do not count them."""
        kind, seconds = self.kind, now - self.updated_at
        new, self._counts, self.updated_at = kind.counts.since(self._counts), kind.counts, now
        if kind.trouble and self.mending:
            self.probing_since, self.mended_at, self._longest_try = now, math.inf, 0
        elif not kind.trouble:
            self.mended_at = min(self.mended_at, now)
        if new.tries or kind.running:
            self.tried_at = now
        self._longest_try = max(self._longest_try, now - min(kind.running, default=now))
        self.on_timers *= math.exp(-seconds / timer_seconds)
        self.on_timers += min(new.set_aside, math.ceil(timers_per_second * seconds))
        self._admission.record(new, waited=bool(new.set_aside or kind.waiting or backlog), now=now)

    def probe_afresh(self, now: float) -> None:
        self.probing_since = now


@define(eq=False)
class Brake:
    """A crew's. It outlasts deploys."""

    held: dict[KindId, KindBrake] = field(factory=dict)
    lifted_at: float = -math.inf
    # Kinds that were let go while still in trouble. They are not held again until that has ended.
    excused: set[KindId] = field(factory=set)

    @property
    def engaged(self) -> bool:
        return bool(self.held)

    def engage(self, kinds: Kinds, now: float) -> list[KindBrake]:
        """Returns those that are new."""
        if self.excused:
            self.excused &= {kind.id for kind in kinds.troubled}
        new = [
            KindBrake(kind, kind.trouble.since, kind.trouble.since, now, now, counts=kind.counts)
            for kind in kinds.troubled
            if kind.trouble and kind.id not in self.held and kind.id not in self.excused
            if kind.id.name != OTHER and not (kind.endless and kind.trouble.code == "put_back")
        ]
        self.held.update({each.kind.id: each for each in new})
        return new

    def let_go(self, id: KindId, now: float) -> None:
        if id in self.held:
            self.lift(id, now)
        self.excused.add(id)

    def lift(self, id: KindId, now: float) -> None:
        if self.held.pop(id).kind.trouble:
            self.excused.add(id)
        self.lifted_at = now
