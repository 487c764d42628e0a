"""The status as Prometheus metrics. Those that Laravel's /queen/metrics has keep its names and labels."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from queen.supervisor.policy.workers.circuit import CircuitState
from queen.supervisor.state.documents import Document
from queen.supervisor.state.verdicts import NOT_CONSUMING_SECONDS
from queen.supervisor.web.snapshot import LaneKey, Snapshot, depths_of, key_of

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Always present, since `increase()` does not see a counter's first value.
INCIDENTS = ("crash", "timeout", "memory", "frozen")

# Name, key of `pool_status`, help.
LANE_METRICS = (
    ("queen_workers", "running", "Running workers."),
    ("queen_workers_desired", "desired", "Workers that the queue should have."),
    ("queen_workers_draining", "draining", "Workers that have been told to stop and have not yet exited."),
    ("queen_workers_busy", "busy", "Running workers that have a job."),
    ("queen_pool_replicas", "replicas", "Masters that share the pool's target."),
    ("queen_pool_paused", "pool_paused", "1 while the pool is paused by name."),
    ("queen_queue_depth_available", "depth_available", "1 if the last read of the queue's depth succeeded."),
    ("queen_queue_estimated_wait_seconds", "estimated_wait_seconds", "How long a job pushed now would wait."),
    ("queen_jobs_total", "jobs", "Jobs that workers have reported finished, failed ones included."),
    ("queen_job_runtime_seconds", "runtime_seconds", "Mean runtime of recent jobs."),
    ("queen_worker_starts_total", "starts", "Workers started."),
    ("queen_worker_forced_kills_total", "forced_kills", "Workers that the master sent SIGKILL."),
    ("queen_restart_failures", "restart_failures", "Crashes in a row."),
)

Sample = tuple[Mapping[str, str], float | None]


class Family(Metric, Collector):
    """Its own collector, so that families can be rendered one at a time."""

    def collect(self) -> Iterable[Metric]:
        return [self]


def verdict_families(snapshot: Snapshot) -> Iterator[Family]:
    """What can change while the status does not."""
    assessed, master = snapshot.assessed, _master(snapshot.status)
    live, age = assessed["live"], max(0, snapshot.second - assessed["updated_at_epoch"])
    for name, value, summary in (
        ("up", live, "1 if the master is live."),
        ("ready", assessed["ready"], "1 if the master is ready."),
        ("full_capacity", assessed["processing_healthy"], "1 if every queue is healthy and fully staffed."),
        ("heartbeat_age_seconds", age, "Age of status.json."),
    ):
        yield _family(f"queen_supervisor_{name}", summary, [(master, value)])
    yield _family(
        "queen_supervisor_instances",
        "Masters by availability. Each master counts itself alone.",
        [({"availability": "live"}, live), ({"availability": "stale"}, not live)],
    )
    yield _family(
        "queen_workers_not_consuming",
        "Workers that have failed to take a job for a minute.",
        (
            (labels, sum(each["seconds"] >= NOT_CONSUMING_SECONDS for each in lane["not_consuming"]))
            for labels, lane in _lanes(assessed)
        ),
    )


def status_families(status: Document, rates: Mapping[LaneKey, float]) -> Iterator[Family]:
    yield from _master_families(status)
    yield from _lane_families(_lanes(status), rates)
    yield _family(
        "queen_queue_depth",
        "Jobs pending at the last read.",
        (
            ({"connection": connection, "consumer_group": group, "queue": queue}, depth)
            for (connection, group, queue), depth in depths_of(status).items()
        ),
    )


def _master_families(status: Document) -> Iterator[Family]:
    master, budget = _master(status), status["process_budget"]
    version = {**master, "version": status["engine_version"]}
    yield _family("queen_supervisor_info", "The master's version.", [(version, 1)])
    for name, value, summary in (
        ("paused", status["paused"], "1 while the whole master is paused."),
        ("start_time_seconds", status["started_at_epoch"], "When the master started, as Unix time."),
        ("process_slots_used", budget["used"], "Slots of process_limit that are taken."),
        ("process_limit", budget["limit"], "The process_limit setting."),
        ("log_lines_dropped_total", status["log_lines_dropped"], "Lines lost to a slow reader of the log."),
    ):
        yield _family(f"queen_supervisor_{name}", summary, [(master, value)])
    endpoints = [
        ({**master, "connection": each["connection"], "endpoint": str(each["number"])}, each)
        for each in status["endpoints"]
    ]
    for name, key, summary in (
        ("queen_endpoint_up", "healthy", "1 if the broker endpoint answered when it was last asked."),
        ("queen_endpoint_latency_seconds", "latency_seconds", "How long its last answer took."),
    ):
        yield _family(name, summary, ((labels, each[key]) for labels, each in endpoints))


def _lane_families(
    lanes: list[tuple[dict[str, str], Document]], rates: Mapping[LaneKey, float]
) -> Iterator[Family]:
    for name, key, summary in LANE_METRICS:
        yield _family(name, summary, ((labels, lane.get(key)) for labels, lane in lanes))
    yield _family(
        "queen_jobs_per_second",
        "Jobs finished a second, over the last ten seconds.",
        ((labels, rates.get(key_of(lane))) for labels, lane in lanes),
    )
    yield _family(
        "queen_worker_exits_total",
        "Workers that have exited, by cause.",
        (
            ({**labels, "cause": cause}, exits)
            for labels, lane in lanes
            for cause, exits in (dict.fromkeys(INCIDENTS, 0) | lane["exits"]).items()
        ),
    )
    yield _family(
        "queen_restart_circuit_state",
        "1 for the state that the queue's restart circuit is in.",
        (
            ({**labels, "state": state}, lane["restart_state"] == state)
            for labels, lane in lanes
            for state in get_args(CircuitState)
        ),
    )


def _master(status: Document) -> dict[str, str]:
    return {"instance_id": status["instance_id"], "hostname": status["hostname"]}


def _lanes(status: Document) -> list[tuple[dict[str, str], Document]]:
    master = _master(status)
    return [
        ({**master, "supervisor": lane["supervisor"], "queue": lane["queue"]}, lane)
        for lane in status["pool_status"]
    ]


def _family(name: str, summary: str, samples: Iterable[Sample]) -> Family:
    """What is unknown is absent, never 0."""
    family = Family(name.removesuffix("_total"), summary, "counter" if name.endswith("_total") else "gauge")
    for labels, value in samples:
        if value is not None:
            family.add_sample(name, dict(labels), value)
    return family
