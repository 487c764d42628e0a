"""Keeps each crew's two limits of contention up to date: the cores, and its useful size."""

from collections.abc import Collection, Mapping

from queen.supervisor.policy.actions import Emit, ReadCpu, about
from queen.supervisor.policy.observations import CpuTime
from queen.supervisor.policy.sizing import sizer
from queen.supervisor.policy.sizing.contention.bottlenecks import bottleneck_of, reading_of
from queen.supervisor.policy.sizing.contention.cores import core_limits
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.workers.crew import Staff, Worker

# The workers of one crew, and of all, whose CPU time is read on a tick.
MEASURED_PER_CREW = 3
MEASURED_PER_TICK = 24
# A worker that reports nothing is taken to have booted after this long.
SILENT_BOOT_SECONDS = 0.5
# A bottleneck that lasts is logged again this often.
NOTE_SECONDS = 600


class Contention:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._cores: float | None = None
        self._measuring: dict[SizedCrew, list[Worker]] = {}
        # For each crew with a backlog: when it was last read, and its total time in jobs then.
        self._last: dict[Staff, tuple[float, float]] = {}
        self._noted: dict[Staff, tuple[str, float]] = {}

    def record_cores(self, cores: float) -> None:
        self._cores = cores

    def ask(self, pools: Collection[SizedPool], now: float) -> None:
        """For the CPU time of a few workers of each crew that has work, a crew with a backlog first."""
        busy = (
            [c for pool in pools for c in pool.crews if c.staff.running and now - c.active_at < 1]
            if self._cores
            else []
        )
        busy.sort(key=lambda crew: (not crew.has_backlog, crew.seen.cpu.cores_per_worker is not None))
        self._measuring = {
            crew: _to_measure(crew, now) for crew in busy[: MEASURED_PER_TICK // MEASURED_PER_CREW]
        }
        if pids := {w.id: w.pid for workers in self._measuring.values() for w in workers if w.pid}:
            self._emit(ReadCpu(pids))

    def record_cpu(self, times: Mapping[int, CpuTime], now: float) -> None:
        assert self._cores is not None
        busy = sum(
            crew.seen.busy_workers if crew.reporting else len(crew.staff.running) for crew in self._measuring
        )
        for crew, workers in self._measuring.items():
            readings = [(worker.seen, times[worker.id]) for worker in workers if worker.id in times]
            crew.seen.cpu.record(readings, self._cores / max(busy, 1), has_backlog=crew.has_backlog, now=now)

    def share_cores(self, pools: Collection[SizedPool], now: float) -> None:
        """Before pools are sized."""
        if not self._cores:
            return
        working = {c: pool for pool in pools for c in pool.crews if c.has_backlog or c.in_hand}
        for crew in working:
            sizer.record_burst(crew, self._cores, now)
        for crew, limit in core_limits(working, self._cores, now).items():
            sizer.record_core_limit(working[crew], crew, limit)

    def update(self, pool: SizedPool, crew: SizedCrew, now: float) -> None:
        """After the crew's reports have been read."""
        depth, useful = crew.depth, crew.size.useful
        if depth is None or not (depth.waiting or crew.staff in self._last or useful.limit):
            return
        at, job_seconds = self._last.pop(crew.staff, (now, 0))
        if depth.waiting:
            self._last[crew.staff] = now, crew.seen.job_seconds
        own = crew.reporting and pool.size.share.replicas == 1
        load = (crew.seen.job_seconds - job_seconds) / (now - at) if own and now > at else depth.leased or 0
        before = useful.limit
        crew.size.withheld.update(crew, now)
        if pool.size.share.rank == 0:
            useful.update(reading_of(pool, crew, load), now, may_act=pool.strategy.anticipates)
        if useful.limit != before:
            sizer.record_change(pool)
        self._say(pool, crew, now)

    def _say(self, pool: SizedPool, crew: SizedCrew, now: float) -> None:
        found, (kind, at) = bottleneck_of(pool, crew), self._noted.get(crew.staff, ("", now))
        if found and not crew.size.useful.is_trying and (found.kind != kind or now - at >= NOTE_SECONDS):
            self._noted[crew.staff] = found.kind, now
            acting = "" if pool.strategy.anticipates else '; only strategy = "wait" holds a pool to that'
            self._emit(about(crew.id, "warn", "bottleneck", found.text + acting, cause=found.kind))


def _to_measure(crew: SizedCrew, now: float) -> list[Worker]:
    """The oldest that have work, which stay the same from tick to tick."""
    chosen = []
    for worker in crew.staff.running.values():
        seen = worker.seen
        working = seen.proven and now - max(seen.busy_at, seen.since * bool(seen.jobs)) < 1
        if working if seen.report else now - worker.started_at > SILENT_BOOT_SECONDS and not crew.reporting:
            chosen.append(worker)
            if len(chosen) == MEASURED_PER_CREW:
                break
    return chosen
