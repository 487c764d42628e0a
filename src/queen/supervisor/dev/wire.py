"""The development broker's requests and answers, as they are spelt on the wire."""

import functools
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Raw, Struct

from queen.supervisor.dev.errors import Refusal, bad_request
from queen.supervisor.dev.groups import QUEUE_MODE, Group
from queen.supervisor.dev.leases import Lease
from queen.supervisor.dev.partitions import timestamp
from queen.supervisor.dev.store import DEPTH_ROWS, Ack, Delivery, Pop, Queue, check_names

DEFAULT_PARTITION = "Default"
MAX_POP_MILLISECONDS = 60_000
MAX_POP_PARTITIONS = 64
MAX_POP_MESSAGES = 10_000
MAX_DEPTH_ROWS = 10_000
MAX_DEAD_LETTER_ROWS = 1000
MAX_FETCH_MILLISECONDS = 30_000
MAX_FETCH_BYTES = 8 << 20

Body = TypeVar("Body")
Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
# The upper bound keeps an expiry within what a timestamp can say.
Seconds = Annotated[float, Meta(gt=0, le=2**31)]
Delay = Annotated[float, Meta(ge=0, le=2**31)]


class PushItem(Struct, rename="camel"):
    queue: Name
    payload: Raw = Raw(b"null")
    partition: str | None = None
    transaction_id: str | None = None

    @property
    def partition_name(self) -> str:
        return self.partition or DEFAULT_PARTITION


class Push(Struct):
    items: list[PushItem]


class PopQuery(Struct, rename="camel"):
    consumer_group: str = ""
    batch: Positive | None = None
    partitions: Positive = 1
    autopilot: bool = False
    wait: bool = False
    timeout: Count = 30_000
    lease_seconds: Seconds | None = None
    subscription_mode: Literal["new", "new-only", "all"] = "new"
    auto_ack: bool = False
    conflation: bool = False


class DepthQuery(Struct):
    group: str | None = None
    limit: Count = DEPTH_ROWS


class DeadLetterQuery(Struct, rename="camel"):
    queue: str | None = None
    consumer_group: str | None = None
    limit: Positive = 100
    offset: Count = 0


class TimerQuery(Struct):
    mode: Literal["list", "count"] = "list"
    prefix: str = ""
    after: str = ""
    limit: Positive = 100
    txn: str | None = None


class Replay(Struct):
    queue: Name | None = None
    partition: Name | None = None


class SingleAck(Ack, rename="camel"):
    consumer_group: str | None = None

    @property
    def group(self) -> str:
        return self.consumer_group or QUEUE_MODE


class BatchAck(Struct, rename="camel"):
    acknowledgments: list[Ack]
    consumer_group: str | None = None


class Extend(Struct):
    seconds: Seconds = 60


class QueueOptions(Struct, rename="camel"):
    lease_seconds: Seconds | None = msgspec.field(default=None, name="leaseTime")
    retry_limit: Count | None = None
    retry_delay: Delay | None = None  # milliseconds
    delayed_processing: Delay | None = None
    window_buffer: Delay | None = None

    def settings(self) -> dict[str, float]:
        """Those that were given, as a `Queue` holds them."""
        values = msgspec.structs.asdict(self) | {"retry_delay": self.retry_delay and self.retry_delay / 1000}
        return {name: value for name, value in values.items() if value is not None}


class Configure(Struct):
    queue: Name
    options: QueueOptions = msgspec.field(default_factory=QueueOptions)


class FetchEntry(Struct, rename="camel"):
    queue: Name
    offset: Count
    partition: str | None = None
    max_bytes: int = 1 << 20


class Fetch(Struct, rename="camel"):
    entries: Annotated[list[FetchEntry], Meta(max_length=1024)]
    max_wait_ms: Count = 0


def decode(body: bytes, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, str(error), code="bad_body") from None


def parse_query(query_string: str, shape: type[Body]) -> Body:
    try:
        return msgspec.convert(dict(parse_qsl(query_string)), shape, strict=False)
    except msgspec.ValidationError as error:
        raise bad_request(str(error)) from None


@functools.lru_cache(maxsize=4096)  # a master asks the same thing every time
def parse_depth(query_string: str) -> tuple[str | None, int]:
    """The group, and the most rows."""
    query = parse_query(query_string, DepthQuery)
    return query.group, min(query.limit, MAX_DEPTH_ROWS)


