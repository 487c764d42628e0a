"""The only module that touches the policy. It gives it the time, ticks it, and hands out its actions."""

from collections.abc import Callable, Collection, Mapping

from twisted.internet.interfaces import IReactorTime
from zope.interface import implementer

from queen.supervisor.config.model import Config
from queen.supervisor.master.actions import Drain, Kill, QueueId, ReadDepth, Start
from queen.supervisor.master.interfaces import IEngine
from queen.supervisor.master.loops import Loop
from queen.supervisor.master.tree import Part
from queen.supervisor.policy import actions
from queen.supervisor.policy.cadence import TICK
from queen.supervisor.policy.headroom import limit_growth
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.launch import ForkServerLaunch
from queen.supervisor.policy.observations import Depth, Exit, Report, Share
from queen.supervisor.policy.pool import is_elastic
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.worker import Worker
from queen.supervisor.reactor import Timer
from queen.supervisor.state.documents import Document
from queen.supervisor.state.status import Identity, build_status


@implementer(IEngine)
class Engine(Part):
    def __init__(
        self,
        clock: IReactorTime,
        config: Config,
        identity: Identity,
        read_report: Callable[[int], Report | None],
    ) -> None:
        self.config = config
        self._now, self._identity = clock.seconds, identity
        self._policy = Supervision(config, lambda worker: read_report(worker.id), self._now())
        self._workers: dict[int, Worker] = {}
        self._reading: dict[QueueId, Lane] = {}
        self._ticks, self._settling = Loop(clock, self._tick), Timer(clock, self.settle)
        self._first_tick = Timer(clock, lambda: self._ticks.start(TICK))
        self._ticked_at = self._now()

    def startService(self) -> None:
        # In the reactor's next turn, when the services that carry out actions have started too.
        self._first_tick.within(0)

    def stopService(self) -> None:
        self._ticks.stop()

    @property
    def state(self) -> str:
        return self._policy.state

    @property
    def paused_pools(self) -> Collection[str]:
        return [name for name, pool in self._policy.layout.pools.items() if pool.paused]

    @property
    def stalled_seconds(self) -> float:
        return self._now() - self._ticked_at if self._ticks.failing else 0

    def watched_pools(self) -> Collection[str]:
        return [name for name, pool in self._policy.layout.pools.items() if pool.watched]

    def running_workers(self) -> list[tuple[int, int, QueueId]]:
        running = (worker for worker in self._workers.values() if worker.id in worker.lane.running)
        return [(worker.id, worker.pid, QueueId(*worker.lane.key)) for worker in running if worker.pid]

    def can_grow(self) -> bool:
        return any(map(is_elastic, self.config.pools.values()))

    def status(self, epoch: float, stopped: bool) -> Document:
        return build_status(self._policy, self._identity, self._now(), epoch, stopped=stopped)

    def depth_read(self, queue: QueueId, depth: Depth) -> None:
        if lane := self._reading.pop(queue, None):
            self._policy.depth_read(lane, depth, self._now())

    def depth_failed(self, queue: QueueId, error: str) -> None:
        if lane := self._reading.pop(queue, None):
            self._policy.depth_failed(lane, error, self._now())

    def pushed(self, connection: str, queues: Collection[str]) -> None:
        self._policy.pushed(connection, queues, self._now())
        self.settle_soon()

    def pushed_somewhere(self, connection: str) -> None:
        self._policy.pushed_somewhere(connection, self._now())
        self.settle_soon()

    def share_changed(self, pool: str, share: Share) -> None:
        # A reload may have dropped the pool while the call was out.
        if pool in self._policy.config.pools:
            self._policy.share_changed(pool, share)
            self.settle_soon()

    def runtimes_read(self, pool: str, runtimes: Mapping[str, float]) -> None:
        self._policy.runtimes_read(pool, runtimes)

    def memory_read(self, worker: int, resident_bytes: int) -> None:
        if (known := self._workers.get(worker)) and worker in known.lane.running:
            self._policy.memory_read(known, resident_bytes, self._now())

    def headroom_read(self, free_bytes: int | None) -> None:
        elastic = [pool for pool in self._policy.layout.pools.values() if is_elastic(pool.config)]
        limit_growth(elastic, free_bytes, self._now())

    def started(self, worker: int, pid: int) -> None:
        self._policy.started(self._workers[worker], pid, self._now())

    def start_failed(self, worker: int, error: str) -> None:
        self._policy.start_failed(self._workers.pop(worker), error, self._now())
        self.settle_soon()

    def withdrawn(self, worker: int) -> None:
        self._policy.withdrawn(self._workers.pop(worker))
        self.settle_soon()

    def exited(self, worker: int, exit: Exit) -> None:
        self._policy.exited(self._workers[worker], exit, self._now())
        self.settle_soon()

    def group_emptied(self, worker: int) -> None:
        self._policy.group_emptied(self._workers.pop(worker))
        self.settle_soon()

    def pause(self, pool: str | None) -> None:
        if pool is None:
            self._policy.pause(self._now())
        else:
            self._policy.pause_pool(pool, self._now())
        self._changed()

    def resume(self, pool: str | None) -> None:
        if pool is None:
            self._policy.resume(self._now())
        else:
            self._policy.resume_pool(pool, self._now())
        self._changed()

    def terminate(self) -> int:
        self._policy.terminate(self._now())
        self._changed()
        return len(self._policy.roster.draining)

    def require_pool(self, name: str) -> None:
        self._policy.pool_named(name)

    def reconfigure(
        self, config: Config, restarted: Collection[str], force: bool
    ) -> tuple[int, set[ForkServerLaunch]]:
        roll = self._policy.reconfigure(config, self._now(), restarted, force)
        return roll.total, {lane.launch.fork_server for lane in roll.lanes if lane.launch.fork_server}

    def settle(self) -> None:
        self._perform(self._policy.settle(self._now()))

    def settle_soon(self, seconds: float = 0) -> None:
        """Many events in one turn of the reactor share one pass."""
        self._settling.within(seconds)

    def _tick(self) -> None:
        self.parent.tell(lambda part: part.on_tick())
        self._perform(self._policy.tick(self._now()))
        self._ticked_at = self._now()

    def _changed(self) -> None:
        self.config = self._policy.config
        self.parent.tell(lambda part: part.on_change())
        self.settle_soon()

    def _perform(self, decided: list[actions.Action]) -> None:
        if self._policy.config is not self.config:
            self._changed()
        for action in decided:
            self.parent.perform(self._as_value(action))

    def _as_value(self, action: actions.Action) -> object:
        match action:
            case actions.Start(worker):
                self._workers[worker.id] = worker
                return Start(worker.id, worker.launch, QueueId(*worker.lane.key))
            case actions.Drain(worker):
                return Drain(worker.id)
            case actions.Kill(worker):
                return Kill(worker.id)
            case actions.ReadDepth(lane):
                self._reading[queue := QueueId(*lane.key)] = lane
                return ReadDepth(queue, lane.pool.connection, lane.pool.consumer_group)
        return action
