"""Builds the status document: the one value behind the file, the socket, probes, metrics and the page.

Upstream's keys keep upstream's meanings, down to the formulas that its dashboard rechecks. Its readers ignore
keys that they do not know, so ours stand beside them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from attrs import frozen

from queen.supervisor import __version__
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.workers.circuit import Circuit
from queen.supervisor.policy.workers.crew import Crew, Staff, Worker
from queen.supervisor.state.documents import Document, iso
from queen.supervisor.state.job_status import work_status, worker_status
from queen.supervisor.state.kind_status import probation_status
from queen.supervisor.state.verdicts import SCHEMA

ENGINE = "python"

LEGACY_KEYS = (
    *("pids", "desired", "draining", "restart_state", "restart_failures", "restart_in_seconds", "ready"),
    *("capacity_satisfied", "depth", "depth_available", "process_cost_per_worker", "reserved_processes"),
)
TOP_SETTINGS = (
    *("poll_interval", "http_timeout", "control_ttl", "heartbeat_timeout", "shutdown_grace"),
    *("telemetry_ttl", "process_limit"),
)
POOL_SETTINGS = (
    *("name", "connection", "consumer_group", "balance", "processes", "min_processes", "max_processes"),
    *("timeout", "retry_after", "lease_renewal", "tries"),
)
# Upstream's dashboard insists on a `memory` of at least 1, so a pool without a limit shows 1 TiB.
NO_MEMORY_LIMIT = 2**20


@frozen
class Identity:
    instance_id: str
    pid: int
    hostname: str
    started_at_epoch: int
    # On the monotonic clock.
    started_at: float


def build_status(
    policy: Supervision, identity: Identity, now: float, epoch: float, *, stopped: bool = False
) -> Document:
    config, state = policy.config, "stopped" if stopped else policy.state
    lanes = _lanes(policy, state, now, epoch - now)
    legacy: dict[str, Document] = {}
    for lane in lanes:
        entry = {"processes": lane["running"], **{key: lane[key] for key in LEGACY_KEYS}}
        legacy.setdefault(lane["supervisor"], {})[lane["queue"]] = entry
    roll = policy.roll
    return {
        "schema": SCHEMA,
        "engine": ENGINE,
        "state": state,
        "pid": identity.pid,
        "hostname": identity.hostname,
        "instance_id": identity.instance_id,
        "updated_at": iso(epoch),
        "updated_at_epoch": int(epoch),
        "started_at_epoch": identity.started_at_epoch,
        "uptime_seconds": int(now - identity.started_at),
        "engine_version": __version__,
        "client_version": _client_version(config),
        "paused": state == "paused",
        "stopping": state == "terminating",
        "ready": all(lane["ready"] for lane in lanes),
        "capacity_satisfied": all(lane["capacity_satisfied"] for lane in lanes),
        "draining": sum(lane["draining"] for lane in lanes),
        "process_budget": _budget(lanes, config.process_limit),
        "pools": legacy,
        "pool_status": lanes,
        "configuration": {
            **{key: getattr(config, key) for key in TOP_SETTINGS},
            "supervisors": [_pool_settings(pool) for pool in config.pools.values()],
        },
        "releases": Counter(
            r for w in policy.workers.values() if w.pid and (r := w.crew.version.launch.release)
        ),
        "probation": probation_status(policy, epoch - now),
        "roll": roll
        and {"workers": roll.total, "remaining": roll.remaining, "unproven": len(roll.unproven())},
    }


def without_worker_details(status: Document) -> Document:
    """For the rare status that would pass the size that readers accept."""
    bulky = ("workers", "scaling", "failures")
    lanes = [
        {key: value for key, value in lane.items() if key not in bulky}
        | {"kinds": [kind for kind in lane.get("kinds", ()) if kind["trouble"]][:1]}
        for lane in status["pool_status"]
    ]
    return {**status, "pool_status": lanes}


def _lanes(policy: Supervision, state: str, now: float, offset: float) -> list[Document]:
    """An entry for each queue of each pool. Workers that serve several are listed under the first."""
    listed: defaultdict[tuple[str, str], list[Worker]] = defaultdict(list)
    for worker in policy.workers.values():
        if worker.pid:
            listed[policy.layout.crew_of(worker).id[:2]].append(worker)
    lanes, config = [], policy.config
    for id, (crew, queue) in policy.layout.queues.items():
        pool, first = policy.layout.pools[id.pool], id == crew.id
        coordinated = config.coordination and pool.strategy.follows_load and state == "running"
        desired = crew.size.decision.desired if first and state in ("running", "paused") else 0
        lane = _lane(crew, queue, listed.pop(id[:2], []), desired, state, config, now)
        lane.update(replicas=pool.share.replicas if coordinated else None, pool_paused=pool.size.paused)
        lane["ready"] = lane["ready"] and not pool.settings.held_back
        lanes.append(lane | work_status(policy, crew, queue, lane["running"], now, offset))
    # A reload's dropped queues are listed while their workers hold slots, or the budget would not add up.
    for workers in listed.values():
        dropped = workers[0].crew
        lane = _lane(dropped, dropped.queues[0], workers, 0, state, config, now)
        lanes.append(lane | {"removed": True})
    return lanes


def _lane(
    crew: Crew,
    queue: ObservedQueue,
    workers: list[Worker],
    desired: int,
    state: str,
    config: Config,
    now: float,
) -> Document:
    pids = [worker.pid for worker in workers if not worker.drain_cause]
    draining = [worker.pid for worker in workers if worker.drain_cause]
    # Readers take one cost for a lane, and a reload can mix two. The lower never puts `used` past the limit.
    cost = min((worker.crew.version.cost for worker in workers), default=crew.version.cost)
    staff, circuit = (crew.staff, crew.version.circuit) if queue.id == crew.id else (Staff(), Circuit())
    depth = None if state == "paused" else queue.depth
    delayed = circuit.state in ("backoff", "open")
    return {
        "supervisor": queue.id.pool,
        "queue": queue.id.name,
        "desired": desired,
        "running": len(pids),
        "draining": len(draining),
        "pids": pids,
        "draining_pids": draining,
        "restart_state": circuit.state,
        "restart_failures": min(circuit.failures, config.process_limit),
        "restart_in_seconds": math.ceil(max(0, circuit.retry_at - now)) if delayed else None,
        "healthy": circuit.state == "closed",
        "ready": state == "running" and depth is not None and (desired == 0 or bool(pids)),
        "capacity_satisfied": len(pids) >= desired,
        "depth": depth.pending if depth else None,
        "depth_available": depth is not None,
        "process_cost_per_worker": cost,
        "reserved_processes": len(workers) * cost,
        "renewal_helpers_reserved": len(workers) * (cost - 1),
        "replicas": None,
        "depth_error": queue.error,
        "depth_age_seconds": round(now - queue.depth_at, 1) if math.isfinite(queue.depth_at) else None,
        "waiting": depth.waiting if depth else None,
        "partitions": depth.partitions if depth else None,
        "pool_paused": False,
        "removed": False,
        "starts": staff.starts,
        "exits": dict(staff.exits),
        "forced_kills": staff.forced_kills,
        "last_incident": staff.last_incident,
        "stalled": [
            {"pid": w.pid, "seconds": int(now - max(crew.claimable_since, w.seen.since, w.started_at))}
            for w in staff.stalled
            if crew.claimable_since <= now
        ],
        "workers": [worker_status(worker, now) for worker in workers],
    }


def _budget(lanes: list[Document], limit: int) -> Mapping[str, int]:
    used = sum(lane["reserved_processes"] for lane in lanes)
    return {
        "limit": limit,
        "used": used,
        "available": max(0, limit - used),
        "active_worker_processes": sum(lane["running"] for lane in lanes),
        "draining_worker_processes": sum(lane["draining"] for lane in lanes),
        "renewal_helpers_reserved": sum(lane["renewal_helpers_reserved"] for lane in lanes),
    }


def _pool_settings(pool: Pool) -> Document:
    return {
        **{key: getattr(pool, key) for key in POOL_SETTINGS},
        "queues": list(pool.queues),
        # Upstream's readers know only `size` and `time`.
        "strategy": "time" if pool.strategy == "wait" else pool.strategy,
        "scaling_strategy": pool.strategy,
        "process_cost_per_worker": pool.cost,
        "memory": pool.memory or NO_MEMORY_LIMIT,
    }


def _client_version(config: Config) -> str | None:
    version = config.client_version
    return version if version and version.isprintable() and len(version.encode()) <= 64 else None
