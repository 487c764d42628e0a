"""What follows from a worker's end: for its jobs, for its place, and for a deploy that is on trial."""

from queen.supervisor.policy.deploys.deploys import Deploys
from queen.supervisor.policy.observations import Exit, Report
from queen.supervisor.policy.workers import exits
from queen.supervisor.policy.workers.crew import Worker
from queen.supervisor.policy.workers.roster import Roster


class Endings:
    def __init__(self, deploys: Deploys, roster: Roster) -> None:
        self._deploys, self._roster = deploys, roster

    def start_failed(self, worker: Worker, error: str, now: float) -> None:
        self._unasked(worker, None, f"could not be started ({error})", now)
        self._roster.release_helper(worker.id)

    def exited(self, worker: Worker, exit: Exit, last_report: Report | None, now: float) -> None:
        worker.crew.seen.record_report(worker.seen, last_report, now)
        if worker.drain_cause is None:
            why = worker.seen.details and worker.seen.details.fatal
            self._unasked(worker, exit, f"exited with {exit}" + (f" ({why})" if why else ""), now)
        else:
            self._roster.remove(worker, now)
            self._roster.record_drained(worker, exit)
            if exits.timed_out(exit) or (worker.seen.in_hand and exit.code):
                self._died_in_job(worker, f"its worker was stopped by {exit}", now)

    def _unasked(self, worker: Worker, exit: Exit | None, what: str, now: float) -> None:
        """A worker that we were not draining. With no `exit`, it never started."""
        crew, roll = self._deploys.layout.crew_of(worker), self._deploys.roll
        trying = roll if roll and roll.is_trying(worker) else None
        cause = exits.CRASH if exit is None else exits.classify(worker, exit, crew.settings.stable_after, now)
        self._roster.remove(worker, now)
        if cause.in_job:
            self._died_in_job(worker, f"its worker {what}", now)
        if trying and trying.is_refuted_by(worker, exit, cause):
            self._roster.count_exit(worker, cause.name)
            self._deploys.drop(f"a new worker of {crew.id.pool}/{crew.id.name} {what}", now)
            return
        self._roster.record_exit(crew, worker, what, cause, now)
        if trying:
            self._deploys.vouch(crew, now)

    def _died_in_job(self, worker: Worker, error: str, now: float) -> None:
        self._roster.record_orphan(worker, now)
        # One that says `stopping` has counted its own timeout.
        if worker.seen.in_hand:
            worker.crew.seen.record_death(worker.seen, error, now)
