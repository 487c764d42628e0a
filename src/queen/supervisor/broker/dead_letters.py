"""A pool's dead letters: listing them, and running them again. Payloads are never decoded."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from attrs import evolve, frozen

from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.broker.client import Broker, BrokerError, Rejected, Request
from queen.supervisor.broker.http import Answer, TooLarge, Unanswered
from queen.supervisor.config.faults import ConfigError, choices
from queen.supervisor.config.files import read_token
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.policy.words import count
from queen.supervisor.reactor import IReactor

BODY_BYTES = 16 * 2**20
PAGE_ROWS = 1000
LONGEST_ERROR = 1000
# A replay would leave the job in Laravel's own list, from which it could be run a second time.
LARAVEL_KEEPS_THEM = "Laravel keeps its failed jobs: use php artisan queue:failed and queue:retry"


class DeadLetterError(Exception):
    """The message is for the operator."""


class _Letter(msgspec.Struct, rename="camel"):
    id: str
    transaction_id: str | None = None
    partition: str | None = None
    error_message: str | None = None
    failed_at: str | None = None


class _Page(msgspec.Struct):
    total: int
    messages: list[_Letter]


class _Group(msgspec.Struct, rename="camel"):
    name: str
    queue_name: str


class _Replayed(msgspec.Struct):
    result: str


@frozen
class DeadLetters:
    _reactor: IReactor
    _config: Config

    async def listing(self, pool_name: str | None, most: int) -> dict[str, Any]:
        """For each queue its total and its `most` newest, and the pools that are left to Laravel."""
        pools = list(self._config.pools.values()) if pool_name is None else [self._pool(pool_name)]
        laravel = [pool.name for pool in pools if _is_laravels(pool)]
        if len(laravel) == len(pools):
            raise DeadLetterError(LARAVEL_KEEPS_THEM)
        queues = []
        for pool in (pool for pool in pools if pool.name not in laravel):
            with self._broker(pool) as broker:
                for queue in pool.queues:
                    page = await _read(broker, queue, pool.consumer_group, most)
                    jobs = [self._shown(letter) for letter in page.messages]
                    queues.append({"pool": pool.name, "queue": queue, "total": page.total, "jobs": jobs})
        return {"queues": queues, "laravel_pools": laravel}

    async def retry(self, pool_name: str, ids: Collection[str] | None, force: bool) -> str:
        """Replay those with these ids, a letter's or its job's, or all. Says what was done."""
        pool = self._pool(pool_name)
        if _is_laravels(pool):
            raise DeadLetterError(LARAVEL_KEEPS_THEM)
        with self._broker(pool) as broker:
            # All are listed before any is replayed, so that a job that fails again is not chased.
            chosen = await _choose(broker, pool, ids)
            if chosen and not force:
                await self._refuse_if_shared(broker, pool, chosen)
            return await _replay([letter for letters in chosen.values() for letter in letters], broker)

    def _pool(self, name: str) -> Pool:
        if name not in self._config.pools:
            raise DeadLetterError(f"there is no pool {name!r}; {choices(name, self._config.pools)}")
        return self._config.pools[name]

    @contextmanager
    def _broker(self, pool: Pool) -> Iterator[Broker]:
        connection = self._config.connections[pool.connection]
        if connection.bearer_token_file:
            with suppress(ConfigError):  # It may have been rotated since the configuration was read.
                connection = evolve(connection, bearer_token=read_token(connection.bearer_token_file))
        with closing(Broker(self._reactor, connection, self._config.http_timeout)) as broker:
            try:
                yield broker
            except BrokerError as error:
                raise DeadLetterError(f"cannot ask the broker of pool {pool.name}: {error}") from None

    def _shown(self, letter: _Letter) -> dict[str, str | None]:
        error = letter.error_message and without_secrets(letter.error_message, self._config)[:LONGEST_ERROR]
        names = {"id": letter.id, "job_id": letter.transaction_id, "partition": letter.partition}
        return {**names, "failed_at": letter.failed_at, "error": error}

    async def _refuse_if_shared(self, broker: Broker, pool: Pool, queues: Collection[str]) -> None:
        groups = await broker.ask(
            Request("/api/v1/consumer-groups", partial(_parse, list[_Group]), BODY_BYTES)
        )
        readers = {(group.queue_name, group.name) for group in groups}
        # The broker lists a group only once it has had a job.
        for other in self._config.pools.values():
            if set(self._config.connections[other.connection].urls) & set(broker.connection.urls):
                readers |= {(queue, other.consumer_group) for queue in other.queues}
        others = sorted(
            f"{group} on {queue}"
            for queue, group in readers
            if queue in queues and group != pool.consumer_group
        )
        if others:
            raise DeadLetterError(
                f"other consumer groups would run these jobs again too: {', '.join(others)}. "
                "Pass --force if that is safe"
            )


def _is_laravels(pool: Pool) -> bool:
    return pool.command is None and not pool.handlers


def _parse(shape: Any, answer: Answer) -> Any:
    if answer.status != 200:
        raise Rejected(answer.status)
    if (decoded := decode_or_none(answer.body, shape)) is None:
        raise Unanswered("a malformed answer")
    return decoded


async def _read(broker: Broker, queue: str, group: str, most: int | None) -> _Page:
    """The newest `most`, or all. One that is filed meanwhile shifts the pages, and shows a row twice."""
    letters: dict[str, _Letter] = {}
    offset, rows = 0, min(most or PAGE_ROWS, PAGE_ROWS)
    while True:
        query = urlencode({"queue": queue, "consumerGroup": group, "limit": rows, "offset": offset})
        try:
            page = await broker.ask(Request(f"/api/v1/dlq?{query}", partial(_parse, _Page), BODY_BYTES))
        except BrokerError as error:
            if rows == 1 or not any(isinstance(cause, TooLarge) for cause in error.causes):
                raise
            rows = max(1, rows // 10)  # The rows come with their payloads.
            continue
        letters |= {letter.id: letter for letter in page.messages}
        offset += len(page.messages)
        if not page.messages or offset >= min(page.total, most or page.total):
            return _Page(page.total, list(letters.values())[:most])


async def _choose(broker: Broker, pool: Pool, ids: Collection[str] | None) -> dict[str, list[_Letter]]:
    """By queue, oldest first, so that the jobs of a partition keep their order."""
    chosen: dict[str, list[_Letter]] = {}
    missing = set(ids or ())
    for queue in pool.queues:
        for letter in reversed((await _read(broker, queue, pool.consumer_group, None)).messages):
            if ids is None or letter.id in ids or letter.transaction_id in ids:
                chosen.setdefault(queue, []).append(letter)
                missing -= {letter.id, letter.transaction_id}
    if missing:
        raise DeadLetterError(f"pool {pool.name} has no dead letter {', '.join(sorted(missing))}")
    return chosen


def _parse_replay(answer: Answer) -> bool:
    """Whether this request moved it. A 404 without `gone` is not the broker's word on the letter."""
    if answer.status == 404:
        with suppress(Unanswered):
            if _parse(_Replayed, Answer(200, answer.body)).result == "gone":
                return False
    return bool(_parse(_Replayed, answer).result == "moved")


async def _replay(letters: list[_Letter], broker: Broker) -> str:
    moved = 0
    for done, letter in enumerate(letters):
        path = f"/api/v1/dlq/{quote(letter.id, safe='')}/replay"
        try:
            moved += await broker.ask(Request(path, _parse_replay, BODY_BYTES, b"{}"))
        except BrokerError as error:
            raise DeadLetterError(f"stopped after {done} of {len(letters)}: {error}") from None
    gone = f"; {len(letters) - moved} had already been retried or purged" if moved < len(letters) else ""
    return f"{count(moved, 'job')} queued again{gone}"
