"""A reload or restart, from its start until its new workers are proven or the old configuration is back."""

from collections.abc import Collection, Iterable

from attrs import Factory, define, field

from queen.supervisor.config.model import Config
from queen.supervisor.policy.actions import RollEnded
from queen.supervisor.policy.circuit import ExitCause
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.layout import Layout
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.roster import Roster
from queen.supervisor.policy.worker import Worker

# A roll has failed when a new worker is not ready after this long, or no old one could be let go.
READY_SECONDS = 120

NO_SLOT = (
    "process_limit leaves no slot for a new worker, and only a queue's last worker could give one up; "
    "raise process_limit, or use --force to accept a gap"
)


class Refused(Exception):
    """A command that cannot be carried out; nothing has changed."""


@define(eq=False)
class Roll:
    previous: Config
    force: bool
    began_at: float
    lanes: set[Lane]
    total: int
    # Lanes where a new worker has come and gone in good order, which is proof too.
    vouched: set[Lane] = field(factory=set)
    # When an old worker last left, or was being waited for.
    advanced_at: float = field(default=Factory(lambda roll: roll.began_at, takes_self=True))
    advanced_to: int = 0

    @property
    def remaining(self) -> int:
        return sum(lane.outdated for lane in self.lanes)

    def unproven(self) -> list[Worker]:
        return _unproven(self.lanes - self.vouched)


def _unproven(lanes: Iterable[Lane]) -> list[Worker]:
    return [w for lane in lanes for w in lane.running.values() if not (w.outdated or w.proven)]


