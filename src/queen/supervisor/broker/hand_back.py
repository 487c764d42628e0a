"""Ends the leases of a dead worker, so that its jobs need not wait for them to expire."""

import msgspec

from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.broker.client import Rejected, Request
from queen.supervisor.broker.http import Answer

BODY_BYTES = 2**20


class Lease(msgspec.Struct, frozen=True, rename="camel"):
    transaction_id: str
    partition_id: str | int
    # Without it the broker would not check who holds the lease now.
    lease_id: str


class _Result(msgspec.Struct):
    success: bool = False


def parse_leases(content: bytes) -> list[Lease]:
    leases = (decode_or_none(line.strip(b" \0"), Lease) for line in content.splitlines())
    return [lease for lease in leases if lease and lease.lease_id]


def hand_back_request(leases: list[Lease], group: str) -> Request[int]:
    """Gives how many were taken back. A lease that has ended meanwhile is refused, which does no harm."""
    acknowledgments = [{**msgspec.to_builtins(lease), "status": "retry"} for lease in leases]
    body = msgspec.json.encode({"consumerGroup": group, "acknowledgments": acknowledgments})
    return Request("/api/v1/ack/batch", _accepted, BODY_BYTES, body)


def _accepted(answer: Answer) -> int:
    if answer.status != 200:
        raise Rejected(answer.status)
    return sum(result.success for result in decode_or_none(answer.body, list[_Result]) or ())
