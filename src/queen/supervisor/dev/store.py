"""The development broker's queues. No I/O: the time is an argument, in seconds since the epoch.

Unlike the real broker, it forgets old messages to stay small. A message is kept until every group of its
queue has committed it, and after that until `history_bytes` of later commits have followed. Its
transaction id is deduplicated only that long.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs
import msgspec

from queen.supervisor.dev.errors import Refusal, queue_not_found
from queen.supervisor.dev.groups import QUEUE_MODE, Cursor, Depth, Group, unsubscribed_depth
from queen.supervisor.dev.leases import Lease, Leases
from queen.supervisor.dev.partitions import Message, Partition

MAX_NAME_BYTES = 411
CONFIGURED_LEASE_SECONDS = 300
# Roughly what Python spends on a remembered message, besides its payload.
MESSAGE_OVERHEAD_BYTES = 500


@attrs.define(eq=False)
class Queue:
    lease_seconds: float = 60
    retry_limit: int = 3
    retry_delay: float = 0
    partitions: dict[str, Partition] = attrs.Factory(dict)
    groups: dict[str, Group] = attrs.Factory(dict)


@attrs.frozen
class Pop:
    queue: str
    group: str = QUEUE_MODE
    partition: str | None = None
    batch: int = 1
    partitions: int = 1
    lease_seconds: float | None = None
    from_oldest: bool = False
    auto_ack: bool = False
    conflation: bool = False


class Delivery(NamedTuple):
    message: Message
    partition: Partition
    lease_id: str
    attempt: int


class Ack(msgspec.Struct, rename="camel"):
    transaction_id: str
    partition_id: str
    status: str = "completed"
    lease_id: str | None = None


class AckResult(msgspec.Struct, rename="camel"):
    index: int
    transaction_id: str
    success: bool = True
    error: str | None = None
    lease_released: bool = False
    dlq: bool = False
    noop: bool = False


def check_names(queue: str, other: str) -> None:
    if len(queue.encode()) + len(other.encode()) > MAX_NAME_BYTES:
        error = f"a queue's name and its partition's or group's may total {MAX_NAME_BYTES} bytes"
        raise Refusal(413, error, code="name_too_long")


@attrs.define
class Store:
    id_prefix: str = "00000000-0000-4000-8000"  # a UUID without its last field
    history_bytes: int = 32 << 20
    queues: dict[str, Queue] = attrs.Factory(dict)
    dead_letters: int = 0
    _leases: Leases = attrs.Factory(Leases)
    _partitions: dict[str, tuple[Queue, Partition]] = attrs.Factory(dict)  # by id
    _claimable: dict[Cursor, None] = attrs.Factory(dict)
    _commits: deque[tuple[str, int, int]] = attrs.Factory(deque)  # partition id, position, bytes
    _committed_bytes: int = 0
    _serials: Iterator[int] = attrs.Factory(itertools.count)

    def configure(
        self, name: str, lease_seconds: float | None, retry_limit: int | None, retry_delay: float | None
    ) -> Queue:
        check_names(name, "")
        queue = self.queues.setdefault(name, Queue(CONFIGURED_LEASE_SECONDS))
        if lease_seconds is not None:
            queue.lease_seconds = lease_seconds
        if retry_limit is not None:
            queue.retry_limit = retry_limit
        if retry_delay is not None:
            queue.retry_delay = retry_delay
        return queue

    def delete(self, name: str) -> bool:
        queue = self.queues.pop(name, None)
        if queue is None:
            return False
        for partition in queue.partitions.values():
            del self._partitions[partition.id]
        for group in queue.groups.values():
            for cursor in group.cursors.values():
                self._leases.release(cursor)
        return True

    def push(
        self, queue_name: str, partition_name: str, payload: bytes, transaction_id: str | None, now: float
    ) -> tuple[Message, bool]:
        """The stored message, and whether this push is the one that stored it."""
        queue = self._queue(queue_name)
        partition = queue.partitions.get(partition_name) or self._add_partition(queue, partition_name)
        if transaction_id and (original := partition.duplicate_of(transaction_id, now)):
            return original, False
        message_id = self._new_id()
        message = Message(message_id, transaction_id or message_id, payload, now)
        partition.append(message)
        for group in queue.groups.values():
            self._recount(group.cursors[partition_name])
        return message, True

    def pop(self, pop: Pop, now: float) -> list[Delivery]:
        self.expire(now)
        queue = self._queue(pop.queue)
        group = queue.groups.get(pop.group) or self._subscribe(queue, pop)
        candidates = self._candidates(group, pop)
        if not candidates:
            return []
        lease_id = "" if pop.auto_ack else self._new_id()
        deliveries: list[Delivery] = []
        claimed: list[Cursor] = []
        for cursor in candidates:
            if room := pop.batch - len(deliveries):
                deliveries += self._deliver(cursor, room, lease_id)
                claimed.append(cursor)
        if not pop.auto_ack:
            self._leases.grant(lease_id, claimed, now + (pop.lease_seconds or queue.lease_seconds))
        for cursor in claimed:
            if pop.auto_ack:
                self._commit(cursor, cursor.lease_end)
                del group.claimable[cursor]  # to the back of the line
            self._recount(cursor)
        return deliveries

    def acknowledge(self, group_name: str, acks: Iterable[Ack], now: float) -> list[AckResult]:
        self.expire(now)
        results = []
        handed_back: set[tuple[str, str | None]] = set()
        for index, ack in enumerate(acks):
            result = AckResult(index, ack.transaction_id)
            if (ack.partition_id, ack.lease_id) in handed_back:
                result.noop = True  # an earlier failure in this call returned the rest of its batch
            elif self._settle(group_name, ack, result, now) and ack.lease_id:
                handed_back.add((ack.partition_id, ack.lease_id))
            results.append(result)
        return results

    def extend(self, lease_id: str, seconds: float, now: float) -> Lease | None:
        self.expire(now)
        return self._leases.extend(lease_id, now + seconds)

    def depth(self, queue_name: str, group_name: str | None, now: float) -> Depth:
        self.expire(now)
        queue = self.queues.get(queue_name)
        if queue is None:
            raise queue_not_found()
        if group_name is None:
            named = (group for group in queue.groups.values() if group.name != QUEUE_MODE)
            group = max(named, key=lambda group: group.pending, default=queue.groups.get(QUEUE_MODE))
        else:
            group = queue.groups.get(group_name)
        if group is None:
            # Asking must not subscribe: where a group starts is for its first pop to say.
            return unsubscribed_depth(queue_name, group_name, queue.partitions)
        return group.depth(group_name)

    def expire(self, now: float) -> None:
        for cursor in self._leases.expired(now):
            self._leases.release(cursor)
            self._recount(cursor)

    def next_expiry(self) -> float | None:
        return self._leases.next_deadline()

    def take_claimable(self) -> Iterable[Cursor]:
        """The cursors that a change has left claimable since the last call."""
        if not self._claimable:
            return ()
        cursors, self._claimable = self._claimable, {}
        return cursors

    def _new_id(self) -> str:
        return f"{self.id_prefix}-{next(self._serials):012x}"

    def _queue(self, name: str) -> Queue:
        return self.queues.get(name) or self.queues.setdefault(name, Queue())

    def _add_partition(self, queue: Queue, name: str) -> Partition:
        partition = queue.partitions[name] = Partition(self._new_id(), name)
        self._partitions[partition.id] = queue, partition
        for group in queue.groups.values():
            group.follow(partition, 0)
        return partition

    def _subscribe(self, queue: Queue, pop: Pop) -> Group:
        group = queue.groups[pop.group] = Group(pop.queue, pop.group, pop.conflation)
        from_oldest = pop.from_oldest or pop.group == QUEUE_MODE
        for partition in queue.partitions.values():
            group.follow(partition, partition.start if from_oldest else partition.end)
        return group

    def _candidates(self, group: Group, pop: Pop) -> list[Cursor]:
        if pop.partition is None:
            return list(itertools.islice(group.claimable, min(pop.partitions, pop.batch)))
        cursor = group.cursors.get(pop.partition)
        return [cursor] if cursor is not None and cursor in group.claimable else []

    def _deliver(self, cursor: Cursor, most: int, lease_id: str) -> list[Delivery]:
        partition = cursor.partition
        first = partition.end - 1 if cursor.group.conflation else cursor.position
        cursor.lease_end = min(partition.end, first + most)
        deliveries = []
        for offset in range(first, cursor.lease_end):
            attempt = cursor.deliveries[offset] = cursor.deliveries.get(offset, 0) + 1
            deliveries.append(Delivery(partition.messages[offset], partition, lease_id, attempt))
        return deliveries

    def _settle(self, group_name: str, ack: Ack, result: AckResult, now: float) -> bool:
        """Apply one acknowledgement to the store and to `result`. True if it cut its batch short."""
        queue, partition = self._partitions.get(ack.partition_id, (None, None))
        group = queue.groups.get(group_name) if queue else None
        cursor = group.cursors[partition.name] if group and partition else None
        offset = cursor.offset_of(ack.transaction_id) if cursor else None
        completed = ack.status == "completed"
        if cursor and offset is not None and offset < cursor.position and (completed or not ack.lease_id):
            result.noop = True
        elif ack.lease_id and (cursor is None or cursor.lease_id != ack.lease_id):
            result.success, result.error = False, "invalid or expired lease"
        elif not queue or not cursor or offset is None or not cursor.awaits(offset):
            result.success, result.error = False, "no such message awaits acknowledgement"
        else:
            result.lease_released = cursor.lease_id is not None
            if not completed:
                result.dlq = self._fail(queue, cursor, offset, ack.status, now)
            else:
                self._commit(cursor, offset + 1)
                if cursor.position >= cursor.lease_end:
                    self._leases.release(cursor)
                else:
                    result.lease_released = False
            self._recount(cursor)
            return not completed
        return False

    def _fail(self, queue: Queue, cursor: Cursor, offset: int, status: str, now: float) -> bool:
        """End the lease at a message that did not complete, and say whether it was dead-lettered."""
        self._commit(cursor, offset)
        self._leases.release(cursor)
        if status != "retry":
            cursor.failures += 1
        if status == "dlq" or cursor.failures > queue.retry_limit:
            self._commit(cursor, offset + 1)
            self.dead_letters += 1
            return True
        if queue.retry_delay:
            # A lease on no messages, which nobody holds, keeps the partition closed for the delay.
            cursor.lease_end = cursor.position
            self._leases.grant(self._new_id(), [cursor], now + queue.retry_delay)
        return False

    def _commit(self, cursor: Cursor, position: int) -> None:
        if position == cursor.position:
            return
        messages = cursor.partition.messages
        size = sum(
            len(messages[offset].payload) + MESSAGE_OVERHEAD_BYTES
            for offset in range(cursor.position, position)
        )
        cursor.advance(position)
        self._commits.append((cursor.partition.id, position, size))
        self._committed_bytes += size
        while self._committed_bytes > self.history_bytes:
            self._forget_oldest_commit()

    def _forget_oldest_commit(self) -> None:
        partition_id, position, size = self._commits.popleft()
        self._committed_bytes -= size
        if partition_id in self._partitions:
            queue, partition = self._partitions[partition_id]
            slowest = min(group.cursors[partition.name].position for group in queue.groups.values())
            partition.forget_before(min(position, slowest))

    def _recount(self, cursor: Cursor) -> None:
        if cursor.group.recount(cursor):
            self._claimable[cursor] = None