class Rolls:
    def __init__(self, layout: Layout, roster: Roster) -> None:
        self.current: Roll | None = None
        self._layout, self._roster = layout, roster
        # The last worker drained to free a slot.
        self._freed: Worker | None = None

    def is_rolling(self, lane: Lane) -> bool:
        return self.current is not None and lane in self.current.lanes

    def begin(self, config: Config, restarted: Collection[str], force: bool, now: float) -> Roll:
        if self.current:
            raise Refused("another reload or restart is under way")
        previous = self._layout.config
        lanes = self._layout.apply(config, now, restarted)
        roll = Roll(previous, force, now, set(lanes), sum(lane.outdated for lane in lanes))
        free = config.process_limit - self._roster.used
        cramped = any(lane.outdated and free < lane.pool.cost for lane in lanes)
        if cramped and not self._roster.draining and not self._donors(lanes, force):
            self._layout.apply(previous, now)
            raise Refused(NO_SLOT)
        # The new code may be the cure for the crashes.
        for lane in lanes:
            lane.circuit.reset()
        self.current = roll
        return roll

    def is_on_trial(self, worker: Worker) -> bool:
        return self.is_rolling(worker.lane) and not worker.outdated

    def is_spoiled_by(self, worker: Worker, exit: Exit | None, cause: ExitCause) -> bool:
        """Whether a new worker that ended so speaks against the new code."""
        if exit is None or cause in ("crash", "worn"):
            return True
        # With `max_jobs`, a healthy worker that reports nothing may well be gone before it is proven.
        excused = worker.report is None and worker.lane.pool.max_jobs
        return not (worker.proven or exit.marker or exit.left_telemetry or excused)

    def vouch(self, lane: Lane, now: float) -> None:
        """A new worker has left in good order. If none lives long enough to be seen proven, that must do."""
        assert self.current is not None
        self.current.vouched.add(lane)
        if not any(w.proven and not w.outdated for w in lane.running.values()):
            self._roster.drain_cheapest([w for w in lane.running.values() if w.outdated], 1, "restart", now)

    def advance(self, short_of_slots: Lane | None, paused: bool, now: float) -> None:
        roll = self.current
        if roll is None:
            self._tidy(short_of_slots, now)
            return
        unproven, remaining = roll.unproven(), roll.remaining
        if remaining != roll.advanced_to or not remaining or short_of_slots:
            roll.advanced_at, roll.advanced_to = now, remaining
        if now - min([roll.advanced_at, *(w.started_at for w in unproven)]) > READY_SECONDS:
            self.give_up(f"a new worker was not ready after {READY_SECONDS} s", now)
        elif paused or (not unproven and self._is_done(roll)):
            self.current = None
            self._drain_retired(now)
            self._roster.actions.append(RollEnded())
        elif (
            not unproven
            and short_of_slots in roll.lanes
            and not self._free_a_slot(roll.lanes, roll.force, now)
        ):
            self.give_up(NO_SLOT, now)

    def give_up(self, reason: str, now: float, kept: str = "workers and settings") -> None:
        """Old workers keep serving. Proven new ones are rolled back in turn if their launch differs."""
        assert self.current is not None
        roll, self.current = self.current, None
        for worker in roll.unproven():
            self._roster.drain(worker, "restart", now)
        self._layout.apply(roll.previous, now)
        self._roster.actions.append(RollEnded(f"{reason}; the previous {kept} stay", rolled_back=True))

    def pausing(self, lanes: Collection[Lane], now: float) -> None:
        """Nothing more can be proven on `lanes`, so a `continue` must not start what has not been."""
        rolling = [lane for lane in lanes if self.is_rolling(lane)]
        if any(lane.outdated for lane in rolling) or _unproven(rolling):
            self.give_up("the master was told to pause before new workers were proven", now, "settings")

    def terminating(self) -> None:
        if self.current:
            self.current = None
            fault = "the master was told to terminate before new workers were proven"
            self._roster.actions.append(RollEnded(fault))

    def _is_done(self, roll: Roll) -> bool:
        # A new pool has no size until it has been sized once.
        pools = self._layout.pools
        sized = all(
            pools[lane.pool.name].sized_at >= roll.began_at or pools[lane.pool.name].paused
            for lane in roll.lanes
        )
        # A slot that an old worker holds for a long job is filled later, once the new code is proven.
        filled = all(
            len(lane.running) >= lane.size or (lane.running and lane.short_of_slots)
            for lane in roll.lanes - roll.vouched
        )
        return sized and filled and not roll.remaining

    def _tidy(self, short_of_slots: Lane | None, now: float) -> None:
        """Finish what a roll, or its rollback, has left to do."""
        if self._layout.retired:
            self._drain_retired(now)
        if short_of_slots and short_of_slots.outdated and not _unproven(self._layout.lanes):
            self._free_a_slot(self._layout.lanes, False, now)

    def _free_a_slot(self, lanes: Iterable[Lane], force: bool, now: float) -> bool:
        """One at a time, and not while one is about to come free anyway. False if none ever will."""
        draining = self._roster.draining.values()
        leaving = any(w is self._freed or (w.drain_cause == "restart" and not w.busy) for w in draining)
        if not leaving and (donors := self._donors(lanes, force)):
            self._freed = min(donors, key=Worker.leaving_order)
            self._roster.drain(self._freed, "restart", now)
        return bool(draining or self._roster.lingering)

    def _donors(self, lanes: Iterable[Lane], force: bool) -> list[Worker]:
        """Who may give up a slot before a successor exists: never a queue's last worker, unless forced."""
        retired = [worker for lane in self._layout.retired.values() for worker in lane.running.values()]
        old = [worker for lane in lanes for worker in lane.running.values() if worker.outdated]
        # A dropped lane's queue may live on in another pool.
        unstaffed = {lane.queue for lane in self._layout.lanes if not lane.running}
        return (
            [w for w in retired if len(w.lane.running) > 1 or w.lane.queue not in unstaffed]
            or [w for w in old if len(w.lane.running) > 1]
            or (retired + old if force else [])
        )

    def _drain_retired(self, now: float) -> None:
        for lane in self._layout.retired.values():
            lane.size = lane.desired = 0
            for worker in list(lane.running.values()):
                self._roster.drain(worker, "restart", now)
        self._layout.forget_retired()
