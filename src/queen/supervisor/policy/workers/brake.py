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
from queen.supervisor.policy.workers.admission import SETTLING_SECONDS, Admission

# Probes start this far apart, so that a false alarm is over at once. They stay within the second figure while
# a fault may be a short one, and within the third for as long as there are tries to spare.
FIRST_GAP = 0.25
SHORT_FAULT_SECONDS, SHORT_FAULT_GAP = 120, 12
LONG_FAULT_GAP = 60
# The gap is a part of the trouble's age: the first where jobs are few, and the second where many wait.
FEW_JOBS_PART, MANY_JOBS_PART = 3, 20
# The least and the most quiet before a last try is risked.
LAST_GAPS = 8, 3600
# The pace doubles each second after a mend, for this long, or for about as long as the trouble lasted.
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
    admission: Admission
    mended_at: float = math.inf
    # Jobs that Laravel has on timers for it, by estimate.
    on_timers: float = 0
    _spare_turns: float = 0
    _longest_try: float = 0
    _counts: Counts = field(factory=Counts)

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
        return trouble is not None and trouble.code == "put_back" and not self.admission.made_wait

    @property
    def waiting(self) -> int:
        return self.kind.waiting + round(self.on_timers)

    def gap(self, most_at_once: int, now: float) -> float | None:
        """Between tries that are not a job's last. It may have `most_at_once` of them running."""
        if self.mending:
            ramp = FIRST_GAP * 2 ** (self.mended_at - now) if self._is_ramping(now) else 0
            return max(ramp, self.admission.gap(now))
        if self._is_harmless:
            return 0
        if len(self.kind.running) >= most_at_once:
            return None
        age = self.tried_at - self.probing_since
        # Where jobs are few, their spare tries must last: each doubling of the age takes about a sixth.
        gap = max(min(age / MANY_JOBS_PART, LONG_FAULT_GAP), age / max(FEW_JOBS_PART, self.waiting / 4))
        gap = min(gap, SHORT_FAULT_GAP) if age < SHORT_FAULT_SECONDS else gap
        return max(FIRST_GAP, gap, self._longest_try / most_at_once, self.admission.gap(now))

    def last_gap(self, most_at_once: int, tries: int, now: float) -> float | None:
        """`tries` are the pool's. With one, no other try will come, so a false alarm must end by this."""
        if self.mending and self.admission.is_open(now):
            return max(self.gap(most_at_once, now) or 0, self.admission.gap(now, last_try=True))
        age = 0 if self.mending else self.tried_at - self.probing_since
        least = min(LAST_GAPS[0], FIRST_GAP + 2 * age) if tries == 1 else LAST_GAPS[0]
        quiet = min(max(least, age), LAST_GAPS[1])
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
        return self.mending and not (self._is_ramping(now) or self.admission.is_needed(now))

    def _is_ramping(self, now: float) -> bool:
        return now - self.mended_at < min(MENDING_SECONDS, self.mended_at - self.probing_since - 1)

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
        # Workers do not say how they set a job aside. Those past the timers' turns went to the queue's back.
        turns = min(self._spare_turns + timers_per_second * seconds, timers_per_second)
        timed = min(new.set_aside, turns)
        self.on_timers, self._spare_turns = self.on_timers + timed, turns - timed
        self.admission.record(kind, waited=bool(new.set_aside or kind.waiting or backlog), now=now)

    def probe_afresh(self, now: float) -> None:
        self.probing_since = now


@define(eq=False)
class Brake:
    """A crew's. It outlasts deploys."""

    held: dict[KindId, KindBrake] = field(factory=dict)
    lifted_at: float = -math.inf
    # Of each kind that has had a try refused lately, whether it is held or not.
    _admissions: dict[KindId, Admission] = field(factory=dict)
    # Kinds that were let go while still in trouble. They are not held again until that has ended.
    excused: set[KindId] = field(factory=set)

    @property
    def engaged(self) -> bool:
        return bool(self.held)

    @property
    def alert(self) -> bool:
        """Whether the next few tries may change it."""
        return self.engaged or any(each.is_crowding for each in self._admissions.values())

    def engage(self, kinds: Kinds, now: float) -> list[KindBrake]:
        """Returns those that are new."""
        if self.excused:
            limited = {id for id, each in self._admissions.items() if each.is_needed(now)}
            self.excused &= {kind.id for kind in kinds.troubled} | limited
        new, before, self._admissions = [], self._admissions, {}
        for kind in kinds:
            if kind.id in self.held:
                self._admissions[kind.id] = self.held[kind.id].admission
            elif kind.trouble or now - kind.refused_at < SETTLING_SECONDS:
                admission = self._admissions[kind.id] = before.get(kind.id) or Admission(kind.counts)
                admission.record(kind, waited=False, now=now)
                if self._needs_holding(kind, admission, now):
                    since = kind.trouble.since if kind.trouble else now
                    new.append(KindBrake(kind, since, since, now, now, admission, counts=kind.counts))
        self.held.update({each.kind.id: each for each in new})
        return new

    def let_go(self, id: KindId, now: float) -> None:
        if id in self.held:
            self.lift(id, now)
        self.excused.add(id)

    def lift(self, id: KindId, now: float) -> None:
        held, self.lifted_at = self.held.pop(id), now
        if held.kind.trouble or held.admission.is_needed(now):
            self.excused.add(id)

    def _needs_holding(self, kind: Kind, admission: Admission, now: float) -> bool:
        if kind.id in self.excused or kind.id.name == OTHER:
            return False
        failing = kind.trouble is not None and kind.trouble.code != "put_back"
        # Being put back costs nothing where tries cannot run out.
        return failing or (not kind.endless and bool(kind.trouble or admission.is_needed(now)))
