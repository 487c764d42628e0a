"""A reload or restart, from its start until its new workers are proven or the old configuration is back."""

from collections.abc import Collection

from attrs import define, field

from queen.supervisor.config.model import Config
from queen.supervisor.policy.actions import RollEnded
from queen.supervisor.policy.circuit import ExitCause
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.layout import Layout
from queen.supervisor.policy.roster import Roster
from queen.supervisor.policy.worker import Worker

# A new worker that has said it is starting, and is not ready after this long, has failed.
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
    # The last worker drained to free a slot.
    freed: Worker | None = None

    @property
    def remaining(self) -> int:
        return sum(lane.outdated for lane in self.lanes)

    def unproven(self) -> list[Worker]:
        lanes = self.lanes - self.vouched
        return [w for lane in lanes for w in lane.running.values() if not (w.outdated or w.proven)]


class Rolls:
    def __init__(self, layout: Layout, roster: Roster) -> None:
        self.current: Roll | None = None
        self._layout, self._roster = layout, roster

    def is_rolling(self, lane: Lane) -> bool:
        return self.current is not None and lane in self.current.lanes

    def begin(self, config: Config, restarted: Collection[str], force: bool, now: float) -> int:
        if self.current:
            raise Refused("another reload or restart is under way")
        previous = self._layout.config
        lanes = self._layout.apply(config, now, restarted)
        roll = Roll(previous, force, now, set(lanes), sum(lane.outdated for lane in lanes))
        free = config.process_limit - self._roster.used
        cramped = any(lane.outdated and free < lane.pool.cost for lane in lanes)
        if cramped and not self._roster.draining and not self._donors(roll):
            self._layout.apply(previous, now)
            raise Refused(NO_SLOT)
        # The new code may be the cure for the crashes.
        for lane in lanes:
            lane.circuit.reset()
        self.current = roll
        return roll.total

    def is_spoiled_by(self, worker: Worker, cause: ExitCause) -> bool:
        """Judge the end of a running worker."""
        roll = self.current
        if roll is None or worker.lane not in roll.lanes or worker.outdated:
            return False
        # With `max_jobs`, a healthy worker that reports nothing may well be gone within a second.
        if cause == "crash" or (cause == "unclear" and not worker.lane.pool.max_jobs):
            return True
        roll.vouched.add(worker.lane)
        return False

    def advance(self, short_of_slots: Lane | None, paused: bool, now: float) -> None:
        roll = self.current
        if roll is None:
            if self._layout.retired:
                self._drain_retired(now)
            return
        unproven = roll.unproven()
        if any(now - worker.started_at > READY_SECONDS for worker in unproven):
            self.give_up(f"a new worker was not ready after {READY_SECONDS} s", now)
        elif paused or (not unproven and self._is_done(roll)):
            self.current = None
            self._drain_retired(now)
            self._roster.actions.append(RollEnded())
        elif not unproven and short_of_slots in roll.lanes:
            self._free_a_slot(roll, now)

    def give_up(self, reason: str, now: float) -> None:
        """Old workers keep serving. Proven new ones are rolled back in turn if their launch differs."""
        assert self.current is not None
        roll, self.current = self.current, None
        for worker in roll.unproven():
            self._roster.drain(worker, "restart", now)
        self._layout.apply(roll.previous, now)
        self._roster.actions.append(
            RollEnded(f"{reason}; the previous workers and settings stay", rolled_back=True)
        )

    def interrupt(self, reason: str) -> None:
        if self.current:
            self.current = None
            self._roster.actions.append(RollEnded(f"{reason} before new workers were proven"))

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

    def _free_a_slot(self, roll: Roll, now: float) -> None:
        """One at a time, and not while a worker that is leaving anyway is about to free one."""
        draining = self._roster.draining.values()
        if any(w is roll.freed or (w.drain_cause == "restart" and not w.busy) for w in draining):
            return
        if donors := self._donors(roll):
            roll.freed = min(donors, key=Worker.leaving_order)
            self._roster.drain(roll.freed, "restart", now)
        elif not draining and not self._roster.lingering:
            self.give_up(NO_SLOT, now)

    def _donors(self, roll: Roll) -> list[Worker]:
        """Who may give up a slot before a successor exists: never a queue's last worker, unless forced."""
        retired = [worker for lane in self._layout.retired.values() for worker in lane.running.values()]
        old = [worker for lane in roll.lanes for worker in lane.running.values() if worker.outdated]
        return retired or [w for w in old if len(w.lane.running) > 1] or (old if roll.force else [])

    def _drain_retired(self, now: float) -> None:
        for lane in self._layout.retired.values():
            lane.size = lane.desired = 0
            for worker in list(lane.running.values()):
                self._roster.drain(worker, "restart", now)
        self._layout.forget_retired()
