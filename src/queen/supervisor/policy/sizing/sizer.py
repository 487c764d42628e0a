"""Takes a pool through the stages of sizing, and keeps what they decide."""

import math

from attrs import evolve

from queen.supervisor.policy.actions import Emit, about
from queen.supervisor.policy.observations import Share
from queen.supervisor.policy.sizing import limits, shrinking, steps
from queen.supervisor.policy.sizing.explain import explain
from queen.supervisor.policy.sizing.hold import Hold
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.sizing.targets import targets
from queen.supervisor.policy.timing import TICK
from queen.supervisor.policy.words import count

CAP_NOTE_SECONDS = 60
# How long a new master waits to learn its share before it sizes as if it were alone.
JOIN_SECONDS = 1


def is_ready(pool: SizedPool, *, coordinated: bool, answers_awaited: bool, now: float) -> bool:
    """A limited step is worth taking only on the answers for all the pool's queues."""
    age, follows_load = now - pool.size.began_at, pool.strategy.follows_load
    if pool.size.paused or (coordinated and follows_load and not pool.size.counted and age < JOIN_SECONDS):
        return False
    if not follows_load or pool.settings.balance_cooldown is None:
        return True
    if age < TICK:
        return all(queue.depth or queue.error for crew in pool.crews for queue in crew.queues)
    return not answers_awaited


def has_work(pool: SizedPool) -> bool:
    return pool.size.stale or any(crew.size.allowed != crew.size.decision.desired for crew in pool.crews)


def resize(pool: SizedPool, emit: Emit, now: float) -> None:
    if not has_work(pool):
        return
    if pool.size.stale:
        _decide(pool, now)
    filled = steps.without_vacancies(pool)
    sizes = steps.step(pool, filled, now)
    if sizes != filled:
        pool.size.stepped_at = now
    for crew, size in sizes.items():
        before, crew.size.allowed = crew.size.allowed, size
        _note(pool, crew, before, emit, now)


def record_observation(pool: SizedPool, crew: SizedCrew, now: float) -> None:
    """Have the pool sized again. That is slow for many crews, and one that stays empty is no reason."""
    if pool.size.stale:
        return
    depth, decision = crew.depth, crew.size.decision
    empty = depth is not None and not (
        depth.pending or crew.in_hand or any(queue.error for queue in crew.queues)
    )
    plain = (
        not crew.suspended
        and decision.reason.name in ("demand", "minimum", "fixed")
        and decision.desired == decision.target
    )
    if empty and plain and not decision.demand.asked and not pool.strategy.remembers_load(crew, now):
        pool.strategy.learn(crew, now)
    else:
        pool.size.stale = True


def record_share(pool: SizedPool, share: Share) -> None:
    pool.size.counted = True
    if share != pool.share:
        for crew in pool.crews:
            crew.size.rebalancing, crew.size.hold = share.replicas > pool.share.replicas, Hold()
        pool.crews[0].fleet.record(share)
        pool.size.stale = True


def record_memory_ceiling(pool: SizedPool, ceiling: int | None) -> None:
    if ceiling != pool.size.memory_ceiling:
        pool.size.memory_ceiling, pool.size.stale = ceiling, True


def record_fleet_limit(pool: SizedPool, crew: SizedCrew, limit: int | None) -> None:
    if limit != crew.size.fleet_limit:
        crew.size.fleet_limit, pool.size.stale = limit, True


def record_inherited(crew: SizedCrew, now: float) -> None:
    """Its workers stand for a size that was decided a moment ago."""
    size = crew.size.allowed = len(crew.staff.running)
    crew.size.decision = evolve(crew.size.decision, desired=size, target=size)
    crew.size.hold.peak(size, 0, now)


def record_change(pool: SizedPool) -> None:
    pool.size.stale = True


def stop(pool: SizedPool, *, by_name: bool) -> None:
    """When the whole master stops, upstream's readers expect to see the last desired size."""
    pool.size.paused = pool.size.paused or by_name
    for crew in pool.crews:
        desired = 0 if by_name else crew.size.decision.desired
        crew.size.decision = evolve(crew.size.decision, desired=desired, reason=limits.PAUSED)
        crew.size.allowed, crew.size.hold = 0, Hold()


def begin_again(pool: SizedPool, now: float, *, by_name: bool) -> None:
    size = pool.size
    size.paused = size.paused and not by_name
    size.began_at, size.stepped_at, size.stale, size.counted = now, -math.inf, True, False


def _decide(pool: SizedPool, now: float) -> None:
    for crew in pool.crews:
        pool.strategy.learn(crew, now)
    wished = dict(zip(pool.crews, targets(pool, now), strict=True))
    for crew, decision in wished.items():
        size = crew.size
        size.rebalancing = size.rebalancing and size.allowed > decision.target
        if pool.strategy.follows_load and not size.rebalancing:
            need = max(decision.target, shrinking.workers_in_use(pool, crew))
            peak = size.hold.peak(need, pool.strategy.hold_seconds(crew), now)
            wished[crew] = shrinking.put_off(pool, crew, decision, peak, now)
    for crew, decision in shrinking.within_pool(pool, wished).items():
        crew.size.decision = decision
    pool.size.stale, pool.size.sized_at = False, now


def _note(pool: SizedPool, crew: SizedCrew, before: int, emit: Emit, now: float) -> None:
    size, cause = crew.size.allowed, crew.size.decision.reason.name
    capped = cause in ("partitions", "memory") and now - crew.size.cap_noted_at >= CAP_NOTE_SECONDS
    if size != before:
        message = f"{before} -> {count(size, 'worker')}: {explain(pool, crew, now)}"
        emit(about(crew.id, "info", "resize", message, size=size, cause=cause))
    elif capped:
        message = f"staying at {count(size, 'worker')}: {explain(pool, crew, now)}"
        emit(about(crew.id, "warn", "capped", message, cause=cause))
    if capped:
        crew.size.cap_noted_at = now
