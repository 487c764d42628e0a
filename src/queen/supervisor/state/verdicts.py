"""Live, ready and at full capacity: the verdicts on a status document, of ours or of upstream's engines."""

from queen.supervisor.state.documents import Document, is_int

SCHEMA = "queen.supervisor.status/v1"
CLOCK_SKEW_SECONDS = 5
NOT_CONSUMING_SECONDS = 60

# Our master's own codes. A new master would not mend these, so they leave it ready.
JOB_TROUBLES = (
    *("jobs_failing", "jobs_put_back", "jobs_hanging", "jobs_slowed", "release_blamed", "long_wait"),
    *("dead_worker_lease", "lost_lease", "job_outlives_lease"),
)
TROUBLES = (*JOB_TROUBLES, "pool_held_back", "master_fault")
CAPACITY_ONLY = (
    "pool_below_desired_capacity",
    "worker_restart_circuit_unhealthy",
    "pool_worker_not_consuming",
    *JOB_TROUBLES,
)


def timings(status: Document) -> tuple[int, int] | None:
    """`heartbeat_timeout` and `control_ttl`, if they are valid."""
    settings = status.get("configuration", {"heartbeat_timeout": 60, "control_ttl": 3600})
    if not isinstance(settings, dict):
        return None
    heartbeat, ttl = settings.get("heartbeat_timeout"), settings.get("control_ttl")
    return (heartbeat, ttl) if is_int(heartbeat, 1, 86400) and is_int(ttl, 30, 86400) else None


def why_not_live(status: Document, owner: Document | None, now: float) -> str | None:
    """`owner` is the record of whoever holds the lock."""
    instance, state, beat = status.get("instance_id"), status.get("state"), status.get("updated_at_epoch")
    limits = timings(status)
    if status.get("schema") != SCHEMA or not (
        isinstance(instance, str) and instance and is_int(status.get("pid"), 1)
    ):
        return "the status does not identify a master"
    if limits is None or not is_int(beat):
        return "the status has no valid heartbeat"
    if state in ("terminating", "stopped"):
        return "the master is terminating" if state == "terminating" and owner else "the master has stopped"
    if state not in ("running", "paused") or status.get("paused") is not (state == "paused"):
        return "the status gives no consistent state"
    if status.get("stopping") is not False:
        return "the master is stopping"
    if owner is None:
        return "the master is gone: nothing holds its lock"
    if owner.get("instance_id") != instance or owner.get("pid") != status["pid"]:
        return "the lock belongs to another master, which has not yet written a status"
    if beat < int(now) - limits[0]:
        return f"the last heartbeat was {int(now) - beat} s ago, past heartbeat_timeout ({limits[0]} s)"
    if beat > int(now) + CLOCK_SKEW_SECONDS:
        return f"the last heartbeat is {beat - int(now)} s in the future; check the clock"
    return None


def assess(
    status: Document, owner: Document | None, now: float, pop_failures: dict[int, Document] | None = None
) -> Document:
    """The status with the verdicts added: what `queen-ctl status --json` prints."""
    fault = why_not_live(status, owner, now)
    issues: list[Document] = [{"code": "supervisor_not_live"}] if fault else []
    result = {**status, "live": fault is None, "liveness_issue": fault}
    if fault and status.get("state") in ("running", "paused"):
        result["state"] = "stale"
    if result.get("state") != "running":
        issues.append({"code": "supervisor_not_running"})

    lanes = status.get("pool_status")
    if not (isinstance(lanes, list) and lanes):
        issues.append({"code": "pool_health_unavailable"})
    else:
        result["pool_status"] = lanes = [_with_consumption(lane, pop_failures or {}, now) for lane in lanes]
        for lane in lanes:
            if isinstance(lane, dict):
                where = {"supervisor": lane.get("supervisor"), "queue": lane.get("queue")}
                issues += [{"code": code, **where} for code in _lane_issues(lane)]
            else:
                issues.append({"code": "pool_health_malformed"})

    readiness = [issue for issue in issues if issue["code"] not in CAPACITY_ONLY]
    return {
        **result,
        "ready": not readiness,
        "readiness_issues": readiness,
        "processing_healthy": not issues,
        "processing_health_issues": issues,
    }


def troubles_of(lane: Document) -> dict[str, str]:
    """What our master knows to be wrong with a queue's jobs, in words, by issue code."""
    listed = lane.get("troubles")
    found = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    texts: dict[str, list[str]] = {}
    for each in found:
        if each.get("code") in TROUBLES:
            texts.setdefault(each["code"], []).append(str(each.get("text")))
    return {code: ". Also, ".join(dict.fromkeys(each)) for code, each in texts.items()}


def pids_of(lane: object) -> list[int]:
    pids = lane.get("pids") if isinstance(lane, dict) else None
    return [pid for pid in pids if is_int(pid, 1)] if isinstance(pids, list) else []


def _with_consumption(lane: object, pop_failures: dict[int, Document], now: float) -> object:
    """Workers say that their pops fail; our master also notices those that are silent about it."""
    if not isinstance(lane, dict):
        return lane
    stalled = lane.get("stalled")
    found = {
        each["pid"]: {"pid": each["pid"], "seconds": each["seconds"], "failures": 0, "error": "takes no jobs"}
        for each in (stalled if isinstance(stalled, list) else [])
        if isinstance(each, dict) and is_int(each.get("pid")) and is_int(each.get("seconds"))
    }
    for pid in pids_of(lane) if pop_failures else []:
        record = pop_failures.get(pid, {})
        if (
            record.get("pid") == pid
            and is_int(record.get("failing_since"))
            and is_int(record.get("failures"))
        ):
            seconds = max(0, int(now) - record["failing_since"])
            found[pid] = {
                "pid": pid,
                "seconds": seconds,
                "failures": record["failures"],
                "error": record.get("error"),
            }
    longest_first = sorted(found.values(), key=lambda each: -each["seconds"])
    longest = longest_first[0]["seconds"] if longest_first else None
    return {**lane, "not_consuming": longest_first, "not_consuming_seconds": longest}


def _lane_issues(lane: Document) -> list[str]:
    desired, running, failures = lane.get("desired"), lane.get("running"), lane.get("restart_failures")
    counted = is_int(desired) and is_int(running)
    stuck = {each["pid"] for each in lane["not_consuming"] if each["seconds"] >= NOT_CONSUMING_SECONDS}
    closed = lane.get("restart_state") == "closed" and is_int(failures, 0, 0) and lane.get("healthy") is True
    # The brake spaces the starts of workers that their jobs kill, and a new master would not mend that.
    between_probes = closed and bool(lane.get("brake"))
    checks = {
        "pool_capacity_malformed": not counted,
        "pool_zero_capacity": counted and lane["desired"] > 0 and running == 0 and not between_probes,
        "queue_depth_unavailable": lane.get("depth_available") is not True or not is_int(lane.get("depth")),
        "pool_not_consuming": bool(stuck) and stuck.issuperset(pids_of(lane)),
        "pool_below_desired_capacity": counted and lane["running"] < lane["desired"],
        "worker_restart_circuit_unhealthy": not closed,
        "pool_worker_not_consuming": bool(stuck),
    }
    return [code for code, failed in checks.items() if failed] + list(troubles_of(lane))
