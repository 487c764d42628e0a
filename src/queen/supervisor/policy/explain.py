"""Why a queue has its size, in an operator's words."""

from attrs import frozen

from queen.supervisor.policy import allocation
from queen.supervisor.policy.demand import runtime_of, served_depth
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.pool import PoolState
from queen.supervisor.policy.sizing import hold_seconds


@frozen
class Explanation:
    observed: str
    demand: str
    # Empty when demand alone decided.
    limit: str

    def __str__(self) -> str:
        return "; ".join(part for part in (self.observed, self.demand, self.limit) if part)


def explain(pool: PoolState, lane: Lane) -> Explanation:
    limits = (_limit(pool, lane), _lag(lane))
    return Explanation(_observed(lane), _demand(pool, lane), "; ".join(filter(None, limits)))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _observed(lane: Lane) -> str:
    depth = lane.depth
    if depth is None:
        seen = f"depth unknown ({lane.depth_error})" if lane.depth_error else "depth not read"
    else:
        seen = f"{count(depth.pending, 'job')} pending"
        if depth.pending and depth.holding is not None:
            seen += f" in {count(depth.holding, 'partition')}"
        if depth.pending and depth.waiting is not None:
            seen += f", {depth.waiting} of them waiting"
    if lane.reporting and lane.running:
        seen += f", {lane.busy} of {count(len(lane.running), 'worker')} busy"
    return seen


def _demand(pool: PoolState, lane: Lane) -> str:
    config, demand = lane.pool, lane.demand
    if config.balance == "simple" or lane.bound == "first_queue" or served_depth(pool, lane) is None:
        return ""
    if not demand.asked:
        return "no demand"
    workers = count(demand.asked, "worker")
    if config.strategy == "size":
        return f"{workers} at target_jobs_per_process = {config.target_jobs_per_process}"
    runtime = runtime_of(lane, pool.share)
    # The broker's counts give only an upper bound.
    each = f"{'up to ' if runtime == lane.counted_runtime.mean else ''}{runtime:.3g} s a job"
    if config.strategy == "time":
        return f"{workers} to clear it in target_clear_seconds = {config.target_clear_seconds:g}, at {each}"
    if lane.has_backlog:
        return (
            f"{workers} to start them within target_wait_seconds = {config.target_wait_seconds:g}, at {each}"
        )
    return f"{workers} for an average of {lane.forecast.load:.1f} busy plus spare, at {each}"


def _limit(pool: PoolState, lane: Lane) -> str:
    config = lane.pool
    match lane.bound:
        case "demand":
            return ""
        case "fixed":
            return f'fixed: balance = "simple" splits processes = {config.processes} between the queues'
        case "first_queue":
            return f'balance = "off": the workers listed under {config.queues[0]} serve this queue too'
        case "unknown_depth":
            return "the size is kept until the broker answers"
        case "minimum":
            floor = allocation.floor_of(config, lane.queue)
            if floor >= lane.target:
                own = floor > config.min_processes_per_queue
                return (
                    f"raised to {f'limits.{lane.queue}.min' if own else 'min_processes_per_queue'} = {floor}"
                )
            return f"raised by its part of min_processes = {config.min_processes}"
        case "queue_max":
            return f"capped by limits.{lane.queue}.max = {allocation.ceiling_of(config, lane.queue)}"
        case "partitions":
            depth = served_depth(pool, lane)
            usable = (depth.holding if depth and lane.has_backlog else lane.demand.usable) or 0
            return (
                f"capped by partitions: only {count(usable, 'partition')} can be worked on, one worker each; "
                "spread the jobs over more partitions"
            )
        case "pool_max":
            return f"the pool is full at max_processes = {config.max_processes}"
        case "memory":
            return "capped by the container's memory headroom; raise its memory limit"
        case "share":
            return f"this master's share, as one of {pool.share.replicas}"
        case "hold":
            setting = "" if config.scale_down_delay is None else " (scale_down_delay)"
            return f"held at the highest need of the last {hold_seconds(lane):.3g} s{setting}"
        case "lease":
            return "held until no job is leased, since SIGTERM may drop one; set graceful = true if it cannot"
        case "paused":
            return "paused"


def _lag(lane: Lane) -> str:
    config = lane.pool
    if lane.bound == "paused":
        return ""
    if lane.size != lane.desired:
        pace = {"balance_max_shift": config.balance_max_shift, "balance_cooldown": config.balance_cooldown}
        settings = " and ".join(f"{key} = {value}" for key, value in pace.items() if value is not None)
        return f"moving to {lane.desired}" + (f" at the pace of {settings}" if settings else "")
    if len(lane.running) < lane.size and lane.circuit.failures:
        failures = count(lane.circuit.failures, "failure")
        return f"starts are delayed after {failures} in a row: {lane.last_incident}"
    if len(lane.running) < lane.size and lane.short_of_slots:
        return "waiting for draining workers to free a slot of process_limit"
    return ""
