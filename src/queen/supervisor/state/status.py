"""Builds the status document: the one value behind the file, the socket, probes, metrics and the page.

Upstream's keys keep upstream's meanings, down to the formulas that its dashboard rechecks. Its readers ignore
keys that they do not know, so ours stand beside them.
"""

import math
from collections.abc import Mapping

from attrs import frozen

from queen.supervisor import __version__
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.demand import busy_workers, runtime_of, served_depth
from queen.supervisor.policy.explain import explain
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.pool import PoolState
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.worker import Worker
from queen.supervisor.state.documents import Document, iso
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
    config, layout = policy.config, policy.layout
    state = "stopped" if stopped else policy.state
    lanes = [_lane(pool, lane, state, config, now) for pool in layout.pools.values() for lane in pool.lanes]
    # A reload's dropped queues are listed while their workers hold slots, or the budget would not add up.
    dropped = [lane for lane in layout.retired.values() if lane.running or lane.draining]
    lanes += [_lane(None, lane, state, config, now) for lane in dropped]
    legacy: dict[str, Document] = {}
    for lane in lanes:
        entry = {"processes": lane["running"], **{key: lane[key] for key in LEGACY_KEYS}}
        legacy.setdefault(lane["supervisor"], {})[lane["queue"]] = entry
    roll = policy.rolls.current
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
        "roll": roll
        and {"workers": roll.total, "remaining": roll.remaining, "unproven": len(roll.unproven())},
    }


def without_worker_details(status: Document) -> Document:
    """For the rare status that would pass the size that readers accept."""
    bulky = ("workers", "scaling")
    lanes = [
        {key: value for key, value in lane.items() if key not in bulky} for lane in status["pool_status"]
    ]
    return {**status, "pool_status": lanes}


def _lane(pool: PoolState | None, lane: Lane, state: str, config: Config, now: float) -> Document:
    pids = [worker.pid for worker in lane.running.values() if worker.pid]
    draining = [worker.pid for worker in lane.draining.values() if worker.pid]
    desired = 0 if state in ("terminating", "stopped") else lane.desired
    workers = [w for group in (lane.running, lane.draining) for w in group.values() if w.pid]
    # Readers take one cost for a lane, and a reload can mix two. The lower never puts `used` past the limit.
    cost = min((worker.cost for worker in workers), default=lane.pool.cost)
    circuit, depth = lane.circuit, lane.depth
    delayed = circuit.state in ("backoff", "open")
    coordinated = pool and config.coordination and lane.pool.balance != "simple" and state == "running"
    return {
        "supervisor": lane.pool.name,
        "queue": lane.queue,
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
        "reserved_processes": (len(pids) + len(draining)) * cost,
        "renewal_helpers_reserved": (len(pids) + len(draining)) * (cost - 1),
        "replicas": pool.share.replicas if pool and coordinated else None,
        "depth_error": lane.depth_error,
        "depth_age_seconds": round(now - lane.depth_at, 1) if math.isfinite(lane.depth_at) else None,
        "waiting": depth.waiting if depth else None,
        "pool_paused": bool(pool and pool.paused),
        "removed": pool is None,
        "starts": lane.starts,
        "exits": dict(lane.exits),
        "forced_kills": lane.forced_kills,
        "last_incident": lane.last_incident,
        "stalled": [
            {"pid": w.pid, "seconds": int(now - max(lane.claimable_since, w.since, w.started_at))}
            for w in lane.stalled
            if lane.claimable_since <= now
        ],
        "workers": [_worker(worker, now) for worker in workers],
        **(_work(pool, lane, len(pids)) if pool else {}),
    }


def _work(pool: PoolState, lane: Lane, running: int) -> Document:
    depth = served_depth(pool, lane)
    busy = min(running, busy_workers(lane, depth, pool.share))
    runtime = lane.reported_runtime.mean or lane.telemetry_runtime
    waiting = (
        None if depth is None else max(0, depth.pending - busy) if depth.waiting is None else depth.waiting
    )
    serving = max(
        1, sum(len(each.running) for each in pool.lanes) if lane.bound == "first_queue" else running
    )
    each = runtime or runtime_of(lane, pool.share)
    reason = explain(pool, lane)
    return {
        "strategy": lane.pool.strategy,
        "busy": busy,
        "reporting": lane.reporting,
        "jobs": lane.jobs if lane.reporting else None,
        "runtime_seconds": runtime and round(runtime, 6),
        "estimated_wait_seconds": waiting
        and round(min(waiting * each / serving / pool.share.replicas, 1e15), 3),
        "scaling": {
            "target": lane.target,
            "bound": lane.bound,
            "observed": reason.observed,
            "demand": reason.demand,
            "limit": reason.limit,
        },
    }


def _worker(worker: Worker, now: float) -> Document:
    activity = worker.report.activity if worker.report else "running"
    return {
        "pid": worker.pid,
        "state": "draining" if worker.drain_cause else activity,
        "age_seconds": int(now - worker.started_at),
        "resident_bytes": worker.resident_bytes,
        "jobs": worker.report.jobs if worker.report else None,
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
