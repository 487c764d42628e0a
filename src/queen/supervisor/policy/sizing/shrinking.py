"""From each crew's target to its desired size: falling demand shrinks a crew late, and not into work."""

from collections.abc import Mapping

from attrs import evolve

from queen.supervisor.policy.sizing import limits
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import Decision, SizedCrew


def workers_in_use(pool: SizedPool, crew: SizedCrew) -> int:
    share, depth = pool.share, crew.depth
    busy = crew.busy
    if share.replicas > 1 and depth and depth.leased is not None:
        # Each host has all its few workers busy now and then, so their own peaks add up to too many.
        busy = min(busy, share.of(depth.leased))
    return crew.workers_for(busy)


def put_off(pool: SizedPool, crew: SizedCrew, decision: Decision, recent_peak: int, now: float) -> Decision:
    allowed, depth = crew.size.allowed, crew.depth
    if allowed <= decision.target:
        return decision
    may_drop_a_job = recent_peak < allowed and not crew.graceful and (depth is None or depth.may_be_leased)
    kept = allowed if may_drop_a_job else min(allowed, recent_peak)
    if ceiling := limits.ceiling_of(pool, crew, now):
        kept = min(kept, ceiling.workers)
    if kept <= decision.target:
        return decision
    if decision.reason.name in ("brake", "dead_lease", "lost_lease", "held"):
        return evolve(decision, desired=kept)
    reason = limits.LEASE if may_drop_a_job else limits.lingering(pool, crew)
    return evolve(decision, desired=kept, reason=reason)


def within_pool(pool: SizedPool, wished: Mapping[SizedCrew, Decision]) -> Mapping[SizedCrew, Decision]:
    """In a full pool, lingering workers go to the crews that are below their target."""
    excess = sum(decision.desired for decision in wished.values()) - pool.most
    if excess <= 0:
        return wished
    decisions = dict(wished)

    def cut(crew: SizedCrew, least: int) -> None:
        nonlocal excess
        if taken := max(0, min(excess, decisions[crew].desired - least)):
            excess -= taken
            desired = decisions[crew].desired - taken
            decisions[crew] = evolve(decisions[crew], desired=desired, reason=limits.pool_full(pool))

    donors = [crew for crew, decision in wished.items() if decision.desired > decision.target]
    donors.sort(
        key=lambda crew: (
            wished[crew].reason is limits.LEASE,
            crew.workers_for(crew.in_hand) - wished[crew].desired,
        )
    )
    short = [crew for crew, decision in wished.items() if decision.target > crew.size.allowed]
    for crew in short:
        if pool.strategy.can_do_without(crew, wished[crew].demand, donors):
            cut(crew, max(crew.size.allowed, crew.floor))
    for donor in donors:
        # A worker that may drop its job is not taken for the sake of a mere spare one.
        for crew in short if wished[donor].reason is limits.LEASE else ():
            if not crew.has_backlog:
                cut(crew, max(crew.size.allowed, crew.floor))
        cut(donor, wished[donor].target)
    return decisions
