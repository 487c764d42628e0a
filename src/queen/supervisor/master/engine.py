"""The only module that touches the policy. It gives it the time, ticks it, and hands out its actions."""

import time
from collections.abc import Collection, Mapping

from twisted.internet.interfaces import IReactorTime
from zope.interface import implementer

from queen.supervisor.config.model import Config
from queen.supervisor.master.interfaces import IFleet, IWorkers
from queen.supervisor.master.loops import Loop, log_fault
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Action, Fault, ReadReports
from queen.supervisor.policy.launch import ForkServerLaunch, Launch
from queen.supervisor.policy.observations import CpuTime, Depth, Exit, Inherited, QueueId, Share, Telemetry
from queen.supervisor.policy.recollection import Recollection, TroubleRecord
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK
from queen.supervisor.policy.words import Refused
from queen.supervisor.policy.workers.waking import awaits_jobs, can_be_woken
from queen.supervisor.reactor import Timer
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.reports import Reports
from queen.supervisor.state.status import Identity, build_status


@implementer(IFleet, IWorkers)
class Engine(Part):
    def __init__(
        self,
        clock: IReactorTime,
        config: Config,
        identity: Identity,
        reports: Reports,
        paused: Collection[str | None] = (),
    ) -> None:
        """`paused` names the pools that begin so, with None for the whole master."""
        self.config = config
        self._now, self._identity = clock.seconds, identity
        self._policy, self._reports = Supervision(config, self._now()), reports
        for pool in paused:
            self._policy.pause(pool, self._now())
        reports.hide_secrets_of(config)
        self._ticks, self._settling = Loop(clock, self._tick), Timer(clock, self.settle)
        self._first_tick = Timer(clock, lambda: self._ticks.start(TICK))
        self._ticked_at = self._now()

    def startService(self) -> None:
        # In the reactor's next turn, when the services that carry out actions have started too.
        self._first_tick.within(0)

    def stopService(self) -> None:
        self._ticks.stop()

    def hand_over(self, handover: Handover) -> None:
        layout, handover.reports = self._policy.layout, self._reports.as_last_read()
        handover.depths = [(id, queue.depth) for id, (_, queue) in layout.queues.items() if queue.depth]
        for worker in [each for each in self._policy.workers.values() if each.pid]:
            queue, settings = layout.crew_of(worker).id, worker.crew.settings
            if queue not in layout.queues:
                raise Refused(
                    f"workers of the removed {queue.pool}/{queue.name} are still leaving; try again later"
                )
            drained_at, release = (
                worker.drained_at if worker.drain_cause else None,
                worker.crew.version.launch.release,
            )
            handover.workers.append(
                Inherited(
                    worker.id,
                    worker.pid or 0,
                    queue,
                    worker.started_at,
                    drained_at,
                    release,
                    settings.timeout,
                )
            )

    def take_over(self, handover: Handover) -> None:
        for each in handover.workers:
            self._policy.inherited(
                each, self._reports.parse(each.id, handover.reports.get(each.id, b"")), self._now()
            )
        # So that the first status is as ready as the last.
        for queue, depth in handover.depths:
            self.depth_read(queue, depth)

    def version_of(self, worker: int) -> tuple[str, Launch]:
        version = self._policy.workers[worker].crew.version
        return version.key, version.launch

    @property
    def state(self) -> str:
        return self._policy.state

    @property
    def paused_pools(self) -> Collection[str]:
        return [name for name, pool in self._policy.layout.pools.items() if pool.size.paused]

    @property
    def stalled_seconds(self) -> float:
        return self._now() - self._ticked_at if self._ticks.failing else 0

    def watched_pools(self) -> Collection[str]:
        pools = self._policy.layout.pools
        return [name for name, pool in pools.items() if pool.watched or any(map(can_be_woken, pool.crews))]

    def awaited_queues(self, connection: str) -> Collection[str]:
        crews = self._policy.layout.crews_on(connection)
        return {name for crew in crews if awaits_jobs(crew, self._now()) for name in crew.queue_names}

    def unfit_pools(self) -> Collection[str]:
        return [name for name, pool in self._policy.layout.pools.items() if not pool.can_serve]

    def lacks_outcomes(self) -> bool:
        """Whether jobs wait for workers of whose failures only telemetry can tell."""
        crews = self._policy.layout.crews.values()
        return any(
            c.version.launch.laravel and not c.version.program.detailed and c.has_backlog for c in crews
        )

    def useful_sizes(self) -> dict[str, Mapping[str, int]]:
        return {
            name: {crew.id.name: most for crew in pool.crews if (most := crew.contended.trials.limit)}
            for name, pool in self._policy.layout.pools.items()
            if pool.size.share.rank == 0 and pool.size.share.replicas > 1
        }

    def pools_that_follow(self) -> list[str]:
        return [
            name
            for name, pool in self._policy.layout.pools.items()
            if pool.size.share.rank and pool.strategy.heeds_bottlenecks
            if any(crew.has_backlog or crew.size.fleet_limit for crew in pool.crews)
        ]

    def fleet_limits_read(self, pool: str, limits: Mapping[str, int]) -> None:
        self._policy.fleet_limits_read(pool, limits)

    def recollection(self) -> Recollection:
        return self._policy.recollection(time.time() - self._now())

    def recall(self, earlier: Recollection) -> None:
        self._policy.recall(earlier, time.time() - self._now(), self._now())

    def fleet_troubles_read(self, pool: str, troubles: Collection[TroubleRecord]) -> None:
        self._policy.fleet_troubles_read(pool, troubles, time.time() - self._now(), self._now())
        self.settle_soon()

    def rang(self, versions: Collection[str]) -> None:
        for version in versions:
            self._policy.rang(version, self._now())
        self.settle()

    def running_workers(self) -> list[tuple[int, int, QueueId]]:
        """The id, pid and queue of each."""
        workers = self._policy.workers.values()
        return [(w.id, w.pid, w.crew.id) for w in workers if w.pid and not w.drain_cause]

    def can_grow(self) -> bool:
        return any(pool.elastic for pool in self._policy.layout.pools.values())

    def status(self, epoch: float, stopped: bool) -> Document:
        return build_status(self._policy, self._identity, self._now(), epoch, stopped=stopped)

    def depth_read(self, queue: QueueId, answer: Depth | str) -> None:
        self._policy.depth_read(queue, answer, self._now())

    def pushed(self, connection: str, queues: Collection[str]) -> None:
        self._policy.pushed(connection, queues, self._now())
        self.settle_soon()

    def pushed_somewhere(self, connection: str) -> None:
        self._policy.pushed_somewhere(connection, self._now())
        self.settle_soon()

    def share_changed(self, pool: str, share: Share) -> None:
        self._policy.share_changed(pool, share)
        self.settle_soon()

    def telemetry_read(self, pool: str, readings: Mapping[str, Telemetry]) -> None:
        # Until a first report is read, a program that counts its own tries would be counted twice.
        if any(each.tries for each in readings.values()) and not all(
            crew.version.program.booted for crew in self._policy.pool_named(pool).crews
        ):
            self.read_all_reports()
        self._policy.telemetry_read(pool, readings, self._now())

    def maintenance_read(self, pool: str, down: bool) -> None:
        self._policy.maintenance_read(pool, down)

    def cores_read(self, cores: float) -> None:
        self._policy.cores_read(cores)

    def cpu_read(self, times: Mapping[int, CpuTime]) -> None:
        self._policy.cpu_read(times, self._now())

    def handed_back(self, worker: int, queue: QueueId) -> None:
        self._policy.handed_back(worker, queue)

    def read_all_reports(self) -> None:
        self._policy.want_all_reports()
        self.settle()

    def memory_read(self, worker: int, resident_bytes: int) -> None:
        if worker in self._policy.workers:
            self._policy.memory_read(worker, resident_bytes, self._now())

    def headroom_read(self, free_bytes: int | None) -> None:
        self._policy.headroom_read(free_bytes, self._now())

    def started(self, worker: int, pid: int) -> None:
        self._policy.started(worker, pid, self._now())

    def start_failed(self, worker: int, error: str) -> None:
        self._policy.start_failed(worker, error, self._now())
        self.settle_soon()

    def withdrawn(self, worker: int) -> None:
        self._policy.withdrawn(worker, self._now())
        self.settle_soon()

    def exited(self, worker: int, exit: Exit) -> None:
        self._policy.exited(worker, exit, self._reports.read_last(worker), self._now())
        self.settle_soon()

    def group_emptied(self, worker: int) -> None:
        self._policy.group_emptied(worker)
        self.settle_soon()

    def pause(self, pool: str | None) -> None:
        self._policy.pause(pool, self._now())
        self._changed()

    def resume(self, pool: str | None) -> None:
        self._policy.resume(pool, self._now())
        self._changed()

    def terminate(self) -> int:
        """Returns how many workers are draining."""
        self._policy.terminate(self._now())
        self._changed()
        return len(self._policy.workers)

    def require_pool(self, name: str) -> None:
        self._policy.pool_named(name)

    def reconfigure(
        self, config: Config, restarted: Collection[str], force: bool, known_good: bool
    ) -> tuple[int, set[ForkServerLaunch]]:
        """Begin a roll. Returns how many workers it replaces, and the fork servers that it tries."""
        roll = self._policy.reconfigure(config, self._now(), restarted, force, known_good)
        return roll.total, {
            server for crew in roll.crews.values() if (server := crew.version.launch.fork_server)
        }

    def settle(self) -> None:
        self._perform(self._policy.settle(self._now()))

    def settle_soon(self, seconds: float = 0) -> None:
        """Many events in one turn of the reactor share one pass."""
        self._settling.within(seconds)

    def _tick(self) -> None:
        self.parent.tick(self._now())
        self._perform(self._policy.tick(self._now()))
        self._ticked_at = self._now()

    def _changed(self) -> None:
        self.config = self._policy.config
        self._reports.hide_secrets_of(self.config)
        self.parent.tell(lambda part: part.on_change())
        self.settle_soon()

    def _perform(self, actions: list[Action]) -> None:
        if self._policy.config is not self.config:
            self._changed()
        for action in actions:
            if isinstance(action, ReadReports):
                self._policy.reports_read({id: self._reports.read(id) for id in action.workers}, self._now())
                self.settle()
            elif isinstance(action, Fault):
                log_fault(action.error)
            else:
                self.parent.perform(action)
