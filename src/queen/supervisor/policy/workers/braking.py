"""Updates each version's brake, tells its workers their pace, and replaces those that fail everything."""

from weakref import WeakKeyDictionary

from queen.supervisor.policy.actions import Emit, SetPace, about
from queen.supervisor.policy.observations import Pace
from queen.supervisor.policy.workers.brake import Change
from queen.supervisor.policy.workers.crew import Crew, Version, Worker
from queen.supervisor.policy.workers.roster import Roster
from queen.supervisor.policy.workers.troubles import last_error

# A worker may fail everything for a fault of its own, such as a dead connection that it holds on to. So it is
# replaced, once it has lived this long and this many times as long as a boot takes.
FRESH_SECONDS = 4
FRESH_BOOTS = 4


class Braking:
    def __init__(self, roster: Roster, emit: Emit) -> None:
        self._roster, self._emit = roster, emit
        self._told: WeakKeyDictionary[Version, Pace] = WeakKeyDictionary()

    def update(self, crew: Crew, now: float) -> bool:
        """Returns whether a brake has a say in the crew's size."""
        limit, changed = crew.settings.max_brake_seconds, False
        for version in {crew.version, *crew.staff.versions}:
            change = version.brake.update(
                version.program,
                crew.capacity,
                limit,
                streak=_longest_streak(crew, version),
                has_backlog=crew.has_backlog,
                now=now,
            )
            if change:
                changed = True
                self._say(crew, change)
            self._tell(crew, version)
        if crew.version.program.tally.failed and crew.version.brake.is_armed(limit):
            for worker in [worker for worker in crew.split()[1] if _is_spent(crew, worker, now)]:
                self._roster.recycle(worker, "failing", "its jobs fail, and a fresh worker's may not", now)
        return changed or crew.version.brake.engaged

    def release(self, crew: Crew, now: float) -> None:
        for version in {crew.version, *crew.staff.versions}:
            if version.brake.engaged:
                version.brake.release(now)
                self._emit(about(crew.id, "info", "brake_lifted", "the brake is lifted by continue"))
                self._tell(crew, version)

    def _tell(self, crew: Crew, version: Version) -> None:
        pace = crew.pace_of(version)
        if self._told.get(version) != pace:
            self._told[version] = pace
            self._emit(SetPace(version.key, pace))

    def _say(self, crew: Crew, change: Change) -> None:
        limit = f"max_brake_seconds = {crew.settings.max_brake_seconds}"
        if change == "engaged":
            message = (
                f"most jobs are failing, so they are held back until some succeed ({limit}){last_error(crew)}"
            )
            self._emit(about(crew.id, "error", "brake_engaged", message))
        elif change == "mended":
            self._emit(about(crew.id, "info", "brake_lifted", "jobs succeed again, so the brake is lifted"))
        else:
            message = f"the brake is lifted after {limit}, though jobs still fail: they may be bad themselves"
            self._emit(about(crew.id, "warn", "brake_lifted", message))


def _longest_streak(crew: Crew, version: Version) -> int:
    workers = crew.staff.running.values() if version.program.tally.failed else ()
    return max(
        (w.seen.details.streak for w in workers if w.seen.details and w.crew.version is version), default=0
    )


def _is_spent(crew: Crew, worker: Worker, now: float) -> bool:
    program, brake = crew.version.program, crew.version.brake
    if not program.detailed:
        # It obeys no pace, so the trickle is of workers that take one job each.
        return brake.engaged and not worker.one_job
    if now - worker.started_at < max(FRESH_SECONDS, FRESH_BOOTS * program.boot_seconds):
        return False
    failed = worker.seen.details.failed if worker.seen.details else 0
    return failed > 0 if brake.is_stopped(now) else worker.seen.failed_in_a_row > brake.patience
