"""Ticks the policy, and hands out its actions. The other services tell `policy` what they have seen."""

import time
from collections.abc import Collection, Mapping

from twisted.internet.interfaces import IReactorTime
from zope.interface import implementer

from queen.supervisor.config.model import Config
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.loops import Loop, log_fault
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Action, Fault, ReadReports
from queen.supervisor.policy.observations import Inherited, Share
from queen.supervisor.policy.recollection import Recollection, TroubleRecord
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK
from queen.supervisor.policy.words import Refused
from queen.supervisor.policy.workers.waking import awaits_jobs, can_be_woken
from queen.supervisor.reactor import Timer
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.reports import Reports


@implementer(IView)
class Engine(Part):
    def __init__(
        self, clock: IReactorTime, config: Config, reports: Reports, paused: Collection[str | None] = ()
    ) -> None:
        """`paused` names the pools that begin so, with None for the whole master."""
        self.config, self.policy = config, Supervision(config, clock.seconds())
        self._now, self._reports = clock.seconds, reports
        for pool in paused:
            self.policy.pause(pool, self._now())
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
        layout, handover.reports = self.policy.layout, self._reports.as_last_read()
        handover.depths = [(id, queue.depth) for id, (_, queue) in layout.queues.items() if queue.depth]
        for worker in self.policy.workers.values():
            if pid := worker.pid:
                if (queue := layout.crew_of(worker).id) not in layout.queues:
                    where = f"{queue.pool}/{queue.name}"
                    raise Refused(f"workers of the removed {where} are still leaving; try again later")
                drained_at = worker.drained_at if worker.drain_cause else None
                release, timeout = worker.crew.version.launch.release, worker.crew.settings.timeout
                inherited = Inherited(worker.id, pid, queue, worker.started_at, drained_at, release, timeout)
                handover.workers.append(inherited)

    def take_over(self, handover: Handover) -> None:
        for each in handover.workers:
            report = self._reports.parse(each.id, handover.reports.get(each.id, b""))
            self.policy.inherited(each, report, self._now())
        # So that the first status is as ready as the last.
        for queue, depth in handover.depths:
            self.policy.depth_read(queue, depth, self._now())

    @property
    def state(self) -> str:
        return self.policy.state

    @property
    def paused_pools(self) -> tuple[str, ...]:
        return tuple(name for name, pool in self.policy.layout.pools.items() if pool.size.paused)

    @property
    def stalled_seconds(self) -> float:
        return self._now() - self._ticked_at if self._ticks.failing else 0

    def watched_pools(self) -> Collection[str]:
        pools = self.policy.layout.pools
        return [name for name, pool in pools.items() if pool.watched or any(map(can_be_woken, pool.crews))]

    def awaited_queues(self, connection: str) -> Collection[str]:
        crews = self.policy.layout.crews_on(connection)
        return {name for crew in crews if awaits_jobs(crew, self._now()) for name in crew.queue_names}

    def unfit_pools(self) -> Collection[str]:
        return [name for name, pool in self.policy.layout.pools.items() if not pool.can_serve]

    def useful_sizes(self) -> dict[str, Mapping[str, int]]:
        return {
            name: {crew.id.name: most for crew in pool.crews if (most := crew.contended.trials.limit)}
            for name, pool in self.policy.layout.pools.items()
            if pool.share.rank == 0 and pool.share.replicas > 1
        }

    def pools_that_follow(self) -> list[str]:
        return [
            name
            for name, pool in self.policy.layout.pools.items()
            if pool.share.rank and pool.strategy.heeds_bottlenecks
            if any(crew.has_backlog or crew.size.fleet_limit for crew in pool.crews)
        ]

    def recollection(self) -> Recollection:
        return self.policy.recollection(time.time() - self._now())

    def fleet_troubles_read(self, pool: str, troubles: Collection[TroubleRecord]) -> None:
        self.policy.fleet_troubles_read(pool, troubles, time.time() - self._now(), self._now())
        self.settle_soon()

    def pushed(self, connection: str, queues: Collection[str]) -> None:
        self.policy.pushed(connection, queues, self._now())
        self.settle_soon()

    def pushed_somewhere(self, connection: str) -> None:
        self.policy.pushed_somewhere(connection, self._now())
        self.settle_soon()

    def share_changed(self, pool: str, share: Share) -> None:
        self.policy.share_changed(pool, share)
        self.settle_soon()

    def read_all_reports(self) -> None:
        self.policy.want_all_reports()
        self.settle()

    def settle(self) -> None:
        self._perform(self.policy.settle(self._now()))

    def settle_soon(self, seconds: float = 0) -> None:
        """Many events in one turn of the reactor share one pass."""
        self._settling.within(seconds)

    def changed(self) -> None:
        """The configuration, the state or a pool's pause."""
        self.config = self.policy.config
        self._reports.hide_secrets_of(self.config)
        self.parent.tell(lambda part: part.on_change())
        self.settle_soon()

    def _tick(self) -> None:
        self.parent.tick(self._now())
        self._perform(self.policy.tick(self._now()))
        self._ticked_at = self._now()

    def _perform(self, actions: list[Action]) -> None:
        if self.policy.config is not self.config:
            self.changed()
        for action in actions:
            if isinstance(action, ReadReports):
                self.policy.reports_read({id: self._reports.read(id) for id in action.workers}, self._now())
                self.settle()
            elif isinstance(action, Fault):
                log_fault(action.error)
            else:
                self.parent.perform(action)
