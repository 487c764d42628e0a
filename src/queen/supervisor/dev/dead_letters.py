"""Messages that a group gave up on."""

from datetime import datetime

import attrs
import msgspec

MOST_ROWS = 100_000


class DeadLetter(msgspec.Struct, rename="camel"):
    id: str
    queue: str
    partition: str
    partition_id: str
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
    # A message has a row for each group that gave up on it.
    _ids: dict[tuple[str, str], set[str]] = attrs.Factory(dict)

    def file(self, letter: DeadLetter) -> None:
        self.ever_filed += 1
        self.rows[letter.id] = letter
        self._ids.setdefault((letter.partition_id, letter.transaction_id), set()).add(letter.id)
        if len(self.rows) > MOST_ROWS:
            self.remove(next(iter(self.rows)))

    def remove(self, letter_id: str) -> DeadLetter:
        letter = self.rows.pop(letter_id)
        address = letter.partition_id, letter.transaction_id
        self._ids[address].remove(letter_id)
        if not self._ids[address]:
            del self._ids[address]
        return letter

    def remove_at(self, partition_id: str, transaction_id: str) -> int:
        return len([self.remove(each) for each in list(self._ids.get((partition_id, transaction_id), ()))])

    def newest_first(self, queue: str | None, group: str | None) -> list[DeadLetter]:
        rows = reversed(self.rows.values())
        return [row for row in rows if queue in (None, row.queue) and group in (None, row.consumer_group)]

    def purge(self, queue: str | None, group: str | None) -> int:
        return len([self.remove(row.id) for row in self.newest_first(queue, group)])
