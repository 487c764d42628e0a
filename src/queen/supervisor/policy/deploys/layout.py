"""The pools and crews that a configuration describes, as a value.

A new layout shares with the one before each piece of state that its settings leave valid, and has fresh
pieces for the rest. Making it changes nothing, so dropping it leaves no trace.
"""

import itertools
from collections.abc import Collection, Iterator

from attrs import evolve

from queen.supervisor.config.model import Config, Pool
from queen.supervisor.policy.launch import launch_of
from queen.supervisor.policy.observations import QueueId
from queen.supervisor.policy.observed.crew import ObservedCrew
from queen.supervisor.policy.observed.fleet import ObservedFleet
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import CrewSize, PoolSize, SizedCrew
from queen.supervisor.policy.sizing.strategies import strategy_of
from queen.supervisor.policy.workers.crew import Crew, Staff, Version, Worker


class Layout:
    def __init__(
        self,
        config: Config,
        now: float,
        before: "Layout | None" = None,
        number: int = 0,
        restarted: Collection[str] = (),
    ) -> None:
        """`number` is that of its new versions. `restarted` pools get one even with the same launch."""
        self.config, self._number, self._keys = config, number, itertools.count()
        self.pools: dict[str, SizedPool] = {}
        for name, settings in config.pools.items():
            old = before.pools.get(name) if before else None
            self.pools[name] = SizedPool(
                settings,
                tuple(self._crews(settings, old, name in restarted)),
                strategy_of(settings),
                old.size if old else PoolSize(now),
                config.event_driven is not None,
            )
        self.crews: dict[Staff, SizedCrew] = {
            crew.staff: crew for pool in self.pools.values() for crew in pool.crews
        }
        self.queues = {queue.id: (crew, queue) for crew in self.crews.values() for queue in crew.queues}

    def crews_of(self, pool: str) -> tuple[SizedCrew, ...]:
        """None of a pool that a reload has dropped."""
        return self.pools[pool].crews if pool in self.pools else ()

    def crew_serving(self, pool: str, queue: str) -> SizedCrew | None:
        return next((crew for crew in self.crews_of(pool) if queue in crew.queue_names), None)

    def crews_on(self, connection: str) -> list[SizedCrew]:
        return [crew for crew in self.crews.values() if crew.settings.connection == connection]

    def crew_of(self, worker: Worker) -> Crew:
        """With the settings in force. A dropped crew keeps those that the worker was started with."""
        return self.crews.get(worker.crew.staff, worker.crew)

    def _crews(self, settings: Pool, old: SizedPool | None, restarted: bool) -> Iterator[SizedCrew]:
        old_crews = old.crews if old else ()
        fleet = old_crews[0].fleet if old_crews else ObservedFleet()
        known_queues = {queue.id: queue for crew in old_crews for queue in crew.queues}
        known_crews = {_identity(crew.settings, crew.id.name): crew for crew in old_crews}
        for names in (
            [settings.queues] if settings.balance == "off" else [(name,) for name in settings.queues]
        ):
            ids = [
                QueueId(settings.name, name, settings.connection, settings.consumer_group) for name in names
            ]
            queues = tuple(known_queues.get(each) or ObservedQueue(each) for each in ids)
            version = Version(
                f"{self._number}-{next(self._keys)}",
                launch_of(self.config, settings, names),
                settings.cost,
            )
            known = known_crews.get(_identity(settings, names[0]))
            if known is None:
                yield SizedCrew(settings, queues, version, ObservedCrew(), Staff(), fleet, CrewSize())
                continue
            if not restarted and (known.version.launch, known.version.cost) == (version.launch, version.cost):
                version = known.version
            elif known.settings.command == settings.command:
                version = evolve(version, program=known.version.program.successor())
            yield evolve(known, settings=settings, queues=queues, version=version)


def _identity(settings: Pool, queue: str) -> str | None:
    """A crew that serves all of a pool's queues stays the same crew when they change."""
    return None if settings.balance == "off" else queue
