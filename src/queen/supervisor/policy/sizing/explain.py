"""Why a crew has its size, in an operator's words."""

from typing import NamedTuple

from queen.supervisor.policy.observations import Depth
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing import limits
from queen.supervisor.policy.sizing.contention.bottlenecks import bottleneck_of
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.words import count


class Explanation(NamedTuple):
    observed: str
    demand: str
    # Empty when demand alone decided.
    limit: str

    def __str__(self) -> str:
        return "; ".join(filter(None, self))


def explain(pool: SizedPool, crew: SizedCrew, now: float, queue: ObservedQueue | None = None) -> Explanation:
    """For the whole crew, or as it concerns one of its queues."""
    observed = describe_depth(queue.depth if queue else crew.depth, (queue or crew.queues[0]).error)
    found, words = bottleneck_of(pool, crew), crew.size.decision.reason.words
    limit = "; ".join(filter(None, dict.fromkeys((words, _lag(crew), found.text if found else ""))))
    if queue and queue.id != crew.id:
        shared = f'balance = "off": the workers listed under {crew.id.name} serve this queue too'
        return Explanation(observed, _demand(pool, crew, queue), f"{limit}; {shared}" if limit else shared)
    if crew.reporting and (running := len(crew.staff.running)):
        several = crew.settings.concurrency > 1
        room = f"{crew.capacity} jobs at once in hand" if several else f"{count(running, 'worker')} busy"
        observed += f", {crew.in_hand} of {room}"
    return Explanation(observed, _demand(pool, crew, queue), limit)


def describe_depth(depth: Depth | None, error: str | None) -> str:
    if depth is None:
        return f"depth unknown ({error})" if error else "depth not read"
    seen = f"{count(depth.pending, 'job')} pending"
    if depth.pending and depth.holding is not None:
        seen += f" in {count(depth.holding, 'partition')}"
    if depth.pending and depth.waiting is not None:
        seen += f", {depth.waiting} of them waiting"
    return seen


def _demand(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue | None) -> str:
    if not pool.strategy.follows_load or crew.depth is None:
        return ""
    shared = queue is not None and len(crew.queues) > 1
    if not (asked := crew.size.decision.demand.asked) or (
        shared and not (queue and queue.depth and queue.depth.pending)
    ):
        return "no demand"
    each = f" of concurrency = {pool.settings.concurrency}" if pool.settings.concurrency > 1 else ""
    each += " for the pool's queues together," if shared else ""
    return f"{count(asked, 'worker')}{each} {pool.strategy.purpose(crew)}"


def _lag(crew: SizedCrew) -> str:
    """Why fewer or more are running than are desired."""
    settings, staff, decision = crew.settings, crew.staff, crew.size.decision
    if decision.reason is limits.PAUSED:
        return ""
    if crew.size.allowed != decision.desired:
        pace = {
            "balance_max_shift": settings.balance_max_shift,
            "balance_cooldown": settings.balance_cooldown,
        }
        keys = " and ".join(f"{key} = {value}" for key, value in pace.items() if value is not None)
        return f"moving to {decision.desired}" + (f" at the pace of {keys}" if keys else "")
    if len(staff.running) >= crew.size.allowed:
        return ""
    if failures := crew.version.circuit.failures:
        return f"starts are delayed after {count(failures, 'failure')} in a row: {staff.last_incident}"
    return "waiting for draining workers to free a slot of process_limit" if staff.short_of_slots else ""
