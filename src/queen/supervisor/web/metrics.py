"""The status as Prometheus metrics. Those that Laravel's /queen/metrics has keep its names and labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from queen.supervisor.policy.workers.circuit import CircuitState
from queen.supervisor.state.depths import depths_of
from queen.supervisor.state.documents import Document
from queen.supervisor.state.verdicts import NOT_CONSUMING_SECONDS
from queen.supervisor.web.figures import LaneKey, busy_of, key_of
from queen.supervisor.web.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Always present, since `increase()` does not see a counter's first value.
INCIDENTS = ("crash", "job", "timeout", "memory", "frozen")

# Name, key of `pool_status`, help.
LANE_METRICS = (
    ("queen_workers", "running", "Running workers."),
    ("queen_workers_desired", "desired", "Workers that the queue should have."),
    ("queen_workers_draining", "draining", "Workers that have been told to stop and have not yet exited."),
    ("queen_worker_concurrency", "concurrency", "Jobs that one worker may run at once."),
    ("queen_jobs_in_hand", "jobs_in_hand", "Jobs that workers are running."),
    ("queen_pool_replicas", "replicas", "Masters that share the pool's target."),
    ("queen_pool_paused", "pool_paused", "1 while the pool is paused by name."),
    ("queen_queue_depth_available", "depth_available", "1 if the last read of the queue's depth succeeded."),
    ("queen_queue_wait_seconds", "oldest_wait_seconds", "How long the jobs that wait now have waited."),
    ("queen_queue_dead_letters", "dead_letters", "Dead letters that wait in the broker."),
    ("queen_queue_estimated_wait_seconds", "estimated_wait_seconds", "How long a job pushed now would wait."),
    ("queen_queue_measured_wait_seconds", "measured_wait_seconds", "Mean wait of recent jobs."),
    ("queen_jobs_total", "jobs", "Jobs that workers have reported finished, failed ones included."),
    ("queen_jobs_succeeded_total", "succeeded", "Tries that succeeded."),
    ("queen_jobs_failed_total", "failed", "Tries that failed."),
    ("queen_jobs_put_back_total", "put_back", "Tries that were released or postponed."),
    ("queen_jobs_dead_total", "dead", "Jobs that failed for good."),
    ("queen_job_runtime_seconds", "runtime_seconds", "Mean runtime of recent jobs."),
    ("queen_worker_starts_total", "starts", "Workers started."),
    ("queen_worker_forced_kills_total", "forced_kills", "Workers that the master sent SIGKILL."),
    ("queen_restart_failures", "restart_failures", "Crashes in a row."),
)
# Name, key of an entry of `kinds`, help. The status bounds the names, and so the labels.
KIND_METRICS = (
    ("queen_kind_succeeded_total", "succeeded", "Tries of one kind of job that succeeded."),
    ("queen_kind_failed_total", "failed", "Tries of one kind of job that failed."),
    ("queen_kind_put_back_total", "put_back", "Tries of one kind of job that were released or postponed."),
    ("queen_kind_dead_total", "dead", "Jobs of one kind that failed for good."),
    ("queen_kind_runtime_seconds", "runtime_seconds", "Mean runtime of a kind's recent jobs."),
    ("queen_kind_measured_wait_seconds", "wait_seconds", "Mean wait of a kind's recent jobs."),
)
# These are 1 while the key has a value.
LANE_FLAGS = (
    ("queen_queue_braked", "brake", "1 while the brake holds back any of the queue's jobs."),
    ("queen_queue_held", "held", "1 while the application is in maintenance or has paused the queue."),
    ("queen_queue_bottleneck", "bottleneck", "1 while more workers would not finish more jobs."),
)
# Name, extra label, help, and a queue's value for each value of that label.
LANE_BREAKDOWNS: tuple[tuple[str, str, str, Callable[[Document], Mapping[str, float]]], ...] = (
    (
        "queen_worker_exits_total",
        "cause",
        "Workers that have exited, by cause.",
        lambda lane: dict.fromkeys(INCIDENTS, 0) | lane["exits"],
    ),
    (
        "queen_restart_circuit_state",
        "state",
        "1 for the state that the queue's restart circuit is in.",
        lambda lane: {state: lane["restart_state"] == state for state in get_args(CircuitState)},
    ),
    (
        "queen_queue_trouble",
        "code",
        "1 for each trouble that the queue has now.",
        lambda lane: {trouble["code"]: 1 for trouble in lane.get("troubles", ())},
    ),
    (
        "queen_job_recent_failures",
        "name",
        "Failed tries of the jobs that have failed most of late.",
        lambda lane: {job["name"]: job["count"] for job in lane.get("failures", ())},
    ),
    (
        "queen_laravel_provider",
        "state",
        "1 for the state of the provider in the queue's Laravel workers.",
        lambda lane: {lane["provider"]: 1} if lane.get("provider") else {},
    ),
)

Rates = Mapping[LaneKey, Mapping[str, float]]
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


def status_families(status: Document, rates: Rates) -> Iterator[Family]:
    yield from _master_families(status)
    yield from _lane_families(lanes := _lanes(status), rates)
    yield from _kind_families(lanes)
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
        ("release_refused", bool(status.get("refused")), "1 while the newest release stands refused."),
        (
            "release_blamed",
            bool((status.get("probation") or {}).get("blamed")),
            "1 while a release is blamed.",
        ),
        ("log_lines_dropped_total", status["log_lines_dropped"], "Lines lost to a slow reader of the log."),
    ):
        yield _family(f"queen_supervisor_{name}", summary, [(master, value)])
    yield _family(
        "queen_release_workers",
        "Workers that run each release.",
        (({**master, "release": name}, workers) for name, workers in status.get("releases", {}).items()),
    )
    endpoints = [
        ({**master, "connection": each["connection"], "endpoint": str(each["number"])}, each)
        for each in status["endpoints"]
    ]
    for name, key, summary in (
        ("queen_endpoint_up", "healthy", "1 if the broker endpoint answered when it was last asked."),
        ("queen_endpoint_latency_seconds", "latency_seconds", "How long its last answer took."),
    ):
        yield _family(name, summary, ((labels, each[key]) for labels, each in endpoints))


def _lane_families(lanes: list[tuple[dict[str, str], Document]], rates: Rates) -> Iterator[Family]:
    for name, key, summary in LANE_METRICS:
        yield _family(name, summary, ((labels, lane.get(key)) for labels, lane in lanes))
    for name, key, summary in LANE_FLAGS:
        yield _family(name, summary, ((labels, bool(lane.get(key))) for labels, lane in lanes))
    for name, label, summary, values in LANE_BREAKDOWNS:
        yield _family(
            name,
            summary,
            (({**labels, label: part}, n) for labels, lane in lanes for part, n in values(lane).items()),
        )
    yield _family(
        "queen_workers_busy",
        "Running workers that have a job.",
        ((labels, busy_of(lane)) for labels, lane in lanes),
    )
    yield _family(
        "queen_jobs_per_second",
        "Tries finished a second over the last ten seconds, failed ones included.",
        ((labels, rates.get(key_of(lane), {}).get("jobs")) for labels, lane in lanes),
    )


def _kind_families(lanes: list[tuple[dict[str, str], Document]]) -> Iterator[Family]:
    kinds = [
        ({**labels, "name": kind["name"]}, kind) for labels, lane in lanes for kind in lane.get("kinds", ())
    ]
    for name, key, summary in KIND_METRICS:
        yield _family(name, summary, ((labels, kind[key]) for labels, kind in kinds))
    yield _family(
        "queen_kind_trouble",
        "1 while a kind of job is failing, hanging or only being put back.",
        (({**labels, "code": kind["trouble"]["code"]}, 1) for labels, kind in kinds if kind["trouble"]),
    )
    held = ((labels, 1) for labels, kind in kinds if kind["held"])
    yield _family("queen_kind_braked", "1 while the brake holds back a kind of job.", held)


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
