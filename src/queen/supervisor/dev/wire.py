"""The development broker's requests and answers, as they are spelt on the wire."""

import functools
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Raw, Struct

from queen.supervisor.dev.errors import Refusal, bad_request
from queen.supervisor.dev.groups import QUEUE_MODE
from queen.supervisor.dev.leases import Lease
from queen.supervisor.dev.store import Ack, Delivery, Pop, Queue, check_names

DEFAULT_PARTITION = "Default"
MAX_POP_MILLISECONDS = 60_000
MAX_POP_PARTITIONS = 64
MAX_FETCH_MILLISECONDS = 30_000
MAX_FETCH_BYTES = 8 << 20

Body = TypeVar("Body")
Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
# The upper bound keeps an expiry within what a timestamp can say.
Seconds = Annotated[float, Meta(gt=0, le=2**31)]


class PushItem(Struct, rename="camel"):
    queue: Name
    payload: Raw = Raw(b"null")
    partition: str | None = None
    transaction_id: str | None = None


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


class SingleAck(Ack, rename="camel"):
    consumer_group: str | None = None


class BatchAck(Struct, rename="camel"):
    acknowledgments: list[Ack]
    consumer_group: str | None = None


class Extend(Struct):
    seconds: Seconds = 60


class QueueOptions(Struct, rename="camel"):
    lease_time: Seconds | None = None
    retry_limit: Count | None = None
    retry_delay: Annotated[float, Meta(ge=0, le=2**31)] | None = None  # milliseconds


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


@functools.lru_cache(maxsize=4096)  # a worker asks the same thing every time
def parse_pop(queue: str, partition: str | None, query_string: str) -> tuple[Pop, float]:
    """What a pop asks for, and for how many seconds it will wait."""
    try:
        query = msgspec.convert(dict(parse_qsl(query_string)), PopQuery, strict=False)
    except msgspec.ValidationError as error:
        raise bad_request(str(error)) from None
    pop = Pop(
        queue=queue,
        group=query.consumer_group or QUEUE_MODE,
        partition=partition,
        batch=query.batch or (1 if query.autopilot else 200),
        partitions=min(query.partitions, MAX_POP_PARTITIONS),
        lease_seconds=query.lease_seconds,
        from_oldest=query.subscription_mode == "all",
        auto_ack=query.auto_ack,
        conflation=query.conflation,
    )
    check_names(queue, pop.group)
    check_names(queue, partition or "")
    return pop, min(query.timeout, MAX_POP_MILLISECONDS) / 1000 if query.wait else 0


def timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def popped(pop: Pop, deliveries: list[Delivery]) -> dict[str, Any]:
    messages = [
        {
            "id": message.id,
            "transactionId": message.transaction_id,
            "data": Raw(message.payload),
            "partition": partition.name,
            "partitionId": partition.id,
            "leaseId": lease_id,
            "consumerGroup": pop.group,
            "deliveryAttempt": attempt,
            "createdAt": timestamp(message.created_at),
            "traceId": None,
            "producerSub": None,
        }
        for message, partition, lease_id, attempt in deliveries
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
