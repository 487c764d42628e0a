"""Keeps a client and a watch for each connection, and reads the depths that the policy asks for."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from twisted.internet.defer import CancelledError, Deferred, DeferredSemaphore
from twisted.logger import Logger

from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.broker.depth import Reading, depth_request
from queen.supervisor.broker.watch import Watch
from queen.supervisor.master.engine import Engine
from queen.supervisor.policy.actions import ReadDepth
from queen.supervisor.policy.lane import Lane
from queen.supervisor.state.documents import Document

READS_AT_ONCE = 8
# A read that takes longer gives up its turn, so that slow queues do not hold up the others.
TURN_SECONDS = 0.5
# Answers that come together are sized together. One that changes nothing waits for the last, or the tick.
GATHER_SECONDS = 0.02

log = Logger()


class Depths:
    def __init__(
        self, engine: Engine, changed: Callable[[], None], known_changed: Callable[[], None]
    ) -> None:
        self._engine, self._policy = engine, engine.policy
        self._changed, self._known_changed = changed, known_changed
        self._brokers: dict[str, Broker] = {}
        self._turns: defaultdict[str, DeferredSemaphore] = defaultdict(
            lambda: DeferredSemaphore(READS_AT_ONCE)
        )
        self._reads: dict[Lane, Deferred[None]] = {}
        self._watches: dict[str, Watch] = {}
        self._was_healthy: dict[tuple[str, int], bool] = {}

    def configure(self) -> None:
        """Follow the configuration and the state. Unchanged clients keep their connections."""
        config, old = self._policy.config, self._brokers
        self._brokers = {}
        for name in sorted({pool.connection for pool in config.pools.values()}):
            settings = config.connections[name], config.http_timeout
            same = name in old and (old[name].connection, old[name].timeout) == settings
            self._brokers[name] = old.pop(name) if same else Broker(self._engine.reactor, *settings)
        for broker in old.values():
            broker.close()
        self._stop_watches()
        if self._policy.state == "running":
            self._start_watches()

    def stop(self) -> None:
        self._stop_watches()
        for read in list(self._reads.values()):
            read.cancel()

    def read(self, action: ReadDepth) -> None:
        lane = action.lane
        read = self._reads[lane] = Deferred.fromCoroutine(self._read(lane))
        read.addBoth(self._finished, lane)

    def endpoints(self) -> list[Document]:
        """By number, since a URL has no place in the status."""
        return [
            {
                "connection": name,
                "number": endpoint.index + 1,
                "healthy": endpoint.healthy,
                "latency_seconds": endpoint.latency and round(endpoint.latency, 4),
                "error": endpoint.error,
            }
            for name, broker in self._brokers.items()
            for endpoint in broker.endpoints
        ]

    async def _read(self, lane: Lane) -> None:
        pool, before = lane.pool, lane.depth
        try:
            reading = await self._in_turn(lane)
        except BrokerError as error:
            self._policy.depth_failed(lane, str(error), self._engine.now())
        else:
            self._policy.depth_read(lane, reading.depth, self._engine.now())
            self._follow(lane, reading)
        self._note_failover(pool.connection)
        if len(self._reads) <= 1:
            self._engine.settle_soon()
        elif lane.depth != before:
            self._engine.settle_soon(GATHER_SECONDS)
        if (lane.depth is None) != (before is None):
            self._known_changed()
        elif lane.depth != before:
            self._changed()

    async def _in_turn(self, lane: Lane) -> Reading:
        pool = lane.pool
        broker, turns = self._brokers[pool.connection], self._turns[pool.connection]
        await turns.acquire()
        overrun = self._engine.reactor.callLater(TURN_SECONDS, turns.release)
        try:
            return await broker.ask(depth_request(lane.queue, pool.consumer_group))
        finally:
            if overrun.active():
                overrun.cancel()
                turns.release()

    def _finished(self, outcome: object, lane: Lane) -> object:
        del self._reads[lane]
        lane.cadence.in_flight = False
        return None if isinstance(getattr(outcome, "value", None), CancelledError) else outcome

    def _note_failover(self, name: str) -> None:
        """With one endpoint, or with all of them down, the queues' own lines say it."""
        endpoints = self._brokers[name].endpoints if name in self._brokers else []
        if not any(endpoint.healthy for endpoint in endpoints):
            return
        for endpoint in endpoints:
            key, fields = (name, endpoint.index), {"connection": name, "endpoint": endpoint.url}
            if endpoint.healthy is None or endpoint.healthy == self._was_healthy.get(key, True):
                continue
            self._was_healthy[key] = endpoint.healthy
            if endpoint.healthy:
                log.info("{endpoint} answers again", event="endpoint_recovered", **fields)
            else:
                log.warn(
                    "{endpoint}: {error}; using another",
                    event="endpoint_failed",
                    error=endpoint.error,
                    **fields,
                )

    def _start_watches(self) -> None:
        stripes = self._policy.config.event_driven or {}
        for pool in self._policy.layout.pools.values():
            name = pool.config.connection
            if not pool.watched:
                continue
            if name not in self._watches:
                callbacks = partial(self._pushed, name), partial(self._pushed_somewhere, name)
                self._watches[name] = Watch(self._brokers[name], name, *callbacks)
            if name in stripes:
                partitions = [f"{stripes[name].prefix}-{slot:04}" for slot in range(stripes[name].count)]
                for queue in pool.config.queues:
                    self._watches[name].follow(queue, partitions)

    def _follow(self, lane: Lane, reading: Reading) -> None:
        name, pool = lane.pool.connection, self._policy.layout.pools.get(lane.pool.name)
        if pool and pool.watched and name in self._watches:
            if name not in (self._policy.config.event_driven or {}):
                self._watches[name].follow(lane.queue, reading.partitions)
            if reading.partitions:
                self._watches[name].exists(lane.queue)

    def _stop_watches(self) -> None:
        while self._watches:
            self._watches.popitem()[1].stop()

    def _pushed(self, connection: str, queues: Collection[str]) -> None:
        self._policy.pushed(connection, queues, self._engine.now())
        self._engine.settle_soon()

    def _pushed_somewhere(self, connection: str) -> None:
        self._policy.pushed_somewhere(connection, self._engine.now())
        self._engine.settle_soon()
