"""Keeps up to date what holds each crew back: the cores, a shared bottleneck, or the broker."""

from collections.abc import Collection, Mapping

from queen.supervisor.policy.actions import Emit, ReadCpu, about
from queen.supervisor.policy.observations import CpuTime
from queen.supervisor.policy.sizing import sizer
from queen.supervisor.policy.sizing.contention.bottlenecks import bottleneck_of
from queen.supervisor.policy.sizing.contention.cores import core_limits
from queen.supervisor.policy.sizing.contention.measuring import Reading
from queen.supervisor.policy.sizing.contention.trials import Found
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.timing import TICK
from queen.supervisor.policy.workers.crew import Worker

# The crews, and the workers of each, whose CPU time is read on a tick.
MEASURED_CREWS, MEASURED_WORKERS = 8, 3
# A bottleneck that lasts is logged again this often.
NOTE_SECONDS = 600


class Contention:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._cores = 0.0
        self._measuring: dict[SizedCrew, list[Worker]] = {}

    def record_cores(self, cores: float) -> None:
        self._cores = cores

    def recall(self, pool: SizedPool, crew: SizedCrew, found: Found) -> None:
        if pool.strategy.heeds_bottlenecks and min(found) > 0:
            crew.contended.trials.recall(found)

    def ask(self, pools: Collection[SizedPool], now: float) -> None:
        """For the CPU time of a few workers of each crew that has work, a crew with a backlog first."""
        busy = [c for pool in pools for c in pool.crews if self._cores and now - c.active_at < 1]
        busy.sort(key=lambda crew: (not crew.has_backlog, crew.seen.cpu.cores_per_worker is not None))
        self._measuring = {crew: _to_measure(crew, now) for crew in busy[:MEASURED_CREWS]}
        if pids := {w.id: w.pid for workers in self._measuring.values() for w in workers if w.pid}:
            self._emit(ReadCpu(pids))

    def record_cpu(self, times: Mapping[int, CpuTime], now: float) -> None:
        busy = sum(c.seen.busy_workers if c.reporting else len(c.staff.running) for c in self._measuring)
        for crew, workers in self._measuring.items():
            if readings := [(worker.seen, times[worker.id]) for worker in workers if worker.id in times]:
                each = self._cores / max(busy, 1)
                crew.seen.cpu.record(readings, each, has_backlog=crew.has_backlog, now=now)

    def share_cores(self, pools: Collection[SizedPool], now: float) -> None:
        """Before pools are sized."""
        if not self._cores:
            return
        working = {c: pool for pool in pools for c in pool.crews if c.has_backlog or c.in_hand}
        for crew in working:
            if crew.depth and crew.workers_for(crew.depth.pending) > self._cores:
                crew.contended.first_burst_at = min(crew.contended.first_burst_at, now)
        for crew, limit in core_limits(working, self._cores, now).items():
            before, crew.contended.core_limit = crew.contended.core_limit, limit
            if (limit and limit.workers) != (before and before.workers):
                sizer.record_change(working[crew])

    def update(self, pool: SizedPool, crew: SizedCrew, now: float) -> None:
        """After the crew's reports have been read."""
        trials, before = crew.contended.trials, crew.contended.trials.limit
        crew.contended.withheld.update(crew, now)
        matters = crew.has_backlog or crew.seen.lately.load or before
        if matters and pool.strategy.heeds_bottlenecks and not pool.share.rank and crew.depth:
            trials.update(_reading(pool, crew))
        if trials.limit != before:
            sizer.record_change(pool)
        kind, at = crew.contended.noted
        if (found := crew.has_backlog and bottleneck_of(pool, crew)) and (
            found.kind != kind or now - at >= NOTE_SECONDS
        ):
            crew.contended.noted = found.kind, now
            acting = "" if pool.strategy.heeds_bottlenecks else '; only strategy = "wait" heeds that'
            self._emit(about(crew.id, "warn", "bottleneck", found.text + acting, cause=found.kind))


def _reading(pool: SizedPool, crew: SizedCrew) -> Reading:
    """In a fleet, the other masters' workers are known only by their leases."""
    depth, share, lately = crew.depth, pool.share, crew.seen.lately
    assert depth is not None
    alone, own = share.replicas == 1, lately.load if crew.reporting else crew.busy
    finishing = sum(worker.seen.in_hand > 0 for worker in crew.staff.draining.values())
    load = own * share.replicas if alone or depth.leased is None else depth.leased
    waiting = depth.pending - round(load) if depth.waiting is None else depth.waiting
    limited = crew.size.decision.reason.name in ("withheld", "put_back", "rate", "paused")
    return Reading(
        workers=crew.workers_for(crew.ready_capacity) + finishing if alone else crew.workers_for(round(load)),
        ordered=crew.size.allowed * share.replicas,
        least=max(1, pool.least_of(crew) * share.replicas),
        most=min(pool.most * share.replicas, crew.workers_for(depth.holding or depth.pending)),
        waiting=0 if limited or crew.outdated or crew.suspended or crew.brake.engaged else max(0, waiting),
        seconds=lately.seconds,
        load=load,
        own_load=own,
        finished=lately.finished,
        named=all(kind.name for kind, *_ in lately.finished) and crew.version.program.takes_turns,
        oldest_job_seconds=crew.seen.oldest_job_seconds,
        boot_seconds=crew.version.program.boot_seconds,
    )


def _to_measure(crew: SizedCrew, now: float) -> list[Worker]:
    """The oldest that have work, which stay the same from tick to tick. A boot must not pass for a job."""
    workers, leased = list(crew.staff.running.values()), crew.depth.leased if crew.depth else None
    if crew.reporting:
        workers = [w for w in workers if w.seen.proven and now - w.seen.read_at < 1.5 * TICK]
        workers = [w for w in workers if now - max(w.seen.busy_at, w.seen.since * bool(w.seen.jobs)) < 1]
    else:
        workers = [w for w in workers if (w.seen.proven if leased is None else leased >= len(workers))]
    return workers[:MEASURED_WORKERS]
