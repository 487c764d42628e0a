"""What `queen-ctl failed` and `retry` do, in the master or without one."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from attrs import evolve, frozen

from queen.supervisor.broker.answers import decoded
from queen.supervisor.broker.client import Broker, BrokerError, Request
from queen.supervisor.broker.dead_letters import laravel, requests
from queen.supervisor.broker.dead_letters.pool import Choice, PoolLetters
from queen.supervisor.broker.dead_letters.retry import Retry
from queen.supervisor.config.faults import ConfigError, choices
from queen.supervisor.config.files import read_token
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.policy.words import Refused
from queen.supervisor.reactor import IReactor

# With nothing to choose by, a listing reads no more than these for its totals by name.
MOST_READ = 10_000
# A broker is slower the more dead letters it has.
ANSWER_SECONDS = 30


class _Group(msgspec.Struct, rename="camel"):
    name: str
    queue_name: str


@frozen
class DeadLetters:
    """Its methods raise `Refused`."""

    _reactor: IReactor
    _config: Config

    async def listing(self, pool_name: str | None, choice: Choice, most: int) -> dict[str, Any]:
        """For each queue, how many meet the choice, in all and by name, and the `most` newest of them."""
        queues = []
        for pool in self._config.pools.values() if pool_name is None else [self._pool(pool_name)]:
            with self._letters_of(pool) as letters:
                queues += [await self._list(letters, queue, choice, most) for queue in pool.queues]
        return {"queues": queues}

    async def retry(
        self,
        pool_name: str,
        choice: Choice,
        force: bool,
        spawn: laravel.Spawn,
        progress: Callable[[float], None],
    ) -> str:
        """Says what was done. `progress` hears the part that is, from 0 to 1."""
        with self._letters_of(self._pool(pool_name)) as letters:
            retry = Retry(letters, spawn, progress)
            # All are chosen before any runs, so that a job that fails again is not chased.
            queues = await retry.choose(choice)
            if queues and not force:
                await self._refuse_if_shared(letters, queues)
            return await retry.run()

    async def _list(self, letters: PoolLetters, queue: str, choice: Choice, most: int) -> dict[str, Any]:
        jobs: list[dict[str, str | None]] = []
        names, total = Counter[str](), 0
        async for letter in letters.chosen(queue, choice):
            names[letters.name_of(letter)] += 1
            total += 1
            if len(jobs) < most:
                jobs.append(letters.shown(letter))
            if total == MOST_READ and choice == Choice():
                total = await requests.total(letters.ask, queue, letters.pool.consumer_group, total)
                break
        by_name = {without_secrets(name, self._config): each for name, each in names.most_common(most)}
        totals = {"total": total, "read": names.total(), "names": by_name, "kept": await letters.kept(queue)}
        return {"pool": letters.pool.name, "queue": queue, **totals, "jobs": jobs}

    def _pool(self, name: str) -> Pool:
        if name not in self._config.pools:
            raise Refused(f"there is no pool {name!r}; {choices(name, self._config.pools)}")
        return self._config.pools[name]

    @contextmanager
    def _letters_of(self, pool: Pool) -> Iterator[PoolLetters]:
        connection = self._config.connections[pool.connection]
        if connection.bearer_token_file:
            with suppress(ConfigError):  # It may have been rotated since the configuration was read.
                connection = evolve(connection, bearer_token=read_token(connection.bearer_token_file))
        timeout = max(self._config.http_timeout, ANSWER_SECONDS)
        with closing(Broker(self._reactor, connection, timeout)) as broker:
            try:
                yield PoolLetters(broker, self._config, pool)
            except BrokerError as error:
                raise Refused(f"cannot ask the broker of pool {pool.name}: {error}") from None

    async def _refuse_if_shared(self, letters: PoolLetters, queues: Collection[str]) -> None:
        request = Request("/api/v1/consumer-groups", partial(decoded, list[_Group]), requests.BODY_BYTES)
        readers = {(group.queue_name, group.name) for group in await letters.ask(request)}
        # The broker lists a group only once it has had a job.
        for other in self._config.pools.values():
            if set(self._config.connections[other.connection].urls) & set(letters.broker.connection.urls):
                readers |= {(queue, other.consumer_group) for queue in other.queues}
        others = sorted(
            f"{group} on {queue}"
            for queue, group in readers
            if queue in queues and group != letters.pool.consumer_group
        )
        if others:
            raise Refused(
                f"other consumer groups would run these jobs again too: {', '.join(others)}. "
                "Pass --force if that is safe"
            )
