"""A plan on trial: the layout that a reload or restart would bring, and how far its workers have come.

First each crew runs one canary beside its old workers. Only when every canary has passed is any old worker
replaced, so that all pools move or none does.
"""

from queen.supervisor.policy.deploys import canary
from queen.supervisor.policy.deploys.comparison import Comparison
from queen.supervisor.policy.deploys.layout import Layout
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.workers import exits
from queen.supervisor.policy.workers.crew import Staff, Worker

# A roll has failed when a new worker is not ready after this long, or no old one could be let go.
READY_SECONDS = 120


def _speaks_against_new_code(worker: Worker, exit: Exit | None, cause: exits.Cause) -> bool:
    if cause.in_job and worker.seen.details:
        # It counts as that job's failure: the old workers may die of such jobs too.
        return False
    if exit is None or cause in (exits.CRASH, exits.WORN, exits.JOB, exits.JOB_AGAIN):
        return True
    # With `max_jobs`, a healthy worker that reports nothing may well be gone before it is proven.
    excused = worker.seen.report is None and worker.crew.settings.max_jobs
    # In maintenance mode, which we cannot always see, Laravel ends any `max_time` after one sleep.
    if cause is exits.PLANNED and worker.crew.version.launch.laravel and worker.crew.settings.max_time:
        return False
    return not (worker.seen.proven or exit.marker or exit.left_telemetry or excused)


class Roll:
    def __init__(self, before: Layout, plan: Layout, force: bool, known_good: bool, now: float) -> None:
        self.plan, self.force, self._began_at = plan, force, now
        # Its code has run well before, as in a rollback. It must boot, but is not judged by its jobs.
        self.known_good = known_good
        old = before.crews
        # Those that are new, or whose workers are to be replaced.
        self.crews = {
            staff: crew
            for staff, crew in plan.crews.items()
            if staff not in old or old[staff].version is not crew.version
        }
        # Their workers serve on until the plan is committed.
        self.dropped = [crew for staff, crew in old.items() if staff not in plan.crews]
        self.total = self.remaining
        # Until every canary has passed.
        self.on_trial = True
        served_by = {queue.name: crew for queue, (crew, _) in before.queues.items()}
        self.comparisons = {
            staff: Comparison(crew, old.get(staff) or served_by.get(crew.id.name), now)
            for staff, crew in self.crews.items()
        }
        self._booted_at: dict[Staff, float] = {}
        self._passed: set[Staff] = set()
        # Crews where a new worker has come and gone in good order, which is proof too.
        self._vouched: set[Staff] = set()
        # When an old worker last left, or was being waited for.
        self._advanced_at, self._advanced_to = now, 0

    @property
    def remaining(self) -> int:
        return sum(crew.outdated for crew in self.crews.values())

    def unproven(self) -> list[Worker]:
        crews = (crew for staff, crew in self.crews.items() if staff not in self._vouched)
        return [worker for crew in crews for worker in crew.split()[1] if not worker.seen.proven]

    def is_refuted_by(self, worker: Worker, exit: Exit | None, cause: exits.Cause) -> bool:
        return not (self.known_good and cause.in_job) and _speaks_against_new_code(worker, exit, cause)

    def is_trying(self, worker: Worker) -> bool:
        crew = self.crews.get(worker.crew.staff)
        return crew is not None and not crew.is_outdated(worker)

    def new_workers(self, crew: SizedCrew) -> int | None:
        """How many of the new version a crew runs during the trial. None after it, and for other crews."""
        if not self.on_trial or crew.staff not in self.crews:
            return None
        if crew.staff in self._passed:
            return max(crew.size.allowed - crew.outdated, int(crew.size.allowed > 0))
        return int(self._needs_a_canary(crew))

    def superseded(self) -> list[Worker]:
        """Old workers that fail jobs which the new ones can do, and so should take no more."""
        crews = (self.crews[staff] for staff in self._passed if self.comparisons[staff].cured())
        return [worker for crew in crews if crew.outdated for worker in crew.split()[0]]

    def record_good_exit(self, staff: Staff) -> None:
        self._vouched.add(staff)

    def record_progress(self, *, short_of_slots: bool, now: float) -> str | None:
        """Returns why the plan must be dropped, if it must."""
        for staff, crew in self.crews.items():
            if crew.version.program.booted or staff in self._vouched:
                comparison, seconds = self.comparisons[staff], now - self._booted_at.setdefault(staff, now)
                comparison.update()
                if not self.known_good and (words := canary.objection(crew, comparison, seconds, self.force)):
                    return f"the new code of {crew.id.pool}/{crew.id.name} {words}"
                if self.known_good or canary.has_passed(crew, comparison, seconds, now):
                    self._passed.add(staff)
        self.on_trial = self.on_trial and not all(
            self._is_sized(crew) and (staff in self._passed or not self._needs_a_canary(crew))
            for staff, crew in self.crews.items()
        )
        remaining = self.remaining
        if remaining != self._advanced_to or not remaining or short_of_slots:
            self._advanced_at, self._advanced_to = now, remaining
        waited = now - min([self._advanced_at, *(worker.started_at for worker in self.unproven())])
        return f"a new worker was not ready after {READY_SECONDS} s" if waited > READY_SECONDS else None

    def is_done(self) -> bool:
        for staff, crew in self.crews.items():
            # A slot that an old worker holds for a long job is filled later, once the new code is proven.
            filled = len(staff.running) >= crew.size.allowed or (staff.running and staff.short_of_slots)
            if crew.outdated or not (filled or staff in self._vouched):
                return False
        return not (self.on_trial or self.unproven())

    def proof(self) -> str:
        """For each pool, the most that one of its crews has shown."""
        if self.known_good:
            return ""
        shown: dict[str, str] = {}
        for crew in sorted(self.crews.values(), key=lambda each: each.version.program.counts.succeeded):
            if crew.staff in self._passed:
                shown[crew.id.pool] = canary.proof(crew, self.comparisons[crew.staff])
            else:
                shown.setdefault(crew.id.pool, "nothing was proven, since it may run no worker")
        if len(set(shown.values())) == 1:
            return next(iter(shown.values()))
        return "; ".join(f"{pool}: {words}" for pool, words in sorted(shown.items()))

    def _is_sized(self, crew: SizedCrew) -> bool:
        pool = self.plan.pools[crew.id.pool].size
        return pool.sized_at >= self._began_at or pool.paused

    def _needs_a_canary(self, crew: SizedCrew) -> bool:
        """Any that should have workers does. A pool that should have none boots one all the same."""
        pool = self.plan.pools[crew.id.pool]
        if pool.size.paused or pool.settings.held_back:
            return False
        if crew.size.allowed or crew.staff.versions[crew.version]:
            return True
        renewed = [each for each in pool.crews if each.staff in self.crews]
        idle = not any(each.size.allowed or each.staff in self._booted_at for each in renewed)
        return self._is_sized(crew) and idle and crew is renewed[0]
