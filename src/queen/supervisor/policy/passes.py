"""One pass of the policy: reports, then depth reads, then sizes, then starts and drains.

A stage that lacks reports asks for them and ends the call. The next call takes the pass up again.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from queen.supervisor.policy.actions import Emit, Fault, ReadDepth, ReadReports, about
from queen.supervisor.policy.deploys.deploys import Deploys
from queen.supervisor.policy.observations import QueueId, Report
from queen.supervisor.policy.observed.depth_schedule import DepthSchedule
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing import sizer, steps
from queen.supervisor.policy.sizing.contention.watch import Contention
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.timing import TICK
from queen.supervisor.policy.workers import drains, health
from queen.supervisor.policy.workers.braking import Braking
from queen.supervisor.policy.workers.crew import Crew, Worker
from queen.supervisor.policy.workers.reconcile import Order, reconcile
from queen.supervisor.policy.workers.report_schedule import Interest, ReportSchedule, Request
from queen.supervisor.policy.workers.roster import Roster
from queen.supervisor.policy.workers.waking import Waking

# Reports this fresh are not read again for a depth answer.
FRESH_SECONDS = 0.05
# Each thing that workers say they cannot do is logged once, up to this many.
MOST_PROBLEMS = 1000


class Passes:
    def __init__(
        self, deploys: Deploys, roster: Roster, depth_reads: DepthSchedule, contention: Contention, emit: Emit
    ) -> None:
        self._deploys, self._roster, self._depth_reads, self._emit = deploys, roster, depth_reads, emit
        self._report_reads, self._layout = ReportSchedule(), deploys.layout
        self._braking, self._contention = Braking(roster, emit), contention
        self.waking = Waking(emit)
        self._request: Request | None = None
        # To be read by the next call, such as those whose one sampled worker has changed.
        self._stirred: list[Crew] = []
        self._on_tick = False
        # By pool and stage, the last mistake that the policy ran into, until that stage next goes well.
        self.faults: dict[tuple[str, str], str] = {}
        self._problems: set[tuple[QueueId, str]] = set()
        # Pools whose depth this pass has asked for.
        self._awaited: set[str] | None = None

    def tick(self, *, running: bool, paused: bool, now: float) -> None:
        self._on_tick = True
        interests = self._interests(now) if running else []
        request = self._report_reads.for_tick(interests, self._roster.leaving.values(), now)
        if not self._ask(request if any(request) else None):
            self.settle(running=running, paused=paused, now=now)

    def settle(self, *, running: bool, paused: bool, now: float) -> None:
        self._follow_layout()
        stirred, self._stirred = [*self._stirred, *self.waking.to_read(now)], []
        if stirred and self._ask(self._report_reads.for_crews(stirred)):
            return
        self.waking.wake(now)
        if self._on_tick:
            self._on_tick = False
            self._kill_overdue(now)
            if running:
                self._awaited = self._read_depths(now)
                self._contention.ask(self._layout.pools.values(), now)
        short = None
        if running:
            if not self._resize(now):
                return
            if orders := self._orders(now):
                # Only fresh reports say which workers are the cheapest to lose.
                surplus = [crew for crew, order in orders.items() if len(crew.staff.running) > order.size]
                if self._ask(self._report_reads.for_crews(surplus, urgent=True)):
                    return
                short = reconcile(orders, self._roster, self._layout.config.process_limit, now)
                for crew in orders:
                    self._guard(crew.id.pool, "turns", partial(self._braking.tell, crew, now))
        if self._deploys.advance(short, paused, now):
            self.settle(running=running, paused=paused, now=now)
            return
        self._awaited = None
        self._report_reads.end_pass()

    def record_reports(self, reports: Mapping[int, Report | None], now: float) -> None:
        assert self._request is not None
        (crews, samples, draining), self._request = self._request, None
        for worker in draining:
            worker.crew.seen.record_report(worker.seen, reports[worker.id], now)
        self._stirred = [crew for crew, worker in samples.items() if reports[worker.id] != worker.seen.report]
        for crew, workers in crews.items():
            self._guard(crew.id.pool, "reports", partial(self._record_crew, crew, workers, reports, now))

    def stir(self, crews: Sequence[Crew]) -> None:
        self._stirred += [crew for crew in crews if crew not in self._stirred]

    def hear(self, key: str, now: float) -> None:
        for crew in self._deploys.layout.crews.values():
            for version in crew.staff.all_versions():
                if version.key == key:
                    self._braking.hear(version, now)
                    self.stir([crew])

    def review_kinds(self, crew: Crew, now: float) -> None:
        crew.seen.judge_kinds([worker.seen for worker in crew.staff.everyone()], now)
        if self._braking.update(crew, now):
            pool = self._deploys.layout.pools[crew.id.pool]
            sizer.record_change(pool)
            self._braking.relieve(crew, pool.room_for_relief, now)
        self._deploys.watch(crew, now)

    def count_leases(self, crew: Crew, now: float) -> None:
        """Only a depth and reports of the same moment can be compared."""
        if crew.reporting and crew.depth and abs(crew.depth_at - crew.seen.counted_at) <= TICK / 2:
            alone = crew.share.replicas == 1
            expiry = max(queue.recovered_at for queue in crew.queues) + crew.settings.retry_after
            crew.seen.lost_leases.record(crew.unheld_leases(now) if alone else 0, expiry, now)

    def release_brakes(self, pool: SizedPool, now: float) -> None:
        for crew in pool.crews:
            self._braking.release(crew, now)
        sizer.record_change(pool)

    def wake(self, pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, now: float) -> None:
        """A push to a quiet queue is read at once; a busy queue's waits for the coming tick."""
        self._depth_reads.record_push(queue.id)
        empty = queue.depth is not None and not queue.depth.pending
        quiet = not crew.staff.running or (empty and not pool.strategy.has_load(crew))
        if quiet and self._wants_depth(pool, crew, queue, steps.may_grow_when_woken(pool, now)):
            for each in self._depth_reads.early([queue.id], self._deploys.layout.config.poll_interval, now):
                self._emit(ReadDepth(each))

    def _guard(self, pool: str, stage: str, step: Callable[[], None]) -> None:
        """A mistake in one pool's pass must not stop the other pools, or the replacing of workers."""
        try:
            step()
        except Exception as error:
            if (pool, stage) not in self.faults:
                self._emit(Fault(pool, error))
            self.faults[pool, stage] = repr(error)
        else:
            self.faults.pop((pool, stage), None)

    def _record_crew(
        self, crew: Crew, workers: list[Worker], reports: Mapping[int, Report | None], now: float
    ) -> None:
        layout = self._deploys.layout
        for worker in workers:
            crew.seen.record_report(worker.seen, reports[worker.id], now)
        crew.seen.count([worker.seen for worker in workers], now)
        for words in crew.seen.problems:
            if (crew.id, words) not in self._problems and len(self._problems) < MOST_PROBLEMS:
                self._problems.add((crew.id, words))
                self._emit(about(crew.id, "warn", "worker_problem", words))
        health.check_crew(crew, workers, self._roster, layout.config.shutdown_grace, now)
        self.review_kinds(crew, now)
        pool, sized = layout.pools[crew.id.pool], layout.crews[crew.staff]
        self.count_leases(crew, now)
        self._contention.update(pool, sized, now)
        sizer.record_observation(pool, sized, now)

    def _ask(self, request: Request | None) -> bool:
        if request is not None:
            self._request = request
            self._emit(ReadReports(request.ids))
        return request is not None

    def _follow_layout(self) -> None:
        if self._layout is not self._deploys.layout:
            self._layout = self._deploys.layout
            self._depth_reads.keep_only(self._layout.queues)
            for pool in self._layout.pools.values():
                sizer.record_change(pool)

    def _interests(self, now: float) -> list[tuple[Crew, Interest]]:
        rolling = self._deploys.roll.crews if self._deploys.roll else ()
        interests: list[tuple[Crew, Interest]] = []
        for pool in self._deploys.layout.pools.values():
            watched = pool.watched
            for crew in pool.crews:
                blind = crew.queues[0].error and crew.reporting and crew.seen.saturated_since <= now
                if crew.staff in rolling or crew.brake.alert or crew.seen.kinds.alert or blind:
                    interests.append((crew, "all"))
                else:
                    interests.append((crew, pool.strategy.wants_reports(crew, now) if watched else "none"))
        return interests

    def _orders(self, now: float) -> dict[Crew, Order]:
        """For each crew that may have workers to start or to drain, the most urgent first."""
        orders, roll = {}, self._deploys.roll
        for crew in self._layout.crews.values():
            size = crew.size.allowed + (crew.size.allowed > 0 and health.needs_a_stand_in(crew, now))
            if roll and crew.staff in roll.crews:
                orders[crew] = Order(size, roll.new_workers(crew))
            elif len(crew.staff.running) != size:
                orders[crew] = Order(size)
        return {crew: orders[crew] for crew in sorted(orders, key=lambda c: c.urgency(len(c.staff.running)))}

    def _kill_overdue(self, now: float) -> None:
        grace = self._layout.config.shutdown_grace
        for worker in self._roster.leaving.values():
            if reason := drains.why_overdue(self._layout.crew_of(worker), worker, grace, now):
                self._roster.kill(worker, reason, now)

    def _read_depths(self, now: float) -> set[str]:
        poll_interval = self._layout.config.poll_interval
        reads = self._depth_reads.regular(self._layout.queues, poll_interval, now)
        wanted: list[QueueId] = []
        for pool in self._layout.pools.values():
            if pool.watched:
                may_grow = steps.may_grow_when_woken(pool, now)
                wanted += [
                    q.id for c in pool.crews for q in c.queues if self._wants_depth(pool, c, q, may_grow)
                ]
        if wanted:
            reads += self._depth_reads.early(wanted, poll_interval, now)
        for queue in reads:
            self._emit(ReadDepth(queue))
        return {queue.pool for queue in reads}

    def _wants_depth(self, pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, may_grow: bool) -> bool:
        if queue.depth is None or pool.size.paused:
            return False
        pushed = queue.id in self._depth_reads.pushed_to
        return pool.strategy.wants_depth(crew, queue, pushed=pushed, may_grow=may_grow)

    def _resize(self, now: float) -> bool:
        """False if it has had to ask for reports first."""
        if not any(map(sizer.has_work, self._layout.pools.values())):
            return True
        coordinated = self._layout.config.coordination is not None
        # Between ticks, a pool that takes limited steps waits for every answer that is out.
        out = {queue.pool for queue in self._depth_reads.in_flight} if self._awaited is None else ()
        pools = [
            pool
            for name, pool in self._layout.pools.items()
            # The answers to this tick's reads are a moment away, so sizing waits, unless the broker is slow.
            if (name not in (self._awaited or ()) or now - pool.size.sized_at > 1.5 * TICK)
            and sizer.is_ready(pool, coordinated=coordinated, answers_awaited=name in out, now=now)
        ]
        stale = [crew for pool in pools if pool.size.stale for crew in pool.crews]
        if self._ask(
            self._report_reads.for_crews([c for c in stale if c.depth_at - c.seen.counted_at > FRESH_SECONDS])
        ):
            return False
        if stale:
            self._contention.share_cores(self._layout.pools.values(), now)
        for pool in pools:
            self._guard(pool.settings.name, "size", partial(sizer.resize, pool, self._emit, now))
        return True