@functools.lru_cache(maxsize=4096)  # a worker asks the same thing every time
def parse_pop(queue: str, partition: str | None, query_string: str) -> tuple[Pop, float, float]:
    """What a pop asks for, the seconds for which it looks for a message, and those that it has in all."""
    query = parse_query(query_string, PopQuery)
    pop = Pop(
        queue=queue,
        group=query.consumer_group or QUEUE_MODE,
        partition=partition,
        batch=min(query.batch or (1 if query.autopilot else 200), MAX_POP_MESSAGES),
        partitions=min(query.partitions, MAX_POP_PARTITIONS),
        lease_seconds=query.lease_seconds,
        from_oldest=query.subscription_mode == "all",
        auto_ack=query.auto_ack,
        conflation=query.conflation,
    )
    check_names(queue, pop.group)
    check_names(queue, partition or "")
    timeout = min(query.timeout, MAX_POP_MILLISECONDS)
    # The real broker keeps the end of the timeout for committing the lease.
    looking = max(0, timeout - min(250, timeout / 4) - 50) if query.wait else 0
    return pop, looking / 1000, timeout / 1000


def popped(pop: Pop, deliveries: list[Delivery]) -> dict[str, Any]:
    messages = [
        {
            "id": message.id,
            "transactionId": message.transaction_id,
            "data": Raw(message.payload),
            "partition": partition.name,
            "partitionId": partition.id,
            "offset": offset,
            "leaseId": lease_id,
            "consumerGroup": pop.group,
            "deliveryAttempt": attempt,
            "createdAt": timestamp(message.created_at),
            "traceId": None,
            "producerSub": None,
        }
        for message, partition, offset, lease_id, attempt in deliveries
    ]
    first = messages[0] if messages else {}
    answer = {
        "success": True,
        "queue": pop.queue,
        "partition": first.get("partition"),
        "partitionId": first.get("partitionId"),
        "leaseId": first.get("leaseId"),
        "consumerGroup": pop.group,
        "partitionsClaimed": len({delivery.partition for delivery in deliveries}),
        "messages": messages,
    }
    if pop.conflation:
        answer["conflation"] = True
    return answer


def extended(lease_id: str, lease: Lease | None) -> dict[str, Any]:
    expiry = timestamp(lease.expires_at) if lease else None
    return {
        "leaseId": lease_id,
        "success": lease is not None,
        "renewed": len(lease.cursors) if lease else 0,
        **dict.fromkeys(("newExpiresAt", "expiresAt", "lease_expires_at"), expiry),
    }


def listed(group: Group, now: float) -> dict[str, Any] | None:
    """A group's row. Like the real broker's, it knows only of partitions that the group has read."""
    read = [cursor for cursor in group.cursors.values() if cursor.batch_start is not None]
    if not read:
        return None
    ages = [now - each.partition.messages[each.position].created_at for each in read if each.row.pending]
    return {
        "name": group.name,
        "queueName": group.queue,
        "totalLag": sum(cursor.row.pending for cursor in read),
        "maxTimeLag": round(max(ages, default=0)),
        "subscriptionMode": "all" if group.from_oldest else "new",
    }


def fetched(entry: FetchEntry, queue: Queue | None) -> dict[str, Any]:
    name = entry.partition or DEFAULT_PARTITION
    partition = queue.partitions.get(name) if queue else None
    start, end = (partition.start, partition.end) if partition else (0, 0)
    answer = {
        "queue": entry.queue,
        "partition": name,
        "highWatermark": end,
        "logStartOffset": start,
        "records": [],
    }
    if queue is None:
        answer["error"] = "UNKNOWN_TOPIC_OR_PARTITION"
    elif not start <= entry.offset <= end:
        answer["error"] = "OFFSET_OUT_OF_RANGE"
    elif partition is not None and entry.offset < end:
        answer["records"] = [
            {
                "offset": offset,
                "transactionId": message.transaction_id,
                "payload": Raw(message.payload),
                "ts": timestamp(message.created_at),
            }
            for offset, message in partition.read(entry.offset, min(entry.max_bytes, MAX_FETCH_BYTES))
        ]
    return answer
