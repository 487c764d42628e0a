"""Updates each crew's brake, tells its workers their turns, and replaces those that fail by themselves."""

import math
from weakref import WeakKeyDictionary

from queen.supervisor.policy.actions import Emit, Level, SetTurns, about
from queen.supervisor.policy.events import EventName
from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.workers import turns
from queen.supervisor.policy.workers.brake import KindBrake
from queen.supervisor.policy.workers.crew import Crew, Version, Worker
from queen.supervisor.policy.workers.drains import MAX_DRAIN_SECONDS
from queen.supervisor.policy.workers.roster import Roster
from queen.supervisor.policy.workers.troubles import in_trouble, jobs_of

# A worker may fail for a fault of its own, such as a dead connection that it holds on to. So one that fails
# is replaced, once it has lived this long and this many times as long as a boot takes. While a kind is held,
# that happens again each time the trouble has grown this many times older.
FRESH_SECONDS = 4
FRESH_BOOTS = 4
FRESH_GROWTH = 4


class Braking:
    def __init__(self, roster: Roster, emit: Emit) -> None:
        self._roster, self._emit = roster, emit
        self._told: WeakKeyDictionary[Version, tuple[SetTurns, int]] = WeakKeyDictionary()
        self._heard_at: WeakKeyDictionary[Version, float] = WeakKeyDictionary()

    def update(self, crew: Crew, now: float) -> bool:
        """Returns whether a brake has a say in the crew's size."""
        brake, limit = crew.brake, crew.settings.max_brake_seconds
        had_a_say = brake.engaged
        for held in brake.engage(crew.seen.kinds, now) if limit else ():
            if now - held.since >= limit:
                brake.lift(held.kind.id, now)
            else:
                level: Level = "error" if held.kind.shown_trouble(now) else "info"
                self._say(crew, held, level, "brake_engaged", in_trouble(crew, held.kind, now))
        for held in list(brake.held.values()):
            self._follow(crew, held, now)
        self.tell(crew, now)
        if limit and crew.version.program.counts.failed:
            for worker in [worker for worker in crew.split()[1] if _is_spent(crew, worker, now)]:
                self._roster.recycle(worker, "failing", "its jobs fail, and a fresh worker's may not", now)
        return had_a_say or brake.engaged

    def relieve(self, crew: Crew, room: int, now: float) -> None:
        """A worker whose tries hang is lost until their timeout. It waits that out as one that is leaving."""
        if crew.has_backlog and crew.others_flow(now):
            stuck = [worker for worker in crew.staff.running.values() if _is_stuck(crew, worker, now)]
            for worker in stuck[: max(0, room)]:
                self._roster.recycle(worker, "failing", f"{worker.job_name} hangs while others wait", now)

    def release(self, crew: Crew, now: float) -> None:
        for held in list(crew.brake.held.values()):
            crew.brake.lift(held.kind.id, now)
            words = f"the brake on {jobs_of(held.kind)} is lifted by continue"
            self._say(crew, held, "info", "brake_lifted", words)
        self.tell(crew, now)

    def hear(self, version: Version, now: float) -> None:
        """A worker has rung, and waits to be told that its report has been read."""
        self._heard_at[version] = now

    def tell(self, crew: Crew, now: float) -> None:
        staff = crew.staff
        for version in staff.all_versions():
            if version not in self._told and version is crew.version and crew.outdated:
                for held in crew.brake.held.values():
                    held.probe_afresh(now)
            action = turns.of(crew, version, self._heard_at.get(version, 0), now)
            # A version's files go with its last worker, so any start may need them anew.
            if self._told.get(version) != (action, staff.starts):
                self._told[version] = action, staff.starts
                self._emit(action)

    def _follow(self, crew: Crew, held: KindBrake, now: float) -> None:
        program, limit = crew.version.program, crew.settings.max_brake_seconds
        held.update(
            timer_seconds=0.75 * turns.delay(crew, held, now),
            timers_per_second=turns.timers_per_second(crew, now),
            backlog=not program.takes_turns and crew.has_backlog,
            now=now,
        )
        # A program that obeys no pace has no speed between the trickle and full.
        if held.is_over(now) or (held.mending and not program.detailed):
            crew.brake.lift(held.kind.id, now)
            words = f"{jobs_of(held.kind)} succeed again, so the brake is lifted"
            self._say(crew, held, "info", "brake_lifted", words)
        elif now - held.since >= limit:
            crew.brake.lift(held.kind.id, now)
            words = f"the brake on {jobs_of(held.kind)} is lifted after max_brake_seconds = {limit}"
            self._say(crew, held, "warn", "brake_lifted", words)

    def _say(self, crew: Crew, held: KindBrake, level: Level, event: EventName, words: str) -> None:
        self._emit(about(crew.queue_id(held.kind.id.queue), level, event, words, kind=held.kind.id.name))


def _is_stuck(crew: Crew, worker: Worker, now: float) -> bool:
    if not 0 < worker.timeout < (crew.settings.max_drain_seconds or MAX_DRAIN_SECONDS):
        # A drain could cut its job short, which may only be slow.
        return False
    held = [(each.kind, at) for id, at in worker.seen.tries(now) if (each := crew.brake.held.get(id))]
    return len(held) >= crew.settings.concurrency and any(kind.is_overdue(at, now) for kind, at in held)


def _is_spent(crew: Crew, worker: Worker, now: float) -> bool:
    program = crew.version.program
    if not program.detailed:
        # It obeys no pace, so the trickle is of workers that take one job each.
        return crew.brake.engaged and not worker.one_job
    if now - worker.started_at < max(FRESH_SECONDS, FRESH_BOOTS * program.boot_seconds):
        return False
    kinds = crew.seen.kinds
    runs = ((kind, run) for id, run in worker.seen.failed_in_a_row.items() if (kind := kinds.get(id)))
    return any(_may_be_its_own_fault(crew, worker, kind, run, now) for kind, run in runs)


def _may_be_its_own_fault(crew: Crew, worker: Worker, kind: Kind, run: int, now: float) -> bool:
    if not kind.trouble:
        return kind.usual.is_exceeded(run - 1)
    age = now - kind.trouble.since if kind.id in crew.brake.held else -math.inf
    # Workers that still do other kinds are less likely to be at fault, and are missed more.
    least = FRESH_SECONDS * (1 if crew.is_stopped(now) else FRESH_GROWTH)
    return age >= least and worker.started_at < kind.trouble.since + age / FRESH_GROWTH
