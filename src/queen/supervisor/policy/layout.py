"""The pools and lanes that a configuration describes, carried over when it changes."""

import math
from collections.abc import Collection

from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.launch import launch_of
from queen.supervisor.policy.pool import PoolState, is_elastic


class Layout:
    def __init__(self, config: Config, now: float) -> None:
        self.config = config
        self.pools: dict[str, PoolState] = {}
        self.lanes: list[Lane] = []
        # Dropped by a reload. They are kept while they have workers, and in case it is rolled back.
        self.retired: dict[tuple[str, str], Lane] = {}
        self._retired_pools: dict[str, PoolState] = {}
        self.apply(config, now)

    def apply(self, config: Config, now: float, restarted: Collection[str] = ()) -> list[Lane]:
        """Adopt `config`, and return the lanes that are new or whose workers are to be replaced."""
        lanes = {**self.retired, **{lane.key: lane for lane in self.lanes}}
        pools = {**self._retired_pools, **self.pools}
        self.config, self.pools, self.lanes = config, {}, []
        renewed = []
        for name, settings in config.pools.items():
            pool = self.pools[name] = pools.pop(name, PoolState(settings, [], False, now))
            pool.config, pool.lanes, pool.stale = settings, [], True
            pool.watched = is_elastic(settings) and (
                settings.strategy == "wait" or config.event_driven is not None
            )
            for queue in settings.queues:
                known = lanes.pop((name, queue), None)
                lane = known or Lane(settings, queue, launch_of(config, settings, queue))
                if self._update(lane, settings, name in restarted, now) or known is None:
                    renewed.append(lane)
                pool.lanes.append(lane)
            self.lanes += pool.lanes
        self.retired, self._retired_pools = lanes, pools
        return renewed

    def with_retired(self) -> list[Lane]:
        return [*self.lanes, *self.retired.values()]

    def forget_retired(self) -> None:
        self.retired = {key: lane for key, lane in self.retired.items() if lane.running or lane.draining}
        self._retired_pools = {}

    def _update(self, lane: Lane, settings: Pool, restarted: bool, now: float) -> bool:
        launch = launch_of(self.config, settings, lane.queue)
        changed = launch != lane.launch
        if (settings.connection, settings.consumer_group) != (lane.pool.connection, lane.pool.consumer_group):
            lane.forget_depth(None, now)
            lane.cadence.due = -math.inf
        if settings.command != lane.pool.command:
            lane.reporting = False
        lane.pool, lane.launch = settings, launch
        for worker in lane.running.values():
            worker.outdated = restarted or worker.launch != launch or worker.cost != settings.cost
        lane.outdated = sum(worker.outdated for worker in lane.running.values())
        return restarted or changed or lane.outdated > 0
