"""Ends the leases of a dead worker, so that its jobs need not wait for them to expire."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from queen.supervisor.broker import kv
from queen.supervisor.broker.answers import decode_or_none, decoded
from queen.supervisor.broker.client import Request
from queen.supervisor.broker.http import Answer, Unanswered

BODY_BYTES = 2**20
NOTES_NAMESPACE = "queen-worker"
# Only these refusals are final. While its database is down, a broker refuses acks under leases that live on.
ENDED = ("lease", "not found")


class Note(msgspec.Struct, rename="camel"):
    key: str
    value: msgspec.Raw
    ttl_seconds: int


class Lease(msgspec.Struct, rename="camel"):
    """A line of a worker's leases file; docs/reports.md gives the meanings."""

    transaction_id: str
    partition_id: str | int
    # Without it the broker would not check who holds the lease now.
    lease_id: Annotated[str, msgspec.Meta(min_length=1)]
    after: Annotated[float, msgspec.Meta(ge=0)] = 0
    note: Note | None = None
    tally: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,64}\Z")] | None = None


class _Result(msgspec.Struct):
    success: bool = False
    error: str | None = None


def parse_leases(content: bytes) -> list[Lease]:
    lines = filter(None, (line.strip(b" \0") for line in content.splitlines()))
    return list(filter(None, (decode_or_none(line, Lease) for line in lines)))


def note_operations(leases: Sequence[Lease]) -> list[kv.Operation]:
    notes = {lease.note.key: lease.note for lease in leases if lease.note}
    return [kv.put(NOTES_NAMESPACE, key, note.value, note.ttl_seconds) for key, note in notes.items()]


def hand_back_request(leases: Sequence[Lease], group: str) -> Request[int]:
    """Gives how many were taken back. It is safe to repeat, as a lease that has ended is refused."""
    acknowledgments = [
        {
            "transactionId": lease.transaction_id,
            "partitionId": lease.partition_id,
            "leaseId": lease.lease_id,
            # `failed` would spend the queue's retryLimit, and so overrule a higher `tries`.
            "status": "retry",
        }
        for lease in leases
    ]
    body = msgspec.json.encode({"consumerGroup": group, "acknowledgments": acknowledgments})
    return Request("/api/v1/ack/batch", _taken, BODY_BYTES, body)


def _taken(answer: Answer) -> int:
    results: list[_Result] = decoded(list[_Result], answer)
    if not all(each.success or any(word in (each.error or "") for word in ENDED) for each in results):
        raise Unanswered("the broker could not record it")
    return sum(result.success for result in results)
