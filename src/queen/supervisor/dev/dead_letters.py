"""Messages that a group gave up on."""

from datetime import datetime

import attrs
import msgspec

MOST_ROWS = 100_000


class DeadLetter(msgspec.Struct, rename="camel"):
    id: str
    queue: str
    partition: str
    consumer_group: str
    transaction_id: str
    data: msgspec.Raw
    error_message: str | None
    retry_count: int  # of `failed` acknowledgements only
    failed_at: datetime


@attrs.define
class DeadLetters:
    rows: dict[str, DeadLetter] = attrs.Factory(dict)  # by id, oldest first
    ever_filed: int = 0

    def file(self, letter: DeadLetter) -> None:
        self.ever_filed += 1
        self.rows[letter.id] = letter
        if len(self.rows) > MOST_ROWS:
            del self.rows[next(iter(self.rows))]

    def newest_first(self, queue: str | None, group: str | None) -> list[DeadLetter]:
        rows = reversed(self.rows.values())
        return [row for row in rows if queue in (None, row.queue) and group in (None, row.consumer_group)]

    def purge(self, queue: str | None, group: str | None) -> int:
        return len([self.rows.pop(row.id) for row in self.newest_first(queue, group)])
