"""Upstream's two strategies: one worker for each so much unfinished work in the pool."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Depth, Share
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.size import UNBOUNDED, Demand, SizedCrew
from queen.supervisor.policy.sizing.strategy import Claim, Round, Strategy, by_priority


class Proportional(Strategy):
    @abstractmethod
    def work_per_job(self, pool: Pool, queue: ObservedQueue) -> float: ...

    @abstractmethod
    def work_per_worker(self, pool: Pool) -> float: ...

    def demand(self, crew: SizedCrew, depth: Depth, turn: int, now: float) -> Demand:
        pool, weight, reachable = crew.settings, 0.0, 0.0
        for queue in crew.queues:
            if own := queue.depth:
                work = own.pending * self.work_per_job(pool, queue)
                usable = math.inf if own.holding is None else crew.workers_for(own.holding)
                weight, reachable = weight + work, reachable + min(work, usable * self.work_per_worker(pool))
        if crew.seen.kinds.alert and crew.has_backlog:
            # A worker whose try hangs is no capacity.
            stuck = (
                sum(kind.overdue for kind in crew.seen.kinds) / pool.concurrency * self.work_per_worker(pool)
            )
            weight, reachable = weight + stuck, reachable + stuck
        return Demand(
            weight=weight,
            reachable=reachable,
            usable=None if depth.holding is None else crew.workers_for(depth.holding),
            asked=self._workers_for(pool, weight),
            wanted=crew.share.of(self._workers_for(pool, reachable)),
        )

    def total(self, pool: Pool, claims: Sequence[Claim], share: Share) -> int:
        pressure, unused_floors = 0.0, 0
        for claim in claims:
            most = math.inf if claim.ceiling is None else claim.ceiling * share.replicas
            pressure += min(claim.demand.reachable, most * self.work_per_worker(pool))
            unused_floors += max(0, claim.floor - share.of(claim.demand.asked))
        # Upstream takes per-queue minima out of the total. They must not come out of one that caps have cut.
        uncapped = self._workers_for(pool, sum(claim.demand.weight for claim in claims))
        asked = min(share.of(uncapped), share.of(self._workers_for(pool, pressure)) + unused_floors)
        backlogged = sum(claim.demand.weight > 0 for claim in claims) if pool.balance == "auto" else 0
        return max(asked, math.ceil(backlogged / share.replicas))

    def rounds(self, claims: Sequence[Claim], *, full: bool) -> Iterator[Round]:
        demands = [claim.demand for claim in claims]
        weights = tuple(max(demand.weight, 1) for demand in demands)
        usable = [UNBOUNDED if demand.usable is None else demand.usable for demand in demands]
        for tier in by_priority(claims)[:-1] if full else ():
            yield [min(demands[i].asked, usable[i]) * member for i, member in enumerate(tier)], weights
        yield usable, weights

    def _workers_for(self, pool: Pool, work: float) -> int:
        """Work that overflows asks for more than any pool may have."""
        return math.ceil(min(work / self.work_per_worker(pool), UNBOUNDED))


class BySize(Proportional):
    def work_per_job(self, pool: Pool, queue: ObservedQueue) -> float:
        return 1

    def work_per_worker(self, pool: Pool) -> float:
        return pool.target_jobs_per_process

    def purpose(self, crew: SizedCrew) -> str:
        return f"at target_jobs_per_process = {crew.settings.target_jobs_per_process}"


class ByTime(Proportional):
    def work_per_job(self, pool: Pool, queue: ObservedQueue) -> float:
        return queue.telemetry_runtime or pool.default_runtime_seconds

    def work_per_worker(self, pool: Pool) -> float:
        return pool.target_clear_seconds * pool.concurrency

    def purpose(self, crew: SizedCrew) -> str:
        pool, each = crew.settings, round(self.work_per_job(crew.settings, crew.queues[0]), 4)
        return f"to clear it in target_clear_seconds = {pool.target_clear_seconds:g}, at {each:.3g} s a job"
