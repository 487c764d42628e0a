"""The status as Prometheus metrics. Those that Laravel's /queen/metrics has keep its names and labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from queen.supervisor.history.values import Lane, lanes_of
from queen.supervisor.policy.workers.circuit import CircuitState
from queen.supervisor.state.depths import depths_of
from queen.supervisor.state.documents import Document
from queen.supervisor.state.verdicts import NOT_CONSUMING_SECONDS
from queen.supervisor.web.figures import busy_of
from queen.supervisor.web.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Always present, since `increase()` does not see a counter's first value.
INCIDENTS = ("crash", "job", "timeout", "memory", "frozen")

Rates = Mapping[Lane, Mapping[str, float]]
# What a metric is about, with its labels.
Subject = tuple[dict[str, str], Document]
# A key of the subject, or a function of it. None is unknown, and is left out.
Source = str | Callable[[Document], Any]
# Name, source and help. With a further label after those, the source has a value for each value of that.
Table = tuple[tuple[str, Source, str, *tuple[str, ...]], ...]


def _has(key: str) -> Source:
    return lambda subject: bool(subject.get(key))


MASTER_METRICS: Table = (
    ("queen_supervisor_up", "live", "1 if the master is live."),
    ("queen_supervisor_ready", "ready", "1 if the master is ready."),
    (
        "queen_supervisor_full_capacity",
        "processing_healthy",
        "1 if all queues are healthy and staffed.",
    ),
    ("queen_supervisor_heartbeat_age_seconds", "age", "Age of status.json."),
    ("queen_supervisor_info", lambda master: {master["engine_version"]: 1}, "The version.", "version"),
    ("queen_supervisor_paused", "paused", "1 while the whole master is paused."),
    ("queen_supervisor_start_time_seconds", "started_at_epoch", "When the master started, as Unix time."),
    ("queen_supervisor_process_slots_used", "used", "Slots of process_limit that are taken."),
    ("queen_supervisor_process_limit", "limit", "The process_limit setting."),
    ("queen_supervisor_release_refused", _has("refused"), "1 while the newest release stands refused."),
    ("queen_supervisor_release_blamed", _has("blamed"), "1 while a release is blamed."),
    ("queen_supervisor_log_lines_dropped_total", "log_lines_dropped", "Lines lost to a slow log reader."),
    ("queen_release_workers", "releases", "Workers that run each release.", "release"),
)
INSTANCES = ("queen_supervisor_instances", "live", "Masters by availability. Each counts itself alone.")
DEPTH = ("queen_queue_depth", "depth", "Jobs pending at the last read.")
NOT_CONSUMING = (
    "queen_workers_not_consuming",
    lambda lane: sum(each["seconds"] >= NOT_CONSUMING_SECONDS for each in lane["not_consuming"]),
    "Workers that have failed to take a job for a minute.",
)
ENDPOINT_METRICS: Table = (
    ("queen_endpoint_up", "healthy", "1 if the broker endpoint answered when it was last asked."),
    ("queen_endpoint_latency_seconds", "latency_seconds", "How long its last answer took."),
)
LANE_METRICS: Table = (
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
    ("queen_workers_busy", busy_of, "Running workers that have a job."),
    ("queen_jobs_per_second", "rate", "Tries a second over the last ten seconds, failed ones included."),
    ("queen_queue_braked", _has("brake"), "1 while the brake holds back any of the queue's jobs."),
    ("queen_queue_held", _has("held"), "1 while the application is in maintenance or has paused the queue."),
    ("queen_queue_bottleneck", _has("bottleneck"), "1 while more workers would not finish more jobs."),
    (
        "queen_worker_exits_total",
        lambda lane: dict.fromkeys(INCIDENTS, 0) | lane["exits"],
        "Workers that have exited, by cause.",
        "cause",
    ),
    (
        "queen_restart_circuit_state",
        lambda lane: {state: lane["restart_state"] == state for state in get_args(CircuitState)},
        "1 for the state that the queue's restart circuit is in.",
        "state",
    ),
    (
        "queen_queue_trouble",
        lambda lane: {trouble["code"]: 1 for trouble in lane.get("troubles", ())},
        "1 for each trouble that the queue has now.",
        "code",
    ),
    (
        "queen_job_recent_failures",
        lambda lane: {job["name"]: job["count"] for job in lane.get("failures", ())},
        "Failed tries of the jobs that have failed most of late.",
        "name",
    ),
    (
        "queen_laravel_provider",
        lambda lane: lane.get("provider") and {lane["provider"]: 1},
        "1 for the state of the provider in the queue's Laravel workers.",
        "state",
    ),
)
# The status bounds the names, and so the labels.
KIND_METRICS: Table = (
    ("queen_kind_succeeded_total", "succeeded", "Tries of one kind of job that succeeded."),
    ("queen_kind_failed_total", "failed", "Tries of one kind of job that failed."),
    ("queen_kind_put_back_total", "put_back", "Tries of one kind of job that were released or postponed."),
    ("queen_kind_dead_total", "dead", "Jobs of one kind that failed for good."),
    ("queen_kind_runtime_seconds", "runtime_seconds", "Mean runtime of a kind's recent jobs."),
    ("queen_kind_measured_wait_seconds", "wait_seconds", "Mean wait of a kind's recent jobs."),
    ("queen_kind_braked", lambda kind: kind["held"] and 1, "1 while the brake holds back a kind of job."),
    (
        "queen_kind_trouble",
        lambda kind: kind["trouble"] and {kind["trouble"]["code"]: 1},
        "1 while a kind of job is failing, hanging or only being put back.",
        "code",
    ),
)


class Family(Metric, Collector):
    """Its own collector, so that families can be rendered one at a time."""

    def collect(self) -> Iterable[Metric]:
        return [self]


def families(snapshot: Snapshot, rates: Rates) -> Iterator[Family]:
    status, assessed = snapshot.status, snapshot.assessed
    host = {"instance_id": status["instance_id"], "hostname": status["hostname"]}
    master = {
        **status,
        **status["process_budget"],
        **{verdict: assessed[verdict] for verdict in ("live", "ready", "processing_healthy")},
        "age": max(0, snapshot.second - assessed["updated_at_epoch"]),
        "blamed": (status.get("probation") or {}).get("blamed"),
    }
    availability = {"live": assessed["live"], "stale": not assessed["live"]}
    yield _family([({"availability": name}, {"live": n}) for name, n in availability.items()], *INSTANCES)
    depths = [
        ({"connection": connection, "consumer_group": group, "queue": queue}, {"depth": depth})
        for (connection, group, queue), depth in depths_of(status).items()
    ]
    yield _family(depths, *DEPTH)
    yield _family(_lanes(host, assessed, rates), *NOT_CONSUMING)
    endpoints = [
        ({**host, "connection": each["connection"], "endpoint": str(each["number"])}, each)
        for each in status["endpoints"]
    ]
    lanes = _lanes(host, status, rates)
    kinds = [({**at, "name": kind["name"]}, kind) for at, lane in lanes for kind in lane.get("kinds", ())]
    for subjects, table in (
        ([(host, master)], MASTER_METRICS),
        (endpoints, ENDPOINT_METRICS),
        (lanes, LANE_METRICS),
        (kinds, KIND_METRICS),
    ):
        yield from (_family(subjects, *row) for row in table)


def _lanes(host: dict[str, str], status: Document, rates: Rates) -> list[Subject]:
    return [
        ({**host, "supervisor": key[0], "queue": key[1]}, lane | {"rate": rates.get(key, {}).get("jobs")})
        for key, lane in lanes_of(status).items()
    ]


def _family(subjects: list[Subject], name: str, source: Source, summary: str, label: str = "") -> Family:
    family = Family(name.removesuffix("_total"), summary, "counter" if name.endswith("_total") else "gauge")
    for labels, subject in subjects:
        value = subject.get(source) if isinstance(source, str) else source(subject)
        if label and value:
            for part, each in value.items():
                family.add_sample(name, {**labels, label: part}, each)
        elif not label and value is not None:
            family.add_sample(name, labels, value)
    return family
