"""The whole policy behind one object: tell it what happened, then ask it what to do.

The master, the simulator and the tests drive the same object. It only routes each event to the part that owns
the state in question.
"""

from collections.abc import Collection, Mapping
from typing import Literal

from queen.supervisor.config.model import Config
from queen.supervisor.policy import pushes, recollection
from queen.supervisor.policy.actions import Action, about
from queen.supervisor.policy.deploys.deploys import Deploys
from queen.supervisor.policy.deploys.layout import Layout
from queen.supervisor.policy.deploys.probation import Probation
from queen.supervisor.policy.deploys.roll import Roll
from queen.supervisor.policy.endings import Endings
from queen.supervisor.policy.observations import (
    NO_DETAILS,
    CpuTime,
    Depth,
    Exit,
    Inherited,
    QueueId,
    Report,
    Share,
    Telemetry,
)
from queen.supervisor.policy.observed.depth_schedule import DepthSchedule
from queen.supervisor.policy.passes import Passes
from queen.supervisor.policy.recollection import Recollection, TroubleRecord
from queen.supervisor.policy.sizing import sizer
from queen.supervisor.policy.sizing.contention.watch import Contention
from queen.supervisor.policy.sizing.headroom import Headroom
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.words import Refused
from queen.supervisor.policy.workers import health
from queen.supervisor.policy.workers.crew import DrainCause, Staff, Worker
from queen.supervisor.policy.workers.roster import Roster

State = Literal["running", "paused", "terminating"]


