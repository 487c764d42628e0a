"""What the dashboard shows, decided here so that the page only has to draw it."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from queen.supervisor.history.values import ALL, Lane, key_of, lanes_of
from queen.supervisor.policy.words import count, duration
from queen.supervisor.state.depths import depths_of, total_depth
from queen.supervisor.state.documents import Document
from queen.supervisor.web.faults import NO_DEPTH, Fault, Kind, find_faults
from queen.supervisor.web.figures import busy_of, longest_wait
from queen.supervisor.web.recent import Recent
from queen.supervisor.web.snapshot import Snapshot
from queen.supervisor.web.verdict import HOLDS, shortened, verdict

MOST_WORKERS = 200
MOST_EVENTS = 50
TREND_POINTS = 40

MASTER_KEYS = ("hostname", "pid", "instance_id", "engine_version", "state", "uptime_seconds")
LANE_KEYS = (
    *("supervisor", "queue", "depth", "running", "draining", "desired", "pool_paused"),
    *("oldest_wait_seconds", "dead_letters"),
)
FACT_KEYS = (
    *("scaling", "strategy", "runtime_seconds", "starts", "exits", "last_incident", "release"),
    *("succeeded", "failed", "put_back", "dead", "brake", "bottleneck", "concurrency", "jobs_in_hand"),
    "estimated_wait_seconds",
)


def overview(snapshot: Snapshot, recent: Recent) -> Document:
    status, faults = snapshot.status, find_faults(snapshot.assessed)
    lanes = lanes_of(status)
    rows = {key: _row(lane, status["state"], faults.get(key, []), recent) for key, lane in lanes.items()}
    return {
        "master": {key: status[key] for key in MASTER_KEYS} | {"releases": [*status.get("releases", ())]},
        "previous_release": status.get("previous_release"),
        "verdict": verdict(snapshot, faults),
        "totals": _totals(status, list(rows.values())),
        "queues": [rows[key] for key in dict.fromkeys([*faults, *rows]) if key in rows],
        "endpoints": [_endpoint(each, status["state"]) for each in status["endpoints"]],
    }


def detail(status: Document, key: Lane, events: Iterable[Document]) -> Document:
    """One queue, or ALL of them. `events` are newest first."""
    lanes = [lane for lane in status["pool_status"] if key in (ALL, key_of(lane))]
    pool, queue = key
    relevant = (e for e in events if key == ALL or (e.get("pool", pool), e.get("queue", queue)) == key)
    return {
        "facts": None if key == ALL else {name: lanes[0].get(name) for name in FACT_KEYS},
        "workers": list(islice(_workers(lanes), MOST_WORKERS)),
        "worker_count": sum(len(lane["workers"]) for lane in lanes),
        "events": list(islice(_without_repeats(relevant), MOST_EVENTS)),
    }


def _workers(lanes: list[Document]) -> Iterable[Document]:
    for lane in lanes:
        for entry in lane["workers"]:
            yield {**entry, "supervisor": lane["supervisor"], "queue": lane["queue"]}


def _without_repeats(events: Iterable[Document]) -> Iterator[Document]:
    """One cause, such as the broker's absence, makes the same event in every queue."""
    for message, (first, *rest) in groupby(events, lambda event: event["message"]):
        queues = {(event.get("pool"), event.get("queue")) for event in (first, *rest)}
        yield {**first, "message": shortened(message), "queues": len(queues), "times": 1 + len(rest)}


def _endpoint(endpoint: Document, state: str) -> Document:
    if state != "running":
        level, words = "off", f"not being asked, since the master is {state}"
    elif endpoint["healthy"] is None:
        level, words = "off", "not asked yet"
    else:
        level, words = "good" if endpoint["healthy"] else "bad", endpoint["error"] or "answered"
    return {
        "name": f"{endpoint['connection']} #{endpoint['number']}",
        "level": level,
        "words": words,
        "latency_seconds": endpoint["latency_seconds"] if level == "good" else None,
    }


def _totals(status: Document, rows: list[Document]) -> Document:
    reported = [row for row in rows if row["succeeded"] is not None]
    busy = [row["busy"] for row in rows]
    letters = depths_of(status, "dead_letters").values()
    known = [each for each in letters if each is not None]
    wait, wait_of = longest_wait(status)
    return {
        **{key: sum(row[key] for row in rows) for key in ("running", "desired", "draining")},
        "busy": None if None in busy else sum(busy),
        "depth": total_depth(status),
        "without_depth": sum(row["depth"] is None for row in rows),
        **{key: sum(row[key] for row in reported) if reported else None for key in ("succeeded", "failed")},
        "without_outcomes": sum(row["succeeded"] is None for row in rows if row["running"]),
        "dead_letters": sum(known) if any(known) or len(known) == len(letters) else None,
        "wait": wait,
        "wait_of": wait_of,
    }


def _row(lane: Document, state: str, faults: list[Fault], recent: Recent) -> Document:
    level, note = _condition(lane, state, faults)
    rates, last = recent.rates.get(key_of(lane), {}), recent.last_depths.get(key_of(lane))
    if lane["depth"] is None and last is not None and lane["depth_age_seconds"] is not None:
        reading = f"{count(last, 'job')} pending when last read, {duration(lane['depth_age_seconds'])} ago"
        note = f"{note}; {reading}" if note else reading
    return {
        **{key: lane.get(key) for key in LANE_KEYS},
        **{key: rates.get(key) for key in ("succeeded", "failed")},
        "busy": busy_of(lane),
        "braked": bool(lane.get("brake")),
        "level": level,
        "note": shortened(note),
        "trend": recent.depths(key_of(lane), TREND_POINTS),
    }


def _condition(lane: Document, state: str, faults: list[Fault]) -> tuple[str, str]:
    if lane["removed"]:
        return "off", "removed by a reload; its workers are draining"
    why = lane["scaling"]["limit"] or lane["scaling"]["demand"]
    if faults:
        # A long wait is explained by whatever limits the queue. The other faults explain themselves.
        advice = [why] if faults[0].kind is Kind.SLOW and why else []
        # The broker's faults are not a queue's own, so the verdict alone gives them.
        own = [fault.words for fault in faults if fault.code != NO_DEPTH]
        return faults[0].kind.value[0], "; ".join(own + advice)
    if lane["pool_paused"] or state != "running":
        return "off", "paused" if lane["pool_paused"] else state
    if lane.get("held"):
        return "off", HOLDS[lane["held"]]
    return "busy" if lane["running"] < lane["desired"] else "good", why
