"""The development broker's queues. No I/O: the time is an argument, in seconds since the epoch.

Unlike the real broker, it forgets old messages to stay small. A message is kept until every group of its
queue has committed it, and after that until `history_bytes` of later commits have followed. Its
transaction id is deduplicated only that long.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import attrs
import msgspec
from msgspec.structs import replace

from queen.supervisor.dev.dead_letters import DeadLetter, DeadLetters
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.groups import Cursor, Depth, Group
from queen.supervisor.dev.leases import Lease, Leases
from queen.supervisor.dev.partitions import Message, Partition, timestamp
from queen.supervisor.dev.wire import QUEUE_MODE, Ack, Pop, PushItem, QueueOptions, check_names, update

MAX_POP_PARTITIONS = 64
MAX_POP_MESSAGES = 10_000
# For a queue that a push or a pop has made.
UNCONFIGURED_LEASE_SECONDS = 60
# Roughly what Python spends on a remembered message, besides its payload.
MESSAGE_OVERHEAD_BYTES = 500


@attrs.define(eq=False)
class Queue:
    options: QueueOptions
    partitions: dict[str, Partition] = attrs.Factory(dict)
    groups: dict[str, Group] = attrs.Factory(dict)

    def following(self, group: Group) -> Group:
        for partition in self.partitions.values():
            group.follow(partition)
        return group


class Delivery(msgspec.Struct, rename="camel"):
    id: str
    transaction_id: str
    data: msgspec.Raw
    partition: str
    partition_id: str
    offset: int
    lease_id: str
    consumer_group: str
    delivery_attempt: int
    created_at: datetime
    trace_id: None = None
    producer_sub: None = None


class AckResult(msgspec.Struct, rename="camel"):
    index: int
    transaction_id: str
    success: bool = True
    error: str | None = None
    lease_released: bool = False
    dlq: bool = False
    noop: bool = False


@attrs.define
class Store:
    id_prefix: str = "00000000-0000-4000-8000"  # a UUID without its last field
    history_bytes: int = 32 << 20
    queues: dict[str, Queue] = attrs.Factory(dict)
    dead_letters: DeadLetters = attrs.Factory(DeadLetters)
    written: set[str] = attrs.Factory(set)  # the queues whose fetches are yet to be woken
    claimable: set[Group] = attrs.Factory(set)  # the groups whose pops are yet to be woken
    leases: Leases = attrs.Factory(Leases)
    _partitions: dict[str, tuple[Queue, Partition]] = attrs.Factory(dict)  # by id
    _commits: deque[tuple[str, int, int]] = attrs.Factory(deque)  # partition id, position, bytes
    _committed_bytes: int = 0
    _serials: Iterator[int] = attrs.Factory(itertools.count)

    def configure(self, name: str, options: dict[str, Any]) -> None:
        check_names(name, "")
        queue = self.queues.get(name) or Queue(QueueOptions())
        update(queue.options, options)
        self.queues[name] = queue

    def delete(self, name: str) -> bool:
        queue = self.queues.pop(name, None)
        if queue is None:
            return False
        self.written.add(name)
        self.dead_letters.purge(name, None)
        for partition in queue.partitions.values():
            del self._partitions[partition.id]
        for group in queue.groups.values():
            for cursor in group.cursors.values():
                self.leases.release(cursor)
        return True

    def original_of(self, item: PushItem, now: float) -> Message | None:
        """The stored message of which that would be a duplicate."""
        queue = self.queues.get(item.queue)
        partition = queue.partitions.get(item.partition_name) if queue else None
        return partition.duplicate_of(item.transaction_id or "", now) if partition else None

    def push(self, item: PushItem, now: float) -> tuple[Message, bool]:
        """The stored message, and whether this push is the one that stored it."""
        if item.transaction_id and (original := self.original_of(item, now)):
            return original, False
        queue, partition_name, message_id = self._queue(item.queue), item.partition_name, self.new_id()
        partition = queue.partitions.get(partition_name) or self._add_partition(queue, partition_name)
        # A copy, or the whole of the request's body would stay in memory.
        message = Message(message_id, item.transaction_id or message_id, item.payload.copy(), now)
        partition.append(message)
        self.written.add(item.queue)
        for group in queue.groups.values():
            self._recount(group.cursors[partition_name])
        return message, True

    def pop(self, pop: Pop, now: float) -> list[Delivery]:
        self.expire(now)
        queue = self._queue(pop.queue)
        group = queue.groups.get(pop.consumer_group) or self._subscribe(queue, pop)
        most = min(pop.batch or (1 if pop.autopilot else 200), MAX_POP_MESSAGES)
        cursors: Iterable[Cursor] = group.offered(pop.partition)
        if queue.options.delayed_processing or queue.options.window_buffer:
            cursors = (cursor for cursor in list(cursors) if not self._hold_if_early(queue, cursor, now))
        if not (candidates := list(itertools.islice(cursors, min(pop.partitions, MAX_POP_PARTITIONS, most)))):
            return []
        lease_id = "" if pop.auto_ack else self.new_id()
        deliveries: list[Delivery] = []
        claimed: list[Cursor] = []
        for cursor in candidates:
            if room := most - len(deliveries):
                deliveries += self._deliver(queue, cursor, room, lease_id, now)
                claimed.append(cursor)
        if not pop.auto_ack:
            self.leases.grant(lease_id, claimed, now + (pop.lease_seconds or queue.options.lease_time))
        for cursor in claimed:
            if pop.auto_ack:
                self._commit(cursor, cursor.lease_end)
                del group.claimable[cursor]  # to the back of the line
            self._recount(cursor)
        return deliveries

    def revoke(self, lease_id: str, at: float) -> None:
        """End a lease that nobody will receive. It does not count as a delivery."""
        for cursor in self.leases.shorten(lease_id, at).cursors:
            cursor.attempts -= 1

    def acknowledge(self, group_name: str, acks: Sequence[Ack], now: float) -> list[AckResult]:
        self.expire(now)
        results = [AckResult(index, ack.transaction_id) for index, ack in enumerate(acks)]
        in_order = results
        if len(acks) > 1:  # so that the lowest failure of a partition decides for all above it
            in_order = sorted(results, key=lambda result: self._find(group_name, acks[result.index])[1] or 0)
        failures: dict[tuple[str, str | None], AckResult] = {}
        for result in in_order:
            ack = acks[result.index]
            batch = ack.partition_id, ack.lease_id
            failure = failures.get(batch)
            if failure and not failure.dlq:
                result.noop = True  # it comes again, with the message that failed
                continue
            # A dead letter has ended the lease, but not the rest of this call.
            self._settle(group_name, replace(ack, lease_id=None) if failure else ack, result, now)
            if ack.status != "completed" and result.success and not result.noop:
                failures[batch] = result
        return results

    def accepts(self, group_name: str, ack: Ack) -> bool:
        """Whether a transaction may hold this. There, a repeat under a lease that has ended is refused."""
        cursor, offset = self._find(group_name, ack)
        if cursor is None or offset is None or ack.lease_id not in (None, cursor.lease_id):
            return False
        return cursor.awaits(offset) or (offset < cursor.position and ack.status == "completed")

    def extend(self, lease_id: str, seconds: float, now: float) -> Lease | None:
        self.expire(now)
        return self.leases.extend(lease_id, now + seconds)

    def depth(self, queue_name: str, group_name: str | None, now: float, rows: int) -> Depth:
        self.expire(now)
        queue = self.queues.get(queue_name)
        if queue is None:
            # Clients tell this 404 from the others by its having no code.
            raise Refusal(404, "Queue not found")
        if group_name is None:
            named = (group for group in queue.groups.values() if group.name != QUEUE_MODE)
            group = max(named, key=lambda group: group.pending, default=queue.groups.get(QUEUE_MODE))
        else:
            group = queue.groups.get(group_name)
        # Asking must not subscribe: where a group starts is for its first pop to say.
        return (group or queue.following(Group(queue_name, "", from_oldest=True))).depth(group_name, rows)

    def expire(self, now: float) -> None:
        for cursor in self.leases.expired(now):
            self.leases.release(cursor)
            self._recount(cursor)

    def new_id(self) -> str:
        return f"{self.id_prefix}-{next(self._serials):012x}"

    def _queue(self, name: str) -> Queue:
        if name not in self.queues:
            self.queues[name] = Queue(QueueOptions(lease_time=UNCONFIGURED_LEASE_SECONDS))
        return self.queues[name]

    def _add_partition(self, queue: Queue, name: str) -> Partition:
        partition = queue.partitions[name] = Partition(str(next(self._serials)), name)
        self._partitions[partition.id] = queue, partition
        for group in queue.groups.values():
            group.follow(partition)
        return partition

    def _subscribe(self, queue: Queue, pop: Pop) -> Group:
        name = pop.consumer_group
        from_oldest = pop.subscription_mode == "all" or name == QUEUE_MODE
        queue.groups[name] = queue.following(Group(pop.queue, name, pop.conflation, from_oldest))
        return queue.groups[name]

    def _hold_if_early(self, queue: Queue, cursor: Cursor, now: float) -> bool:
        messages = cursor.partition.messages
        due = max(
            messages[cursor.position].created_at + queue.options.delayed_processing,
            messages[cursor.partition.end - 1].created_at + queue.options.window_buffer,
        )
        if due > now:
            self._hold(cursor, due)
            self._recount(cursor)
        return due > now

    def _hold(self, cursor: Cursor, until: float) -> None:
        """A lease on no messages, which nobody has, closes the partition. Depth calls its jobs ready."""
        cursor.lease_end = cursor.position
        self.leases.grant(self.new_id(), [cursor], until)

    def _deliver(self, queue: Queue, cursor: Cursor, most: int, lease_id: str, now: float) -> list[Delivery]:
        partition, end = cursor.partition, cursor.partition.end
        if queue.options.delayed_processing:
            end = partition.first_due_after(now, queue.options.delayed_processing)
        first = end - 1 if cursor.group.conflation else cursor.position
        cursor.begin_batch(first, min(end, first + most))
        return [
            Delivery(
                id=message.id,
                transaction_id=message.transaction_id,
                data=message.payload,
                partition=partition.name,
                partition_id=partition.id,
                offset=offset,
                lease_id=lease_id,
                consumer_group=cursor.group.name,
                delivery_attempt=cursor.attempts,
                created_at=timestamp(message.created_at),
            )
            for offset in range(first, cursor.lease_end)
            for message in [partition.messages[offset]]
        ]

    def _find(self, group_name: str, ack: Ack) -> tuple[Cursor | None, int | None]:
        queue, partition = self._partitions.get(ack.partition_id, (None, None))
        group = queue.groups.get(group_name) if queue else None
        if group is None or partition is None:
            return None, None
        cursor = group.cursors[partition.name]
        return cursor, cursor.offset_of(ack.transaction_id)

    def _settle(self, group_name: str, ack: Ack, result: AckResult, now: float) -> None:
        """Apply one acknowledgement to the store and to `result`."""
        cursor, offset = self._find(group_name, ack)
        completed = ack.status == "completed"
        if cursor and offset is not None and offset < cursor.position and (completed or not ack.lease_id):
            result.noop = True
        elif ack.lease_id and (cursor is None or cursor.lease_id != ack.lease_id):
            result.success, result.error = False, "invalid or expired lease"
        elif not cursor or offset is None or not cursor.awaits(offset):
            result.success, result.error = False, "no such message awaits acknowledgement"
        else:
            result.lease_released = cursor.lease_id is not None
            if not completed:
                result.dlq = self._fail(cursor, offset, ack, now)
            else:
                self._commit(cursor, offset + 1)
                if cursor.position >= cursor.lease_end:
                    self.leases.release(cursor)
                else:
                    result.lease_released = False
            self._recount(cursor)

    def _fail(self, cursor: Cursor, offset: int, ack: Ack, now: float) -> bool:
        """End the lease at a message that did not complete, and say whether it was dead-lettered."""
        group, queue = cursor.group, self.queues[cursor.group.queue]
        self._commit(cursor, offset)
        self.leases.release(cursor)
        if ack.status == "retry":
            return False
        if ack.status == "failed" and cursor.failures < queue.options.retry_limit:
            cursor.failures += 1
            if queue.options.retry_delay:
                self._hold(cursor, now + queue.options.retry_delay / 1000)
            return False
        message = cursor.partition.messages[offset]
        self.dead_letters.file(
            DeadLetter(
                id=self.new_id(),
                queue=group.queue,
                partition=cursor.partition.name,
                partition_id=cursor.partition.id,
                consumer_group=group.name,
                transaction_id=message.transaction_id,
                data=message.payload,
                error_message=ack.error,
                retry_count=cursor.failures,
                failed_at=timestamp(now),
            )
        )
        self._commit(cursor, offset + 1)
        return True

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
            self.claimable.add(cursor.group)
