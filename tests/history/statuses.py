"""Statuses with just the keys that the history reads."""

from queen.supervisor.state.verdicts import assess

SOUND = {
    **{
        "supervisor": "app",
        "running": 1,
        "desired": 1,
        "busy": 0,
        "draining": 0,
        "pids": [7],
        "concurrency": 1,
    },
    **{"depth": 0, "depth_available": True, "depth_error": None, "removed": False, "pool_paused": False},
    **{"restart_state": "closed", "restart_failures": 0, "healthy": True, "last_incident": None},
    **{"jobs": 0, "failed": 0, "dead": 0, "runtime_seconds": None, "measured_wait_seconds": None},
}
NO_DEPTH = {"depth": None, "depth_available": False, "depth_error": "connection refused"}
CRASHING = {"restart_state": "backoff", "restart_failures": 3, "healthy": False, "running": 0, "pids": []}
FAILING = {"troubles": [{"code": "jobs_failing", "text": "90% of recent jobs failed"}]}


def status(state="running", **queues):
    lanes = [{**SOUND, "queue": name, **changes} for name, changes in queues.items()]
    pools = [{"name": "app", "connection": "queen", "consumer_group": "app"}]
    return {"state": state, "pool_status": lanes, "configuration": {"supervisors": pools}}


def assessed(state="running", **queues):
    return assess(status(state, **queues), None, 0) | {"state": state}
