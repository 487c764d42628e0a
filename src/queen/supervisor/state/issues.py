"""The issue codes of the verdicts, in an operator's words."""

from queen.supervisor.state.documents import Document
from queen.supervisor.state.verdicts import troubles_of


def describe(issue: Document, assessed: Document) -> str:
    code = issue["code"]
    if code == "supervisor_not_live" or (
        code == "supervisor_not_running" and assessed.get("state") == "stale"
    ):
        return str(assessed["liveness_issue"])
    if code == "supervisor_not_running" and assessed.get("state") == "paused":
        return "the master is paused, and starts no worker until queen-ctl continue"
    if code == "supervisor_not_running":
        return f"the master is {assessed.get('state')}, not running"
    if "queue" not in issue:
        return "the status has no valid list of queues"
    lane = next(
        lane
        for lane in assessed["pool_status"]
        if isinstance(lane, dict) and all(lane.get(key) == issue[key] for key in ("supervisor", "queue"))
    )
    return f"{issue['supervisor']}/{issue['queue']}: {about_lane(code, lane)}"


def about_lane(code: str, lane: Document) -> str:
    match code:
        case "pool_zero_capacity" | "pool_below_desired_capacity":
            return f"{lane.get('running')} of {lane.get('desired')} desired workers are running"
        case "queue_depth_unavailable":
            return f"depth is unknown ({lane.get('depth_error') or 'not read'})"
        case "worker_restart_circuit_unhealthy":
            failures, state = lane.get("restart_failures"), lane.get("restart_state")
            last = f": {lane['last_incident']}" if lane.get("last_incident") else ""
            return f"workers are crashing ({failures} in a row, restart circuit {state}){last}"
        case "pool_not_consuming" | "pool_worker_not_consuming" if lane["not_consuming"]:
            worst = lane["not_consuming"][0]
            who = "no worker has" if code == "pool_not_consuming" else f"worker {worst['pid']} has not"
            return f"{who} taken a job for {worst['seconds']} s ({worst['error']})"
    return troubles_of(lane).get(code, "its entry in the status is malformed")
