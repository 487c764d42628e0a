"""`wait`: the capacity that a crew needs so that its jobs barely wait, counted in jobs at once.

A few seconds from now, the running jobs will be those in hand that last that long, plus those that have
arrived since. Both are matters of chance, and a margin for it is the spare capacity worth holding: that
*keeps up*. Jobs that wait all the same add enough capacity to clear them in time: that *catches up*. The
larger is the demand.

A start costs a boot, so capacity is given up late, and is not moved for a shortage that chance explains.
"""

import math
from collections.abc import Iterator, Sequence

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Depth, Share
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.observed.worker import UNKNOWN_BOOT_SECONDS
from queen.supervisor.policy.sizing.size import UNBOUNDED, Demand, SizedCrew
from queen.supervisor.policy.sizing.strategy import Claim, Round, Strategy, by_priority
from queen.supervisor.policy.timing import TICK
from queen.supervisor.policy.workers.report_schedule import Interest

# Spare capacity, in standard deviations of the number of jobs that will be running.
SPARE = 1.7
# How far ahead to look, in the times that it takes to add a worker. Less would start workers too often.
HORIZON = 3.3
# Forked workers boot sooner, but following the load that closely would only start and stop more of them.
QUICKEST_BOOT_SECONDS = 0.5
# With a boot quicker than this, seeing whether a backlog grows would take too large a part of it.
SLOW_BOOT_SECONDS = 1
# The part of the target wait in which a backlog is cleared; noticing it and booting take the rest.
CLEARING = 0.6
# The fraction of a job that is not worth capacity for a whole one.
NEGLIGIBLE = 0.2
# A backlog this many jobs deep in each partition that holds it is waiting for those partitions, not for
# workers, and spare ones would not help.
DEEP_PARTITION = 3
# With no `scale_down_delay`, a worker is kept for this many times as long as another would take to boot...
HOLD_BOOTS = 2
HOLD_SECONDS = (1, 30)
# ...and the last one stays this long after the last job, so that a trickle finds it booted.
LAST_WORKER_SECONDS = 10
# A shortage of this many square roots of a crew's size comes and goes by itself.
CHANCE = 2


def to_keep_up(load: float, busy: int, runtime: float, target_wait: float, lead_seconds: float) -> int:
    """`lead_seconds` is how long it takes to notice a shortage and boot a worker."""
    lasting = math.exp(-HORIZON * lead_seconds / runtime)
    old, new = busy * lasting, load * (1 - lasting)
    deviation = math.sqrt(old * (1 - lasting) + new)
    # When jobs are short beside the wait that is allowed, a little queueing does no harm.
    urgency = min(1, max(0.25, math.sqrt(2 * runtime / target_wait)))
    return math.ceil(old + new + SPARE * urgency * deviation - NEGLIGIBLE)


def to_catch_up(load: float, busy: int, waiting: int, runtime: float, target_wait: float) -> int:
    if not waiting:
        return busy
    clearing = min(waiting * runtime / (CLEARING * target_wait), waiting)
    return max(busy, 1, math.ceil(min(max(busy, load) + clearing, busy + waiting) - NEGLIGIBLE))


