"""Runs chosen dead letters again: each once, and those of a partition in the order in which they died."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from twisted.internet.defer import Deferred, DeferredList
from twisted.python.failure import Failure

from queen.supervisor.broker.client import BrokerError
from queen.supervisor.broker.dead_letters import laravel
from queen.supervisor.broker.dead_letters.pool import Choice, PoolLetters
from queen.supervisor.broker.dead_letters.requests import (
    Letter,
    copy_request,
    removal_request,
    replay_request,
)
from queen.supervisor.config.faults import choices
from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.policy.words import Refused, count

# The letters that are held at once. The rest wait for another round.
ROUND_BYTES = 32 * 2**20
# Roughly what a letter takes besides its payload and its error.
LETTER_BYTES = 600
PARTITIONS_AT_ONCE = 8


class Retry:
    def __init__(self, letters: PoolLetters, spawn: laravel.Spawn, progress: Callable[[float], None]) -> None:
        self._letters, self._spawn, self._progress = letters, spawn, progress
        # By queue, the ids of those that no round has taken yet.
        self._waiting: defaultdict[str, set[str]] = defaultdict(set)
        self._chosen = self._queued = 0
        self._refusals: list[str] = []
        self._has_replay = True

    async def choose(self, choice: Choice) -> list[str]:
        """Returns the queues that have any."""
        pool, missing = self._letters.pool, set(choice.ids or ())
        for queue in pool.queues:
            async for letter in self._letters.chosen(queue, choice):
                self._waiting[queue].add(letter.id)
                self._chosen += 1
                missing.difference_update(self._letters.ids_of(letter) if missing else ())
        if missing:
            raise Refused(f"pool {pool.name} has no dead letter {', '.join(sorted(missing))}")
        if choice.job and not self._chosen and (names := sorted(self._letters.names_seen - {""})):
            hint = without_secrets(choices(choice.job, names), self._letters.config)
            raise Refused(f"pool {pool.name} has no dead letter named {choice.job!r}; {hint}")
        return list(self._waiting)

    async def run(self) -> str:
        try:
            for queue, waiting in self._waiting.items():
                while waiting and (batch := await self._oldest(queue, waiting)):
                    waiting -= {letter.id for letter in batch}
                    await self._run_round(queue, batch)
        except (BrokerError, Refused) as error:
            cause = error.about_a_write if isinstance(error, BrokerError) else error
            done = f"{self._queued} of {self._chosen}"
            raise Refused(f"stopped after {done}: {cause}. Run it again for the rest") from None
        words = f"{count(self._queued, 'job')} queued again"
        if gone := self._chosen - self._queued - len(self._refusals):
            words += f"; {gone} had already been retried or purged"
        if self._refusals:
            raise Refused(f"{words}; Laravel could not retry {len(self._refusals)}: {self._refusals[0]}")
        return words

    async def _oldest(self, queue: str, ids: set[str]) -> list[Letter]:
        oldest, size = deque[Letter](), 0
        async for letter in self._letters.chosen(queue, Choice()):
            if letter.id in ids:
                oldest.appendleft(letter)
                size += _size_of(letter)
                while size > ROUND_BYTES:
                    size -= _size_of(oldest.pop())
        return list(oldest)

    async def _run_round(self, queue: str, batch: list[Letter]) -> None:
        verdicts: dict[str, laravel.Verdict] = {}
        if jobs := {each.id: each.data for each in batch if self._letters.laravel_job(each).uuid}:
            async for verdict in laravel.retry_rows(
                self._letters.broker.reactor, self._spawn, self._letters.config, self._letters.pool, jobs
            ):
                verdicts[verdict.id] = verdict
                if verdict.refusal:
                    self._refusals.append(f"{verdict.id}: {verdict.refusal}")
                self._count(verdict.retried)
            # `queue:retry` removes the letter before the row. So if a job had no row a moment ago and has its
            # letter now, nobody else has retried it.
            batch = await self._oldest(queue, {letter.id for letter in batch})
        lanes: defaultdict[str | None, list[Letter]] = defaultdict(list)
        for letter in batch:
            lanes[letter.partition].append(letter)
        shared = iter(lanes.values())
        runs: list[Deferred[Any]] = [
            Deferred.fromCoroutine(self._run_lanes(shared, verdicts)) for _ in range(PARTITIONS_AT_ONCE)
        ]
        for _, outcome in await DeferredList(runs, consumeErrors=True):
            if isinstance(outcome, Failure):
                outcome.raiseException()

    async def _run_lanes(self, lanes: Iterator[list[Letter]], verdicts: dict[str, laravel.Verdict]) -> None:
        for letter in (letter for lane in lanes for letter in lane):
            if (verdict := verdicts.get(letter.id)) is None:
                await self._replay(letter)
            elif verdict.retried:
                await self._letters.ask(removal_request(letter))
            elif not verdict.refusal:
                await self._copy(letter, laravel.afresh(letter.data, verdict))

    async def _replay(self, letter: Letter) -> None:
        if self._has_replay:
            try:
                self._count(await self._letters.ask(replay_request(letter)))
                return
            except BrokerError as error:
                if not (error.is_refusal(404) and letter.partition_id):
                    raise
                self._has_replay = False
        await self._copy(letter, letter.data)

    async def _copy(self, letter: Letter, payload: object) -> None:
        await self._letters.ask(copy_request(letter, payload))
        self._count(True)
        await self._letters.ask(removal_request(letter))

    def _count(self, queued: bool) -> None:
        self._queued += queued
        self._progress(self._queued / self._chosen)


def _size_of(letter: Letter) -> int:
    return LETTER_BYTES + len(letter.data) + len(letter.error_message or "")
