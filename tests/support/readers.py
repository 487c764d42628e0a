"""The checks that upstream's PHP command and dashboard make of a status, written from their side."""

import json
import re

LANE_COUNTS = ("running", "desired", "draining", "restart_failures")
POOL_KEYS = {
    *("name", "connection", "consumer_group", "queues", "balance", "strategy", "processes", "min_processes"),
    *(
        "max_processes",
        "timeout",
        "retry_after",
        "lease_renewal",
        "process_cost_per_worker",
        "tries",
        "memory",
    ),
}


def check_status(status):
    encoded = json.dumps(status, allow_nan=False)
    assert "://" not in encoded
    assert status["schema"] == "queen.supervisor.status/v1"
    assert re.fullmatch("[0-9a-f]{16,128}", status["instance_id"])
    assert status["paused"] is (status["state"] == "paused")
    assert status["stopping"] is (status["state"] == "terminating")
    assert all(type(status[key]) is int for key in ("pid", "updated_at_epoch", "uptime_seconds", "draining"))
    _check_configuration(status["configuration"])
    lanes, limit = status["pool_status"], status["configuration"]["process_limit"]
    for lane in lanes:
        _check_lane(lane, status["state"], limit)
        legacy = status["pools"][lane["supervisor"]][lane["queue"]]
        assert (legacy["processes"], legacy["pids"]) == (lane["running"], lane["pids"])
    for flag in ("ready", "capacity_satisfied"):
        assert status[flag] is all(lane[flag] for lane in lanes)

    running, draining, helpers = (
        sum(lane[key] for lane in lanes) for key in ("running", "draining", "renewal_helpers_reserved")
    )
    used = running + draining + helpers
    assert used <= limit and status["draining"] == draining
    assert status["process_budget"] == {
        "limit": limit,
        "active_worker_processes": running,
        "draining_worker_processes": draining,
        "renewal_helpers_reserved": helpers,
        "used": used,
        "available": limit - used,
    }


def _check_configuration(settings):
    assert 1 <= settings["heartbeat_timeout"] <= 86400 and 30 <= settings["control_ttl"] <= 86400
    names = [pool["name"] for pool in settings["supervisors"]]
    assert names == sorted(set(names))
    for pool in settings["supervisors"]:
        assert pool.keys() >= POOL_KEYS
        assert pool["strategy"] in ("size", "time") and pool["memory"] >= 1
        assert pool["min_processes"] <= pool["max_processes"]


def _check_lane(lane, state, limit):
    assert all(type(lane[key]) is int and 0 <= lane[key] <= limit for key in LANE_COUNTS), lane
    assert (len(lane["pids"]), len(lane["draining_pids"])) == (lane["running"], lane["draining"])
    workers, cost = lane["running"] + lane["draining"], lane["process_cost_per_worker"]
    assert (lane["reserved_processes"], lane["renewal_helpers_reserved"]) == (
        workers * cost,
        workers * (cost - 1),
    )
    assert lane["healthy"] is (lane["restart_state"] == "closed" and lane["restart_failures"] == 0)
    assert (lane["restart_in_seconds"] is not None) is (lane["restart_state"] in ("backoff", "open"))
    assert lane["depth_available"] is (type(lane["depth"]) is int)
    staffed = lane["desired"] == 0 or lane["running"] > 0
    assert lane["ready"] is (state == "running" and lane["depth_available"] and staffed)
    assert lane["capacity_satisfied"] is (lane["running"] >= lane["desired"])
    assert state in ("running", "paused") or lane["desired"] == 0
    assert state != "paused" or lane["depth"] is None
