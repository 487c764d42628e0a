"""The regular look at workers: their reports, their health, and the deadlines of those that are leaving."""

from queen.supervisor.policy import sickness
from queen.supervisor.policy.actions import about_lane, about_worker
from queen.supervisor.policy.explain import count
from queen.supervisor.policy.lane import Lane, ReadReport
from queen.supervisor.policy.roster import Roster
from queen.supervisor.policy.worker import MAX_DRAIN_SECONDS, DrainCause, Worker

# Draining workers' reports matter only as a deadline nears, so they are read at leisure.
DRAINING_REPORT_SECONDS = 1


def look_after(lane: Lane, roster: Roster, grace: int, read_report: ReadReport, now: float) -> None:
    lane.observe(read_report, now)
    circuit, workers = lane.circuit, lane.running.values()
    if circuit.failures and any(circuit.vouched_for_by(worker, lane.pool, now) for worker in workers):
        roster.close_circuit(lane)
    if lane.reporting or lane.outdated:
        for worker in [worker for worker in workers if now - worker.since > 1]:
            if reason := sickness.frozen_reason(worker, grace):
                roster.kill(worker, reason, now)
    if lane.pool.max_time and (lane.graceful or (lane.depth and not lane.depth.may_be_leased)):
        for worker in list(workers):
            if reason := sickness.aged_reason(worker, now):
                recycle(worker, roster, "age", reason, now)
    _note_stall(lane, roster, now)


def look_after_draining(roster: Roster, grace: int, read_report: ReadReport, now: float) -> None:
    for worker in roster.draining.values():
        if now - max(worker.observed_at, worker.drained_at) >= DRAINING_REPORT_SECONDS:
            worker.lane.hear(worker, read_report(worker), now)
        longest = worker.lane.pool.max_drain_seconds
        if worker.killed_at is not None or now >= worker.kill_deadline(grace, longest):
            waited = now - worker.drained_at
            extended = now < worker.cutoff and waited >= (longest or MAX_DRAIN_SECONDS) > grace
            setting = "max_drain_seconds" if extended else "shutdown_grace"
            roster.kill(worker, f"still running {waited:.0f} s after SIGTERM ({setting})", now)
        elif reason := sickness.frozen_reason(worker, grace):
            roster.kill(worker, reason, now)


def recycle(worker: Worker, roster: Roster, cause: DrainCause, reason: str, now: float) -> None:
    message = f"recycling worker: {reason}"
    roster.actions.append(
        about_worker(worker, "info" if cause == "age" else "warn", "recycle", message, cause=cause)
    )
    roster.drain(worker, cause, now)
    worker.lane.clean_vacancies += 1
    if cause != "age":
        worker.lane.last_incident = f"worker {worker.pid} was recycled: {reason}"


def _note_stall(lane: Lane, roster: Roster, now: float) -> None:
    was_stalled, lane.stalled = bool(lane.stalled), sickness.stalled_workers(lane, now)
    if lane.stalled and not was_stalled:
        message = (
            f"not consuming: {count(len(lane.stalled), 'worker')} took no job for a minute "
            "while jobs were free; check that they reach the broker with this queue and consumer_group"
        )
        pids = [worker.pid for worker in lane.stalled]
        roster.actions.append(about_lane(lane, "warn", "not_consuming", message, pids=pids))
    elif was_stalled and not lane.stalled and lane.depth:
        roster.actions.append(about_lane(lane, "info", "consuming", "no free job is left waiting any more"))
