"""Which layout is in force: the committed one or, while it is on trial, a plan."""

import itertools
from collections.abc import Collection

from queen.supervisor.config.model import Config
from queen.supervisor.policy.actions import Emit, RollEnded
from queen.supervisor.policy.deploys import canary
from queen.supervisor.policy.deploys.comparison import Comparison
from queen.supervisor.policy.deploys.layout import Layout
from queen.supervisor.policy.deploys.probation import Probation, ProbationRecord
from queen.supervisor.policy.deploys.roll import Roll
from queen.supervisor.policy.observed.tries import KindId
from queen.supervisor.policy.words import Refused
from queen.supervisor.policy.workers.crew import Crew, Staff, Worker
from queen.supervisor.policy.workers.roster import Roster

NO_SLOT = (
    "process_limit leaves no slot for a new worker, and only a queue's last worker could give one up; "
    "raise process_limit, or use --force to accept a gap"
)


class Deploys:
    def __init__(self, config: Config, roster: Roster, emit: Emit, now: float) -> None:
        self.roll: Roll | None = None
        self.probations: dict[Staff, Probation] = {}
        self._committed = Layout(config, now)
        self._roster, self._emit, self._numbers = roster, emit, itertools.count(1)
        # The last worker drained to free a slot.
        self._freed: Worker | None = None

    @property
    def layout(self) -> Layout:
        return self.roll.plan if self.roll else self._committed

    def begin(
        self, config: Config, restarted: Collection[str], force: bool, known_good: bool, now: float
    ) -> Roll:
        if self.roll:
            raise Refused("another reload or restart is under way")
        plan = Layout(config, now, self._committed, next(self._numbers), restarted)
        roll = Roll(self._committed, plan, force, known_good, now)
        free = config.process_limit - self._roster.used
        cramped = any(crew.outdated and free < crew.version.cost for crew in roll.crews.values())
        if cramped and not self._roster.leaving and not _donors(roll):
            raise Refused(NO_SLOT)
        self.roll = roll
        return roll

    def advance(self, short_of_slots: Crew | None, paused: bool, now: float) -> bool:
        """Returns whether that has changed which workers should run."""
        if (roll := self.roll) is None:
            return False
        was_on_trial = roll.on_trial
        if fault := roll.record_progress(short_of_slots=short_of_slots is not None, now=now):
            self.drop(fault, now)
        elif superseded := roll.superseded():
            self._roster.drain_cheapest(superseded, len(superseded), "restart", now)
            return True
        elif paused or roll.is_done():
            self._commit(roll, now)
            self._end(RollEnded(proof=roll.proof()), now)
        elif short_of_slots and short_of_slots.staff in roll.crews and not roll.unproven():
            self._free_a_slot(_donors(roll), now)
            if not (self._roster.leaving or self._roster.lingering):
                self.drop(NO_SLOT, now)
        return was_on_trial and not roll.on_trial and self.roll is not None

    def watch(self, crew: Crew, now: float) -> None:
        probation = self.probations.get(crew.staff)
        in_force = probation and probation.comparison.version is crew.version
        if probation and in_force and not probation.update(crew, self._emit, now):
            del self.probations[crew.staff]

    def recall(self, crew: Crew, record: ProbationRecord, offset: float, now: float) -> None:
        if record.release == crew.version.launch.release:
            comparison = Comparison(crew, crew, now, only={*record.unseen, *record.blamed})
            blamed = {KindId(record.queue, name): words for name, words in record.blamed.items()}
            self.probations[crew.staff] = Probation(
                comparison, record.previous, record.since - offset, blamed
            )

    def vouch(self, crew: Crew, now: float) -> None:
        """A new worker has left in good order. If none lives long enough to be seen proven, that must do."""
        assert self.roll is not None
        self.roll.record_good_exit(crew.staff)
        old, current = crew.split()
        if not (self.roll.on_trial or any(worker.seen.proven for worker in current)):
            self._roster.drain_cheapest(old, 1, "restart", now)

    def drop(self, reason: str, now: float, kept: str = "workers and settings") -> None:
        self._end(RollEnded(f"{reason}; the previous {kept} stay", rolled_back=True), now)

    def pausing(self, pool: str | None, now: float) -> None:
        """Nothing more can be proven there, so a `continue` must not start what has not been."""
        if (roll := self.roll) is None:
            return
        rolling = [crew for crew in roll.crews.values() if pool in (None, crew.id.pool)]
        if rolling and (roll.on_trial or any(crew.outdated or crew.is_booting for crew in rolling)):
            self.drop("the master was told to pause before new workers were proven", now, "settings")

    def terminating(self, now: float) -> None:
        if self.roll:
            self._committed = self.roll.plan
            self._end(RollEnded("the master was told to terminate before new workers were proven"), now)

    def _commit(self, roll: Roll, now: float) -> None:
        self._committed = roll.plan
        kept = roll.plan.crews.keys() - roll.crews.keys()
        self.probations = {staff: each for staff, each in self.probations.items() if staff in kept}
        for staff, comparison in roll.comparisons.items():
            open_question = canary.tells_outcomes(roll.crews[staff]) and not comparison.is_proven()
            if open_question and comparison.old and not roll.known_good:
                self.probations[staff] = Probation(comparison, comparison.old.launch.release, now)

    def _end(self, outcome: RollEnded, now: float) -> None:
        self.roll = None
        for worker in list(self._roster.workers.values()):
            crew = self._committed.crews.get(worker.crew.staff)
            if worker.drain_cause is None and (crew is None or crew.is_outdated(worker)):
                self._roster.drain(worker, "restart", now)
        self._emit(outcome)

    def _free_a_slot(self, donors: list[Worker], now: float) -> None:
        """One at a time, and not while one is about to come free anyway."""
        leaving = self._roster.leaving.values()
        if donors and not any(
            w is self._freed or (w.drain_cause == "restart" and not w.seen.in_hand) for w in leaving
        ):
            self._freed = min(donors, key=Worker.leaving_order)
            self._roster.drain(self._freed, "restart", now)


def _donors(roll: Roll) -> list[Worker]:
    """Who may give up a slot before a successor exists: never a queue's last worker, unless forced."""
    old = [worker for crew in roll.crews.values() for worker in crew.split()[0]]
    dropped = [worker for crew in roll.dropped for worker in crew.staff.running.values()]
    # A dropped crew's queue may live on in another.
    unstaffed = {each.name for each, (crew, _) in roll.plan.queues.items() if not crew.staff.running}
    spare = [
        w
        for w in dropped
        if len(w.crew.staff.running) > 1 or not any(q.id.name in unstaffed for q in w.crew.queues)
    ]
    return spare or [w for w in old if len(w.crew.staff.running) > 1] or (dropped + old if roll.force else [])
