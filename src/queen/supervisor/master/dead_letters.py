"""Counts each queue's dead letters for the status, and lists and retries them for queen-ctl."""

import math
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import Any

import msgspec
from attrs import define
from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.protocol import ProcessProtocol

from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.broker.dead_letters.commands import DeadLetters
from queen.supervisor.broker.dead_letters.pool import Choice
from queen.supervisor.broker.dead_letters.requests import total
from queen.supervisor.control.protocol import Request
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.words import Refused
from queen.supervisor.processes.children import Child
from queen.supervisor.processes.groups import Groups
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.documents import Document

# A count costs the broker a walk through all of them. It is repeated seldom, for other hosts and tools, and
# sooner once this master's workers have lost a job.
SELDOM_SECONDS = 60
SOON_SECONDS = 5
# So that counting takes at most a twentieth of the broker's time.
REST_PER_SECOND = 20


@define
class _Count:
    letters: int | None = None
    at: float = -math.inf
    dead: int = 0
    # A worker reports a death a moment before the broker has its letter, so a count waits that long.
    outdated_at: float = -math.inf

    def is_due(self, now: float) -> bool:
        outdated = self.at < self.outdated_at <= now
        return now - self.at >= (SOON_SECONDS if outdated or self.letters is None else SELDOM_SECONDS)

    def record_dead(self, dead: int, now: float) -> None:
        if dead != self.dead and self.at >= self.outdated_at:
            self.dead, self.outdated_at = dead, now + 1


class DeadLetterDesk(Part):
    def __init__(
        self,
        reactor: IReactor,
        policy: IView,
        publisher: Publisher,
        groups: Groups,
        environ: Mapping[str, str],
    ) -> None:
        self._reactor, self._policy, self._publisher, self._groups = reactor, policy, publisher, groups
        self._environ = environ
        self._counts: dict[tuple[str, str], _Count] = {}
        self._rests_until = -math.inf
        self._retrying = DeferredLock()
        self._retried: float | None = None

    def on_change(self) -> None:
        pools = self._policy.config.pools.values()
        queues = [(pool.name, queue) for pool in pools for queue in pool.queues]
        self._counts = {key: self._counts.get(key) or _Count() for key in queues}

    startService = on_change

    def on_status(self, status: Document) -> None:
        """The status comes at every poll, which is all the clock that counting needs."""
        now = self._reactor.seconds()
        due = [key for key, count in self._counts.items() if count.is_due(now)]
        due.sort(key=lambda key: self._counts[key].at)
        if due and now >= self._rests_until and self._policy.state != "terminating":
            self._rests_until = math.inf
            Deferred.fromCoroutine(self._count_and_rest(due))

    def amend_status(self, status: Document) -> None:
        for lane in status["pool_status"]:
            count = self._counts.get((lane["supervisor"], lane["queue"])) or _Count()
            count.record_dead(lane.get("dead") or 0, self._reactor.seconds())
            lane["dead_letters"] = count.letters
        if self._retried is not None:
            status["retry_progress"] = round(self._retried, 3)

    async def failed(self, asked: Request) -> Document:
        choice = Choice(None, asked.job, asked.since)
        return await DeadLetters(self._reactor, self._policy.config).listing(
            asked.pool, choice, asked.most or 1
        )

    async def retry(self, asked: Request) -> str:
        try:
            ids = msgspec.json.decode(asked.ids, type=list[str] | None)
        except msgspec.DecodeError:
            raise Refused("malformed arguments") from None
        pool, choice = asked.pool or "", Choice(ids, asked.job, asked.since)
        async with self._retrying:
            letters = DeadLetters(self._reactor, self._policy.config)
            try:
                return await letters.retry(pool, choice, asked.force, self._spawn, self._show_progress)
            finally:
                self._retried = None
                await self._count([key for key in self._counts if key[0] == pool])

    async def _count_and_rest(self, queues: Collection[tuple[str, str]]) -> None:
        began = self._reactor.seconds()
        try:
            await self._count(queues)
        finally:
            now = self._reactor.seconds()
            self._rests_until = now + REST_PER_SECOND * (now - began)

    async def _count(self, queues: Collection[tuple[str, str]]) -> None:
        config, counts = self._policy.config, self._counts
        for name, connection in config.connections.items():
            # A client of its own, so that trouble with this route is not held against the endpoint.
            with closing(Broker(self._reactor, connection, config.http_timeout)) as broker:
                for pool, queue in (key for key in queues if config.pools[key[0]].connection == name):
                    count, group = counts[pool, queue], config.pools[pool].consumer_group
                    before, count.at = count.letters, self._reactor.seconds()
                    try:
                        count.letters = await total(broker.ask, queue, group, before or 0)
                    except BrokerError:
                        count.letters = None
                        break  # The others would only add to the broker's trouble.
                    finally:
                        if count.letters != before:
                            self._publisher.depth_changed()

    def _show_progress(self, done: float) -> None:
        self._retried = done
        self._publisher.depth_changed()

    def _spawn(self, argv: tuple[str, ...], env: Mapping[str, str], **options: Any) -> Child:
        return self._groups.spawn(ProcessProtocol(), argv, env={**self._environ, **env}, **options)
