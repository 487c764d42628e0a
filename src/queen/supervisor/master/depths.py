"""Keeps a client and a watch for each connection, and reads the depths that the policy asks for."""

import random
from collections import defaultdict
from functools import partial

from twisted.internet.defer import Deferred, DeferredSemaphore
from twisted.logger import Logger

from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.broker.depth import Reading, depth_request
from queen.supervisor.broker.room import Room
from queen.supervisor.broker.rows import Rows
from queen.supervisor.broker.watch import Watch
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import FAULT
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import ReadDepth
from queen.supervisor.policy.observations import Depth, QueueId
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.documents import Document

READS_AT_ONCE = 8
# A read that takes longer gives up its turn, so that slow queues do not hold up the others.
TURN_SECONDS = 0.5
# Answers that come together are sized together. One that changes nothing waits for the last, or the tick.
GATHER_SECONDS = 0.02
WATCHED_SECONDS = 1

log = Logger()


class Depths(Part):
    actions = (ReadDepth,)

    def __init__(self, reactor: IReactor, engine: Engine, publisher: Publisher) -> None:
        self._reactor, self._engine, self._publisher = reactor, engine, publisher
        self._brokers: dict[str, Broker] = {}
        self._turns = defaultdict[str, DeferredSemaphore](lambda: DeferredSemaphore(READS_AT_ONCE))
        self._reads_out = 0
        self._last: dict[QueueId, Depth | None] = {}
        self._rows = defaultdict[QueueId, Rows](Rows)
        # These outlast the watches, so that a fleet's reload does not bring them all back at once.
        self._rooms = defaultdict[str, Room](lambda: Room(random.random))
        self._watched_pools: set[str] = set()
        self._watches: dict[str, Watch] = {}
        self._was_healthy: dict[tuple[str, int], bool] = {}

    def on_change(self) -> None:
        """Clients whose settings are the same keep their connections."""
        config, old = self._engine.config, self._brokers
        self._brokers, self._last = {}, {}
        for name in sorted({pool.connection for pool in config.pools.values()}):
            settings = config.connections[name], config.http_timeout
            same = name in old and (old[name].connection, old[name].timeout) == settings
            self._brokers[name] = old.pop(name) if same else Broker(self._reactor, *settings)
        for broker in old.values():
            broker.close()
        while self._watches:
            self._watches.popitem()[1].stop()
        self._watched_pools = set()
        self.on_tick(self._reactor.seconds())

    startService = on_change

    def on_tick(self, now: float) -> None:
        """Whether a pool's workers can be woken shows only once they report."""
        self.next_tick = now + WATCHED_SECONDS
        if self._engine.state == "running" and (
            new := set(self._engine.watched_pools()) - self._watched_pools
        ):
            # New watches need the partitions again.
            self._rows.clear()
            self._start_watches(new)

    def broker_of(self, connection: str) -> Broker | None:
        return self._brokers.get(connection)

    def on_action(self, read: ReadDepth) -> None:
        Deferred.fromCoroutine(self._read(read))

    def amend_status(self, status: Document) -> None:
        # By number, since a URL has no place in the status.
        status["endpoints"] = [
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

    async def _read(self, read: ReadDepth) -> None:
        before, depth = self._last.get(read.queue), None
        rows = self._rows[read.queue]
        asked = rows.wanted(self._reactor.seconds())
        self._reads_out += 1
        try:
            reading = await self._in_turn(read.queue, asked)
        except Exception as error:
            if not isinstance(error, BrokerError):
                log.failure(FAULT)
            self._engine.policy.depth_read(read.queue, str(error), self._reactor.seconds())
        else:
            self._engine.policy.depth_read(read.queue, depth := reading.depth, self._reactor.seconds())
            self._follow(read, reading, listed=rows.record(asked, reading, self._reactor.seconds()))
        finally:
            self._reads_out -= 1
        self._last[read.queue] = depth
        self._note_failover(read.queue.connection)
        if depth != before or not self._reads_out:
            self._engine.settle_soon(GATHER_SECONDS if self._reads_out else 0)
        if (depth is None) != (before is None):
            self._publisher.workers_changed()
        elif depth != before:
            self._publisher.depth_changed()

    async def _in_turn(self, queue: QueueId, rows: int) -> Reading:
        broker, turns = self._brokers[queue.connection], self._turns[queue.connection]
        await turns.acquire()
        overrun = self._reactor.callLater(TURN_SECONDS, turns.release)
        try:
            answer = broker.ask(depth_request(queue.name, queue.consumer_group, rows))
            watch = self._watches.get(queue.connection)
            return await (watch.beside(answer) if watch else answer)
        finally:
            if overrun.active():
                overrun.cancel()
                turns.release()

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
                message = "{endpoint}: {error}; using another"
                log.warn(message, event="endpoint_failed", error=endpoint.error, **fields)

    def _start_watches(self, pools: set[str]) -> None:
        config, self._watched_pools = self._engine.config, self._watched_pools | pools
        for pool in (pool for name, pool in config.pools.items() if name in pools):
            name = pool.connection
            if name not in self._watches:
                callbacks = partial(self._engine.pushed, name), partial(self._engine.pushed_somewhere, name)
                awaited = partial(self._engine.awaited_queues, name)
                self._watches[name] = Watch(self._brokers[name], name, self._rooms[name], *callbacks, awaited)
            if stripes := (config.event_driven or {}).get(name):
                partitions = [f"{stripes.prefix}-{slot:04}" for slot in range(stripes.count)]
                for queue in pool.queues:
                    self._watches[name].follow(queue, partitions)

    def _follow(self, read: ReadDepth, reading: Reading, *, listed: bool) -> None:
        if read.queue.pool in self._watched_pools and (watch := self._watches.get(read.queue.connection)):
            if listed and read.queue.connection not in (self._engine.config.event_driven or {}):
                watch.follow(read.queue.name, reading.partitions)
            if reading.partitions:
                watch.exists(read.queue.name)
