"""A consumer group's place in a queue: one cursor and at most one lease for each partition."""

from bisect import insort
from collections import OrderedDict
from collections.abc import Collection
from operator import attrgetter

import attrs
import msgspec

from queen.supervisor.dev.partitions import Partition


class DepthRow(msgspec.Struct, gc=False):
    partition: str
    pending: int = 0
    processing: int = 0
    ready: int = 0


class Depth(msgspec.Struct, rename="camel"):
    queue: str
    group: str | None
    pending: int
    processing: int
    ready: int
    partitions_pending: int
    partitions_ready: int
    conflation: bool
    effective_pending: int
    effective_ready: int
    partitions: list[DepthRow]
    partitions_truncated: bool


@attrs.define(eq=False)
class Cursor:
    group: "Group"
    partition: Partition
    position: int  # the first offset not committed
    row: DepthRow
    lease_id: str | None = None
    lease_end: int = 0  # the first offset past the leased batch
    failures: int = 0  # of the message at `position`
    # Attempts belong to a batch, not to a message: they count the batches that began at one offset.
    batch_start: int | None = None  # None until the group has read this partition
    attempts: int = 0

    def offset_of(self, transaction_id: str) -> int | None:
        offset = self.partition.offsets.get(transaction_id)
        if offset is not None and offset >= self.lease_end:
            # An id may be used again once its deduplication has lapsed. The leased one is meant.
            for leased in range(self.position, self.lease_end):
                if self.partition.messages[leased].transaction_id == transaction_id:
                    return leased
        return offset

    def awaits(self, offset: int) -> bool:
        """Whether that message can be acknowledged: it is not committed, nor beyond a leased batch."""
        return self.position <= offset < (self.lease_end if self.lease_id else self.partition.end)

    def begin_batch(self, start: int, end: int) -> None:
        self.attempts = self.attempts + 1 if start == self.batch_start else 1
        self.batch_start, self.lease_end = start, end

    def advance(self, position: int) -> None:
        if position < self.lease_end:
            # The next message has had the batch's deliveries, whether or not its worker ever starts it.
            self.batch_start = position
        self.position = position
        self.failures = 0


@attrs.define(eq=False)
class Group:
    """Keeps its counts and its claimable cursors current, so that no request visits every partition."""

    queue: str
    name: str
    conflation: bool = False
    from_oldest: bool = False
    cursors: dict[str, Cursor] = attrs.Factory(dict)
    claimable: OrderedDict[Cursor, None] = attrs.Factory(OrderedDict)  # in the order of their turns
    pending: int = 0
    _processing: int = 0
    _partitions_pending: int = 0
    _partitions_ready: int = 0
    _rows: list[DepthRow] = attrs.Factory(list)  # in the order of their names

    def follow(self, partition: Partition) -> None:
        position = partition.start if self.from_oldest else partition.end
        cursor = self.cursors[partition.name] = Cursor(self, partition, position, DepthRow(partition.name))
        insort(self._rows, cursor.row, key=attrgetter("partition"))
        self.recount(cursor)

    def recount(self, cursor: Cursor) -> bool:
        """Take in a change to the cursor or its partition, and say whether a pop could now claim it."""
        row = cursor.row
        pending = cursor.partition.end - cursor.position
        processing = cursor.lease_end - cursor.position if cursor.lease_id else 0
        ready = pending - processing
        self.pending += pending - row.pending
        self._processing += processing - row.processing
        self._partitions_pending += (pending > 0) - (row.pending > 0)
        self._partitions_ready += (ready > 0) - (row.ready > 0)
        row.pending, row.processing, row.ready = pending, processing, ready
        if pending and not cursor.lease_id:
            self.claimable[cursor] = None
            return True
        self.claimable.pop(cursor, None)
        return False

    def offered(self, partition: str | None) -> Collection[Cursor]:
        """What a pop could claim, if it names that partition or none."""
        if partition is None:
            return self.claimable
        named = self.cursors.get(partition)
        return [named] if named is not None and named in self.claimable else []

    def listed(self, now: float) -> dict[str, object] | None:
        """Its row. Like the real broker's, it knows only of partitions that the group has read."""
        read = [cursor for cursor in self.cursors.values() if cursor.batch_start is not None]
        if not read:
            return None
        ages = [now - each.partition.messages[each.position].created_at for each in read if each.row.pending]
        return {
            "name": self.name,
            "queueName": self.queue,
            "totalLag": sum(cursor.row.pending for cursor in read),
            "maxTimeLag": round(max(ages, default=0)),
            "subscriptionMode": "all" if self.from_oldest else "new",
        }

    def depth(self, asked_for: str | None, rows: int) -> Depth:
        """The counts. Its rows are live, so encode it before the next change."""
        ready = self.pending - self._processing
        return Depth(
            queue=self.queue,
            group=asked_for,
            pending=self.pending,
            processing=self._processing,
            ready=ready,
            partitions_pending=self._partitions_pending,
            partitions_ready=self._partitions_ready,
            conflation=self.conflation,
            effective_pending=self._partitions_pending if self.conflation else self.pending,
            effective_ready=self._partitions_ready if self.conflation else ready,
            partitions=self._rows[:rows],
            partitions_truncated=len(self._rows) > rows,
        )
