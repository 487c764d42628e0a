"""A pool's dead letters as the operator knows them: by name, id and time. No payload is ever shown."""

import time
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any

import msgspec
from attrs import define, field, frozen

from queen.supervisor.broker.client import Broker, BrokerError, Request
from queen.supervisor.broker.dead_letters import laravel
from queen.supervisor.broker.dead_letters.requests import Letter, newest_first
from queen.supervisor.broker.depth import depth_request
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.config.secrets import without_secrets

LONGEST_ERROR = 1000
LONGEST_NAME = 128
NAME_LINE = "job: "
# Once the broker has answered, a request that fails is repeated for this long.
PATIENCE_SECONDS = 120


@frozen
class Choice:
    """A letter must meet all that is given."""

    ids: Collection[str] | None = None  # a letter's, or its job's
    job: str | None = None
    since: int | None = None  # seconds back


@define
class PoolLetters:
    """For the length of one command."""

    broker: Broker
    config: Config
    pool: Pool
    names_seen: set[str] = field(factory=set)
    _patience: float = 0

    async def ask(self, request: Request[Any]) -> Any:
        answer = await self.broker.persist(request, self.broker.reactor.seconds() + self._patience)
        self._patience = PATIENCE_SECONDS
        return answer

    async def chosen(self, queue: str, choice: Choice) -> AsyncIterator[Letter]:
        """Newest first."""
        earliest = choice.since and time.time() - choice.since
        async for letter in newest_first(self.ask, queue, self.pool.consumer_group):
            if earliest and not (letter.failed_at and letter.failed_at.timestamp() >= earliest):
                return
            if choice.job is not None:
                self.names_seen.add(name := self.name_of(letter))
                if name != choice.job:
                    continue
            if choice.ids is None or any(id in choice.ids for id in self.ids_of(letter)):
                yield letter

    async def kept(self, queue: str) -> int | None:
        """How many wait in the queue where queen-worker keeps those that the broker would not file."""
        with suppress(BrokerError):
            request = depth_request(f"{queue}.dead", self.pool.consumer_group, rows=1)
            return (await self.broker.ask(request)).depth.pending
        return None

    def name_of(self, letter: Letter) -> str:
        """Empty if it has none. Laravel's is in the payload, and a worker may put one before the error."""
        first_line = (letter.error_message or "").partition("\n")[0]
        if first_line.startswith(NAME_LINE):
            return first_line.removeprefix(NAME_LINE)[:LONGEST_NAME]
        return self.laravel_job(letter).display_name[:LONGEST_NAME]

    def ids_of(self, letter: Letter) -> list[str]:
        """The last is the job's, as the log and Laravel give it."""
        return list(filter(None, (letter.id, letter.transaction_id, self.laravel_job(letter).uuid)))

    def laravel_job(self, letter: Letter) -> laravel.Job:
        is_laravels = self.pool.command is None and not self.pool.handlers
        return laravel.job_in(letter.data) if is_laravels else laravel.Job()

    def shown(self, letter: Letter) -> dict[str, str | None]:
        error = letter.error_message or ""
        error = error.partition("\n")[2] if error.startswith(NAME_LINE) else error
        return {
            "id": letter.id,
            "job_id": self.ids_of(letter)[-1],
            "name": without_secrets(self.name_of(letter), self.config) or None,
            "partition": letter.partition,
            "failed_at": msgspec.to_builtins(letter.failed_at),
            "error": without_secrets(error, self.config)[:LONGEST_ERROR] or None,
        }
