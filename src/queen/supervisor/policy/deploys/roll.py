"""A plan on trial: the layout that a reload or restart would bring, and how far its workers have come."""

from collections.abc import Iterable

from queen.supervisor.policy.deploys.layout import Layout
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.workers import exits
from queen.supervisor.policy.workers.crew import Crew, Worker

# A roll has failed when a new worker is not ready after this long, or no old one could be let go.
READY_SECONDS = 120


def unproven(crews: Iterable[Crew]) -> list[Worker]:
    return [worker for crew in crews for worker in crew.split()[1] if not worker.seen.proven]


def speaks_against_new_code(worker: Worker, exit: Exit | None, cause: exits.Cause) -> bool:
    if exit is None or cause in (exits.CRASH, exits.WORN, exits.JOB, exits.JOB_AGAIN):
        return True
    # With `max_jobs`, a healthy worker that reports nothing may well be gone before it is proven.
    excused = worker.seen.report is None and worker.crew.settings.max_jobs
    return not (worker.seen.proven or exit.marker or exit.left_telemetry or excused)


class Roll:
    def __init__(self, before: Layout, plan: Layout, force: bool, now: float) -> None:
        self.plan, self.force, self._began_at = plan, force, now
        old = before.crews
        # Those that are new, or whose workers are to be replaced.
        self.crews = {
            staff: crew
            for staff, crew in plan.crews.items()
            if staff not in old or old[staff].version is not crew.version or crew.outdated
        }
        # Their workers serve on until the plan is committed.
        self.dropped = [crew for staff, crew in old.items() if staff not in plan.crews]
        self.total = self.remaining
        # Crews where a new worker has come and gone in good order, which is proof too.
        self._vouched: set[Crew] = set()
        # When an old worker last left, or was being waited for.
        self._advanced_at, self._advanced_to = now, 0

    @property
    def remaining(self) -> int:
        return sum(crew.outdated for crew in self.crews.values())

    def unproven(self) -> list[Worker]:
        return unproven(crew for crew in self.crews.values() if crew not in self._vouched)

    def is_trying(self, worker: Worker) -> bool:
        crew = self.crews.get(worker.crew.staff)
        return crew is not None and not crew.is_outdated(worker)

    def record_good_exit(self, crew: Crew) -> None:
        self._vouched.add(crew)

    def record_progress(self, *, short_of_slots: bool, now: float) -> None:
        remaining = self.remaining
        if remaining != self._advanced_to or not remaining or short_of_slots:
            self._advanced_at, self._advanced_to = now, remaining

    def is_overdue(self, now: float) -> bool:
        return now - min([self._advanced_at, *(w.started_at for w in self.unproven())]) > READY_SECONDS

    def is_done(self) -> bool:
        for crew in self.crews.values():
            pool, running = self.plan.pools[crew.settings.name].size, len(crew.staff.running)
            # A new pool has no size until it has been sized once.
            sized = pool.sized_at >= self._began_at or pool.paused
            # A slot that an old worker holds for a long job is filled later, once the new code is proven.
            filled = running >= crew.size.allowed or (running and crew.staff.short_of_slots)
            if crew.outdated or not sized or not (filled or crew in self._vouched):
                return False
        return not self.unproven()