class Supervision:
    def __init__(self, config: Config, now: float) -> None:
        self.state: State = "running"
        self._actions: list[Action] = []
        self._emit = self._actions.append
        self._roster = Roster(self._emit)
        self._deploys = Deploys(config, self._roster, self._emit, now)
        self._depth_reads, self._headroom = DepthSchedule(), Headroom()
        self._contention = Contention(self._emit)
        self._passes = Passes(self._deploys, self._roster, self._depth_reads, self._contention, self._emit)
        self._endings = Endings(self._deploys, self._roster)

    # For reading only.

    @property
    def config(self) -> Config:
        return self._deploys.layout.config

    @property
    def layout(self) -> Layout:
        return self._deploys.layout

    @property
    def roll(self) -> Roll | None:
        return self._deploys.roll

    @property
    def probations(self) -> Mapping[Staff, Probation]:
        return self._deploys.probations

    @property
    def faults(self) -> Mapping[str, str]:
        """By pool, a mistake in the policy that its last pass ran into."""
        return {pool: words for (pool, _), words in self._passes.faults.items()}

    @property
    def workers(self) -> Mapping[int, Worker]:
        """Running or draining."""
        return self._roster.workers

    def pool_named(self, name: str) -> SizedPool:
        if name not in self.layout.pools:
            raise Refused(f"there is no pool {name!r}; the pools are {', '.join(self.layout.pools)}")
        return self.layout.pools[name]

    # Asking what to do.

    def tick(self, now: float) -> list[Action]:
        """To be called every `TICK` seconds."""
        self._passes.tick(running=self.state == "running", paused=self.state == "paused", now=now)
        return self._take_actions()

    def settle(self, now: float) -> list[Action]:
        """To be called after anything that should not wait for the tick."""
        self._passes.settle(running=self.state == "running", paused=self.state == "paused", now=now)
        return self._take_actions()

    def want_all_reports(self) -> None:
        """Someone is about to look at the workers, so the next pass reads them."""
        self._passes.stir(list(self.layout.crews.values()) if self.state == "running" else [])

    # What the broker said.

    def depth_read(self, queue: QueueId, answer: Depth | str, now: float) -> None:
        """A depth, or the words of a failure."""
        self._depth_reads.record_answer(queue)
        if self.state != "running" or queue not in self.layout.queues:
            return
        crew, observed = self.layout.queues[queue]
        if isinstance(answer, Depth):
            if observed.error:
                self._emit(about(queue, "info", "depth_recovered", "depth is known again"))
            observed.record_depth(answer, crew.taken, now)
            self._passes.count_leases(crew, now)
            self._passes.waking.record_depth(crew, now)
        else:
            if not observed.error:
                self._emit(
                    about(queue, "warn", "depth_unknown", f"depth is unknown, so the size is kept: {answer}")
                )
            observed.forget_depth(answer, now)
        sizer.record_observation(self.layout.pools[queue.pool], crew, now)

    def pushed(self, connection: str, queues: Collection[str], now: float) -> None:
        if self.state == "running":
            pushes.to_queues(self.layout, self._passes, connection, queues, now)

    def pushed_somewhere(self, connection: str, now: float) -> None:
        if self.state == "running":
            pushes.to_somewhere(self.layout, self._passes, connection, now)

    def share_changed(self, pool: str, share: Share) -> None:
        if pool in self.layout.pools:
            sizer.record_share(self.layout.pools[pool], share)

    def fleet_limits_read(self, pool: str, limits: Mapping[str, int]) -> None:
        """By queue, the useful sizes that the fleet's first master has published."""
        for crew in self.layout.crews_of(pool):
            sizer.record_fleet_limit(self.layout.pools[pool], crew, limits.get(crew.id.name))

    # What other masters have seen. `offset` turns the policy's time into the wall clock's.

    def recollection(self, offset: float) -> Recollection:
        return recollection.recollection_of(self.layout, self.probations, offset)

    def recall(self, earlier: Recollection, offset: float, now: float) -> None:
        """From the master before this one."""
        recollection.recall_usuals(self.layout, earlier.usuals, offset, now)
        recollection.adopt_troubles(self.layout, earlier.troubles, offset, now, hearsay=False)
        for each in earlier.probations:
            if crew := self.layout.crew_serving(each.pool, each.queue):
                self._deploys.recall(crew, each, offset, now)
        for limit in earlier.bottlenecks:
            if crew := self.layout.crew_serving(limit.pool, limit.queue):
                self._contention.recall(self.layout.pools[limit.pool], crew, limit.found)
        for crew in self.layout.crews.values():
            self._passes.review_kinds(crew, now)

    def fleet_troubles_read(
        self, pool: str, troubles: Collection[TroubleRecord], offset: float, now: float
    ) -> None:
        """All that the other masters of its fleet have now."""
        recollection.hear_of_troubles(self.layout, pool, troubles, offset, now)
        for crew in self.layout.crews_of(pool):
            self._passes.review_kinds(crew, now)

    # What the host and the workers did.

    def rang(self, version: str, now: float) -> None:
        """A worker of that version has news, and waits until it has been read."""
        self._passes.hear(version, now)

    def reports_read(self, reports: Mapping[int, Report | None], now: float) -> None:
        self._passes.record_reports(reports, now)

    def telemetry_read(self, pool: str, readings: Mapping[str, Telemetry], now: float) -> None:
        for crew in self.layout.crews_of(pool):
            for queue in crew.queues:
                runtime, tries = readings.get(queue.id.name, Telemetry(None))
                queue.record_telemetry(runtime)
                for pid, counts in tries.items():
                    if worker := self._roster.by_pid.get(pid):
                        most = crew.settings.tries
                        crew.seen.record_telemetry(
                            worker.seen, queue.id.name, counts, most, runtime or 0, now
                        )
                if tries:
                    self._passes.review_kinds(crew, now)

    def maintenance_read(self, pool: str, down: bool) -> None:
        for crew in self.layout.crews_of(pool):
            if down != crew.seen.maintenance:
                crew.seen.record_maintenance(down)
                sizer.record_change(self.layout.pools[pool])

    def memory_read(self, id: int, resident_bytes: int, now: float) -> None:
        worker = self.workers[id]
        worker.seen.record_memory(resident_bytes)
        health.check_memory(self.layout.crew_of(worker), worker, self._roster, now)

    def cores_read(self, cores: float) -> None:
        self._contention.record_cores(cores)

    def cpu_read(self, times: Mapping[int, CpuTime], now: float) -> None:
        self._contention.record_cpu(times, now)

    def headroom_read(self, free_bytes: int | None, now: float) -> None:
        elastic = [pool for pool in self.layout.pools.values() if pool.elastic]
        ceilings = {} if free_bytes is None else self._headroom.ceilings(elastic, free_bytes, now)
        for pool in self.layout.pools.values():
            sizer.record_memory_ceiling(pool, ceilings.get(pool))

    def started(self, id: int, pid: int, now: float) -> None:
        self._roster.record_start(self.workers[id], pid, now)
        self.workers[id].seen.record_start(now)

    def inherited(self, each: Inherited, report: Report | None, now: float) -> None:
        """A worker from before an upgrade. What its last `report` holds has been counted already."""
        crew = self.layout.queues[each.queue][0]
        worker = self._roster.inherit(crew, each, now)
        worker.seen.record_start(each.started_at)
        if report:
            worker.seen.record_report(report, now)
            worker.seen.take_news(NO_DETAILS, now)
        sizer.record_inherited(crew, now)

    def start_failed(self, id: int, error: str, now: float) -> None:
        self._endings.start_failed(self.workers[id], error, now)

    def withdrawn(self, id: int, now: float) -> None:
        """A start that was never attempted."""
        self._roster.withdraw(self.workers[id], now)

    def exited(self, id: int, exit: Exit, last_report: Report | None, now: float) -> None:
        self._endings.exited(worker := self.workers[id], exit, last_report, now)
        # It leaves the next job of its last one's partition to the others.
        self._passes.waking.record_jobs(self.layout.crew_of(worker), int(now - worker.seen.since < 1))

    def group_emptied(self, id: int) -> None:
        self._roster.release_helper(id)

    def handed_back(self, id: int, queue: QueueId) -> None:
        """The broker has taken back the jobs of a dead worker."""
        if queue in self.layout.queues:
            self._roster.record_hand_back(self.layout.queues[queue][0], id)
            self._passes.waking.record_jobs(self.layout.queues[queue][0], 1)

    # What the operator asked. With no `pool`, a command is for the whole master.

    def pause(self, pool: str | None, now: float) -> None:
        if pool is not None:
            self.pool_named(pool)
        elif self.state != "running":
            return
        else:
            self.state = "paused"
        self._deploys.pausing(pool, now)
        self._stop(pool, "pause", now)
        for _, queue in self.layout.queues.values() if pool is None else ():
            queue.forget_depth(None, now)

    def resume(self, pool: str | None, now: float) -> None:
        if pool is not None:
            if self.pool_named(pool).size.paused:
                sizer.begin_again(self.pool_named(pool), now, by_name=True)
            else:
                self._passes.release_brakes(self.pool_named(pool), now)
        elif self.state == "paused":
            self.state = "running"
            self._depth_reads.keep_only(())
            for each in self.layout.pools.values():
                sizer.begin_again(each, now, by_name=False)

    def terminate(self, now: float) -> None:
        if self.state != "terminating":
            self.state = "terminating"
            self._stop(None, "terminate", now)
            self._deploys.terminating(now)

    def reconfigure(
        self,
        config: Config,
        now: float,
        restarted: Collection[str] = (),
        force: bool = False,
        known_good: bool = False,
    ) -> Roll:
        """Begin a roll, or raise `Refused`. `RollEnded` follows."""
        if self.state == "terminating":
            raise Refused("the master is terminating")
        return self._deploys.begin(config, restarted, force, known_good, now)

    def _take_actions(self) -> list[Action]:
        actions = self._actions.copy()
        self._actions.clear()
        return actions

    def _stop(self, pool: str | None, cause: DrainCause, now: float) -> None:
        workers = [worker for worker in self.workers.values() if pool in (None, worker.crew.id.pool)]
        self._roster.stop(workers, cause, self.config.shutdown_grace, now)
        for name, each in self.layout.pools.items():
            if pool in (None, name):
                sizer.stop(each, by_name=pool is not None)
