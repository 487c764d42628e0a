"""The status as a person reads it. It may be another engine's, so no key is taken for granted."""

from queen.supervisor.cli.output import failing_job, plain, seconds_or_none, table
from queen.supervisor.cli.releases import release_remarks
from queen.supervisor.policy.words import duration
from queen.supervisor.state.documents import Document, is_int
from queen.supervisor.state.issues import describe
from queen.supervisor.state.notices import notices

MOST_ISSUES = 10
MOST_FAILURES = 3

NOTES = {
    "partitions": "capped by partitions",
    "memory": "capped by container memory",
    "pool_max": "pool is full",
    "queue_max": "at its own max",
    "hold": "shrinking soon",
    "lease": "held by a lease",
    "brake": "braked",
    "dead_lease": "waiting for a dead worker's lease",
    "lost_lease": "waiting for a lost lease",
    "first_queue": "served by the first queue's workers",
}
HELD = {"maintenance": "maintenance mode", "paused": "held by queue:pause"}


def render(status: Document, now: float) -> str:
    lanes = status.get("pool_status")
    lanes = [lane for lane in lanes if isinstance(lane, dict)] if isinstance(lanes, list) else []
    parts = [_master(status, now)]
    if lanes:
        heading: list[object] = ["POOL", "QUEUE", "DEPTH", "RUNNING", "BUSY", "DESIRED", "DRAINING"]
        heading += ["WAIT", "SUCCEEDED", "FAILED", "PUT BACK", "DEAD", "NOTE"]
        keys = ("supervisor", "queue", "depth", "running", "busy", "desired", "draining")
        parts.append(table([heading, *([*map(lane.get, keys), *_jobs(lane), _note(lane)] for lane in lanes)]))
    if remarks := _remarks(status, lanes):
        parts.append("\n".join(map(plain, remarks)))
    return "\n\n".join(parts)


def _master(status: Document, now: float) -> str:
    beat, uptime, budget = (
        status.get(key) for key in ("updated_at_epoch", "uptime_seconds", "process_budget")
    )
    verdicts = ["yes" if status[key] else "no" for key in ("live", "ready", "processing_healthy")]
    return table(
        [
            ["ENGINE", "STATE", "LIVE", "READY", "FULL CAPACITY", "PID", "SLOTS", "UP", "UPDATED"],
            [
                status.get("engine"),
                status.get("state"),
                *verdicts,
                status.get("pid"),
                f"{budget.get('used')}/{budget.get('limit')}" if isinstance(budget, dict) else None,
                duration(uptime) if is_int(uptime) else None,
                f"{duration(max(0, int(now) - beat))} ago" if is_int(beat) else None,
            ],
        ]
    )


def _jobs(lane: Document) -> list[object]:
    counts = map(lane.get, ("succeeded", "failed", "put_back", "dead"))
    return [seconds_or_none(lane.get("oldest_wait_seconds")), *counts]


def _note(lane: Document) -> str:
    scaling = lane.get("scaling")
    notes = [
        "paused" if lane.get("pool_paused") else "",
        HELD.get(str(lane.get("held")), ""),
        "removed" if lane.get("removed") else "",
        "" if lane.get("restart_state") in ("closed", None) else f"restarts: {lane['restart_state']}",
        NOTES.get(str(scaling.get("bound")), "") if isinstance(scaling, dict) else "",
        f"1 of {lane['replicas']} masters" if is_int(lane.get("replicas"), 2) else "",
    ]
    return ", ".join(filter(None, notes))


def _remarks(status: Document, lanes: list[Document]) -> list[str]:
    issues = status["processing_health_issues"]
    # When the master is gone or paused, the rest only follows from that.
    if not status["live"] or status.get("state") != "running":
        issues = issues[:1]
    remarks = list(dict.fromkeys(f"! {describe(issue, status)}" for issue in issues[:MOST_ISSUES]))
    if len(issues) > MOST_ISSUES:
        remarks.append(f"! and {len(issues) - MOST_ISSUES} more; --json lists them all")
    remarks += release_remarks(status, lanes)
    remarks += notices(status, lanes)
    scaled, roll = status.get("scaled"), status.get("roll")
    for name, bounds in scaled.items() if isinstance(scaled, dict) else ():
        given = bounds.items() if isinstance(bounds, dict) else ()
        remarks.append(
            f"{name} is scaled by hand: " + ", ".join(f"{key} {n}" for key, n in given if n is not None)
        )
    if isinstance(roll, dict):
        remarks.append(f"rolling: {roll.get('remaining')} of {roll.get('workers')} old workers are left")
    for lane in [lane for lane in lanes if isinstance(lane.get("failures"), list)]:
        for failure in [each for each in lane["failures"][:MOST_FAILURES] if isinstance(each, dict)]:
            remarks.append(
                f"{lane.get('supervisor')}/{lane.get('queue')}: failed lately: {failing_job(failure)}"
            )
    troubled = [lane for lane in lanes if lane.get("last_incident")][:MOST_ISSUES]
    return remarks + [
        f"{lane.get('supervisor')}/{lane.get('queue')}: last incident: {lane['last_incident']}"
        for lane in troubled
    ]
