"""The depth request, and what its answer means."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated
from urllib.parse import quote

import msgspec
from attrs import frozen

from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.broker.client import Rejected, Request
from queen.supervisor.broker.http import Answer, Unanswered
from queen.supervisor.broker.watch import MOST_ENTRIES
from queen.supervisor.policy.observations import EMPTY, Depth

BODY_BYTES = 16 * 2**20
LARGEST = 2**63 - 1

Count = Annotated[int, msgspec.Meta(ge=0, le=LARGEST)]
# An optional figure that is not a count is left out. An array or an object in its place is refused.
Scalar = int | float | str | bool | None


class _Row(msgspec.Struct, gc=False):
    partition: str
    processing: Count | None = None


class _Body(msgspec.Struct, rename="camel"):
    pending: Count | None = None
    effective_pending: Count | None = None
    processing: Scalar = None
    ready: Scalar = None
    effective_ready: Scalar = None
    partitions_pending: Scalar = None
    partitions: msgspec.Raw = msgspec.Raw(b"null")
    partitions_truncated: Scalar = None


class _Error(msgspec.Struct):
    error: str
    code: str | None = None


@frozen
class Reading:
    depth: Depth
    partitions: Sequence[str]
    # Some lease holds several jobs, so the totals overstate the leases.
    batches: bool = False


@lru_cache(maxsize=1024)
def depth_request(queue: str, group: str, rows: int = MOST_ENTRIES) -> Request[Reading]:
    """Brokers before 2.7 list every partition, whatever `rows` is."""
    path = f"/api/v1/resources/queues/{quote(queue, safe='')}/depth?group={quote(group, safe='')}"
    return Request(f"{path}&limit={rows}", parse_depth, BODY_BYTES)


def parse_depth(answer: Answer) -> Reading:
    # Any other 404 may come from a proxy or a wrong base path, and says nothing about the queue.
    if answer.status == 404 and decode_or_none(answer.body, _Error) == _Error("Queue not found"):
        return Reading(EMPTY, ())
    if not 200 <= answer.status < 300:
        raise Rejected(answer.status)
    try:
        body = msgspec.json.decode(answer.body, type=_Body)
    except (ValueError, RecursionError) as error:
        field = str(error).partition(" - at `$.")[2].rstrip("`")
        raise Unanswered(f"the answer holds no valid {field or 'pending'} count") from None
    pending = body.pending if body.effective_pending is None else body.effective_pending
    if pending is None:
        raise Unanswered("the answer holds no valid pending count")

    holding = _count(body.partitions_pending, 1 if pending else 0, pending)
    processing = _count(body.processing, 0, LARGEST)
    waiting = _count(body.ready if body.effective_ready is None else body.effective_ready, 0, pending)
    if waiting is None and processing is not None:
        waiting = max(0, pending - processing)
    rows = decode_or_none(body.partitions, list[_Row])
    names = [row.partition for row in (rows or [])[:MOST_ENTRIES]]
    if body.partitions_truncated is True or len(rows or []) < (holding or min(pending, 1)):
        rows = None
    leased = None if processing is None else min(processing, pending if holding is None else holding)
    if rows and leased and all(row.processing is not None for row in rows):
        leased = sum(row.processing > 0 for row in rows) or leased
    depth = Depth(pending, waiting, leased, holding, None if rows is None else len(rows))
    return Reading(depth, names, any((row.processing or 0) > 1 for row in rows or []))


def _count(value: object, least: int, most: int) -> int | None:
    """A figure that contradicts `pending` is as good as absent."""
    return value if type(value) is int and least <= value <= most else None