class Wait(Strategy):
    follows_pushes = heeds_bottlenecks = True

    def learn(self, crew: SizedCrew, now: float) -> None:
        if (depth := crew.depth) is None:
            return
        seen, busy = crew.seen, _running(crew, depth)
        if crew.share.replicas == 1 and crew.reporting:
            most = max(crew.size.allowed * crew.settings.concurrency, busy)
            crew.forecast.record_work(seen.job_seconds, 0, most, seen.counted_at)
        else:
            crew.forecast.record_work(seen.job_seconds, busy, busy, now)
        crew.forecast.record_depth(depth, now)

    def demand(self, crew: SizedCrew, depth: Depth, turn: int, now: float) -> Demand:
        pool, share, load = crew.settings, crew.share, crew.forecast.load
        alone, target = share.replicas == 1, pool.target_wait_seconds
        busy, runtime = _running(crew, depth), self.runtime(crew)
        waiting = max(0, depth.pending - busy) if depth.waiting is None else depth.waiting
        # A job that is leased elsewhere comes back if its worker has died.
        jobs = waiting + busy or min(1, depth.pending)
        lingering = pool.scale_down_delay is None and now - crew.active_at < LAST_WORKER_SECONDS
        # Counts overstate a short job's runtime, as arrivals hide its end. That is safe for a backlog. Short
        # of one it would keep needless workers, so a fleet goes by the runtime that its masters are told.
        usual = runtime if alone else min(runtime, pool.default_runtime_seconds)
        boot = (
            max(crew.version.program.boot_seconds, QUICKEST_BOOT_SECONDS) if alone else UNKNOWN_BOOT_SECONDS
        )
        steady = max(to_keep_up(load, busy, usual, target, TICK + boot), int(lingering or jobs > 0))
        needed = to_catch_up(load, busy, waiting, runtime if waiting > busy else usual, target)
        if alone and self._is_over_before_a_boot(crew, waiting, now):
            most = max(1, crew.size.allowed * pool.concurrency)
            steady, needed = min(steady, most), min(needed, most)
        asked = max(steady, needed)

        usable = depth.partitions
        if waiting and depth.holding is not None:
            # A partition whose lease is kept for a retry, or by nobody, has no use for another worker.
            blocked = (
                crew.seen.backing_off + crew.orphaned_leases(now) + crew.lost_leases(now) if alone else 0
            )
            open_partitions = max(1, depth.holding - blocked)
            needed = min(needed, max(busy, open_partitions))
            if depth.pending >= DEEP_PARTITION * depth.holding:
                usable = depth.holding
        wanted = max(steady, needed) if usable is None else min(max(steady, needed), usable)
        ours = share.of(crew.workers_for(wanted), turn)
        return Demand(
            weight=jobs * runtime if ours else 0,
            usable=None if usable is None else crew.workers_for(usable),
            asked=crew.workers_for(asked),
            needed=share.of(crew.workers_for(min(needed, wanted)), turn),
            wanted=ours,
        )

    def _is_over_before_a_boot(self, crew: SizedCrew, waiting: int, now: float) -> bool:
        """Whether the jobs are a burst that will be gone before a new worker could be ready."""
        boot, forecast = crew.version.program.boot_seconds, crew.forecast
        if boot <= SLOW_BOOT_SECONDS or forecast.growing or now - forecast.active_since >= boot:
            return False
        # The first job shows how long jobs take much sooner than a boot ends.
        runtime = max(crew.measured_runtime or 0, crew.seen.oldest_job_seconds)
        return crew.ready_capacity > 0 and waiting * runtime <= boot * crew.ready_capacity

    def total(self, pool: Pool, claims: Sequence[Claim], share: Share) -> int:
        return sum(
            min(max(c.demand.wanted, c.floor), UNBOUNDED if c.ceiling is None else c.ceiling) for c in claims
        )

    def rounds(self, claims: Sequence[Claim], *, full: bool) -> Iterator[Round]:
        # Equal weights give a small demand all of it, and split the rest evenly between large ones.
        even = (1.0,) * len(claims)
        for tier in by_priority(claims):
            yield [claims[i].demand.needed * member for i, member in enumerate(tier)], even
            yield [claims[i].demand.wanted * member for i, member in enumerate(tier)], even

    def purpose(self, crew: SizedCrew) -> str:
        runtime = self.runtime(crew)
        # The broker's counts give only an upper bound.
        each = f"at {'up to ' if runtime == crew.counted_runtime else ''}{round(runtime, 4):.3g} s a job"
        if crew.has_backlog:
            return f"to start them within target_wait_seconds = {crew.settings.target_wait_seconds:g}, {each}"
        return f"for an average of {crew.forecast.load:.1f} busy plus spare, {each}"

    def has_load(self, crew: SizedCrew) -> bool:
        return crew.forecast.load > 0

    def remembers_load(self, crew: SizedCrew, now: float) -> bool:
        return self.has_load(crew) or now - crew.active_at <= LAST_WORKER_SECONDS + TICK

    def runtime(self, crew: SizedCrew) -> float:
        if crew.share.replicas > 1:
            return crew.counted_runtime or crew.settings.default_runtime_seconds
        return _own_runtime(crew)

    def hold_seconds(self, crew: SizedCrew) -> float:
        if crew.settings.scale_down_delay is not None:
            return crew.settings.scale_down_delay
        if crew.seen.work.is_mostly_put_back:
            # They come back in waves.
            return HOLD_SECONDS[1]
        return min(max(HOLD_BOOTS * crew.version.program.boot_seconds, HOLD_SECONDS[0]), HOLD_SECONDS[1])

    def can_do_without(self, crew: SizedCrew, demand: Demand, donors: Sequence[SizedCrew]) -> bool:
        if any(crew.limits.priority > donor.limits.priority for donor in donors):
            return False
        size = crew.size.allowed
        slight = demand.needed - size <= CHANCE * math.sqrt(size)
        passing = _own_runtime(crew) <= 2 * self.hold_seconds(crew)
        return not crew.has_backlog or (
            slight and passing and all(d.size.allowed <= 2 * size for d in donors)
        )

    def wants_depth(self, crew: SizedCrew, queue: ObservedQueue, *, pushed: bool, may_grow: bool) -> bool:
        assert queue.depth is not None
        if pushed or crew.is_backlog(queue.depth):
            return True
        if not crew.reporting or crew.share.replicas > 1:
            return queue.depth.pending > 0
        seen = crew.seen
        if crew.in_hand:
            return seen.jobs_in_hand >= seen.ready_workers * crew.settings.concurrency
        # One more read when the work ends, or the status would show finished jobs until the next poll.
        return queue.depth.pending > 0 and seen.worked_at > queue.depth_at

    def wants_reports(self, crew: SizedCrew, now: float) -> Interest:
        decision = crew.size.decision
        unsettled = decision.desired > decision.target or crew.is_booting
        return "all" if unsettled or self.remembers_load(crew, now) else "sample"


def _own_runtime(crew: SizedCrew) -> float:
    learned, oldest = crew.measured_runtime or crew.counted_runtime, crew.seen.oldest_job_seconds
    # A job far older than the mean shows that the jobs have changed, before one of the new kind ends.
    return max(learned, oldest / 10) if learned else max(crew.settings.default_runtime_seconds, oldest)


def _running(crew: SizedCrew, depth: Depth) -> int:
    """Masters in a fleet must reach one total, so they use only what all see: the broker's counts."""
    if crew.share.replicas == 1:
        return crew.busy
    return min(depth.pending, crew.capacity * crew.share.replicas) if depth.leased is None else depth.leased
