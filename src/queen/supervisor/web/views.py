"""What the dashboard shows, decided here so that the page only has to draw it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from queen.supervisor.policy.words import count
from queen.supervisor.state.documents import Document
from queen.supervisor.state.issues import describe
from queen.supervisor.state.verdicts import CAPACITY_ONLY
from queen.supervisor.web.history import ALL, History
from queen.supervisor.web.snapshot import LaneKey, Snapshot, depths_of, key_of

MOST_REASONS = 4
MOST_WORKERS = 200
MOST_EVENTS = 50
LONGEST_MESSAGE = 600
TREND_POINTS = 40
# Every pool is below its desired size while it grows, so that alone is no fault.
GROWING = "pool_below_desired_capacity"
CAPS = ("pool_max", "queue_max", "partitions", "memory")

MASTER_KEYS = ("hostname", "pid", "instance_id", "engine_version", "state", "uptime_seconds")
LANE_KEYS = (
    *("supervisor", "queue", "depth", "running", "busy", "draining", "desired", "reporting"),
    *("estimated_wait_seconds", "pool_paused"),
)

# The words of each issue by its code, for each queue that has any.
Issues = dict[LaneKey, dict[str, str]]


def overview(snapshot: Snapshot, history: History) -> Document:
    status, issues = snapshot.status, _issues(snapshot)
    lanes, depths = status["pool_status"], depths_of(status)
    waits = [wait for lane in lanes if (wait := lane.get("estimated_wait_seconds")) is not None]
    return {
        "master": {key: status[key] for key in MASTER_KEYS},
        "verdict": _verdict(snapshot, issues),
        "totals": {
            **{key: sum(lane.get(key, 0) for lane in lanes) for key in ("running", "busy", "desired")},
            "draining": status["draining"],
            "depth": sum(depths.values()) if depths else None,
            "without_depth": sum(lane["depth"] is None for lane in lanes),
            "rate": history.rates.get(ALL),
            "without_rate": sum(key_of(lane) not in history.rates for lane in lanes),
            "longest_wait": max(waits, default=None),
        },
        "queues": [_row(lane, status, issues.get(key_of(lane), {}), history) for lane in lanes],
        "endpoints": status["endpoints"],
    }


def detail(status: Document, key: LaneKey, events: Iterable[Document]) -> Document | None:
    """One queue, or ALL of them. None if there is no such queue. `events` are newest first."""
    lanes = [lane for lane in status["pool_status"] if key in (ALL, key_of(lane))]
    if not lanes:
        return None
    workers = (
        {**worker, "supervisor": lane["supervisor"], "queue": lane["queue"]}
        for lane in lanes
        for worker in lane["workers"]
    )
    pool, queue = key
    relevant = (e for e in events if key == ALL or (e.get("pool", pool), e.get("queue", queue)) == key)
    facts = ("scaling", "strategy", "runtime_seconds", "starts", "exits", "last_incident")
    return {
        "facts": None if key == ALL else {name: lanes[0].get(name) for name in facts},
        "workers": list(islice(workers, MOST_WORKERS)),
        "worker_count": sum(len(lane["workers"]) for lane in lanes),
        "events": [{**e, "message": _shortened(e["message"])} for e in islice(relevant, MOST_EVENTS)],
    }


def _issues(snapshot: Snapshot) -> Issues:
    """Empty unless the master is running: otherwise its state is the cause of every issue."""
    found: Issues = defaultdict(dict)
    if snapshot.assessed["state"] == "running":
        lanes = {key_of(lane): lane for lane in snapshot.assessed["pool_status"]}
        for issue in snapshot.assessed["processing_health_issues"]:
            if "queue" in issue and not (lane := lanes[key_of(issue)])["pool_paused"]:
                # Given every queue, `describe` would search them all for each issue.
                found[key_of(issue)][issue["code"]] = describe(issue, {"pool_status": [lane]})
    return found


def _verdict(snapshot: Snapshot, issues: Issues) -> Document:
    status, assessed = snapshot.status, snapshot.assessed
    faults = [(code, words) for each in issues.values() for code, words in each.items() if code != GROWING]
    grave = [words for code, words in faults if code not in CAPACITY_ONLY]
    lesser = [words for code, words in faults if code in CAPACITY_ONLY]
    paused = [f"pool {lane['supervisor']} is paused" for lane in status["pool_status"] if lane["pool_paused"]]
    if status["state"] in ("terminating", "stopped"):
        return _banner("warn", "Shutting down", [f"{count(status['draining'], 'worker')} left to drain"])
    if not assessed["live"]:
        return _banner("bad", "Not live", [assessed["liveness_issue"], "status.json is not being kept fresh"])
    if status["paused"]:
        return _banner("warn", "Paused", ["No worker starts until you continue"])
    if grave:
        return _banner("bad", "Not ready", grave + lesser + paused)
    if lesser:
        return _banner("warn", "Degraded", lesser + paused)
    if paused:
        return _banner("warn", "Partly paused", paused)
    if roll := status["roll"]:
        done = roll["workers"] - roll["remaining"]
        return _banner("busy", "Replacing workers", [f"{done} of {roll['workers']} replaced"])
    if issues:
        return _banner("busy", "Scaling up", [f"Starting workers for {count(len(issues), 'queue')}"])
    capped = sum(lane["scaling"]["bound"] in CAPS for lane in status["pool_status"] if "scaling" in lane)
    caveat = f"; a limit caps {capped} of them" if capped else ""
    return _banner("good", "Healthy", [f"All queues have their desired workers{caveat}"])


def _banner(level: str, title: str, reasons: list[str]) -> Document:
    reasons = list(dict.fromkeys(reasons))
    more = [f"and {len(reasons) - MOST_REASONS} more"] if len(reasons) > MOST_REASONS else []
    return {"level": level, "title": title, "reasons": [*map(_shortened, reasons[:MOST_REASONS]), *more]}


def _row(lane: Document, status: Document, issues: dict[str, str], history: History) -> Document:
    prefix = f"{lane['supervisor']}/{lane['queue']}: "
    faults = [words.removeprefix(prefix) for code, words in issues.items() if code != GROWING]
    if faults:
        level, note = "warn" if set(issues) <= set(CAPACITY_ONLY) else "bad", "; ".join(faults)
    elif lane["removed"]:
        level, note = "off", "removed by a reload; its workers are draining"
    elif lane["pool_paused"] or status["state"] != "running":
        level, note = "off", "paused" if lane["pool_paused"] else status["state"]
    else:
        level, note = "busy" if issues else "good", lane["scaling"]["limit"] or lane["scaling"]["demand"]
    return {
        **{key: lane.get(key) for key in LANE_KEYS},
        "level": level,
        "note": _shortened(note),
        "rate": history.rates.get(key_of(lane)),
        "trend": history.recent_depths(key_of(lane), TREND_POINTS),
    }


def _shortened(words: str) -> str:
    return words if len(words) <= LONGEST_MESSAGE else words[: LONGEST_MESSAGE - 1] + "…"
