"""A partition: one ordered log of messages."""

from bisect import bisect_right
from datetime import UTC, datetime

import attrs
import msgspec

DEDUPLICATION_SECONDS = 3600


def timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Message(msgspec.Struct, frozen=True, gc=False):
    id: str
    transaction_id: str
    payload: msgspec.Raw  # exactly as it was pushed
    created_at: float


@attrs.define(eq=False)
class Partition:
    """Holds the messages at offsets `start` up to, and without, `end`."""

    id: str
    name: str
    start: int = 0
    end: int = 0
    messages: dict[int, Message] = attrs.Factory(dict)
    offsets: dict[str, int] = attrs.Factory(dict)  # the newest of each transaction id

    def append(self, message: Message) -> None:
        self.messages[self.end] = message
        self.offsets[message.transaction_id] = self.end
        self.end += 1

    def duplicate_of(self, transaction_id: str, now: float) -> Message | None:
        offset = self.offsets.get(transaction_id)
        if offset is None:
            return None
        message = self.messages[offset]
        return message if now - message.created_at < DEDUPLICATION_SECONDS else None

    def first_due_after(self, now: float, delay: float) -> int:
        offsets = range(self.start, self.end)
        return self.start + bisect_right(offsets, now, key=lambda at: self.messages[at].created_at + delay)

    def records(self, offset: int, max_bytes: int) -> list[dict[str, object]]:
        """Messages from `offset` on: the first whatever its size, the others while they fit."""
        records: list[dict[str, object]] = []
        for at in range(offset, self.end):
            message = self.messages[at]
            max_bytes -= len(message.payload)
            if records and max_bytes < 0:
                break
            content = {"transactionId": message.transaction_id, "payload": message.payload}
            records.append({"offset": at, **content, "ts": timestamp(message.created_at)})
        return records

    def forget_before(self, offset: int) -> None:
        while self.start < offset:
            transaction_id = self.messages.pop(self.start).transaction_id
            if self.offsets[transaction_id] == self.start:
                del self.offsets[transaction_id]
            self.start += 1
