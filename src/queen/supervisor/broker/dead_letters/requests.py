"""The requests about one queue's dead letters. Each is safe to repeat."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from queen.supervisor.broker.answers import decode_or_none, decoded
from queen.supervisor.broker.client import BrokerError, Request
from queen.supervisor.broker.http import Answer, Unanswered

BODY_BYTES = 16 * 2**20
PAGE_ROWS = 1000
# The fewest that can show where the list ends. Each row comes with its payload.
PROBE_ROWS = 2

Ask = Callable[[Request[Any]], Awaitable[Any]]


class Letter(msgspec.Struct, rename="camel"):
    id: str
    queue: str = ""
    transaction_id: str | None = None
    partition: str | None = None
    partition_id: str | int | None = None
    error_message: str | None = None
    failed_at: datetime | None = None
    data: msgspec.Raw = msgspec.Raw(b"null")


class _Page(msgspec.Struct):
    # Some brokers give only the length of this page.
    total: int
    messages: list[Letter]


class _Outcome(msgspec.Struct):
    result: str | None = None
    status: str | None = None
    error: str | None = None


async def newest_first(ask: Ask, queue: str, group: str) -> AsyncIterator[Letter]:
    seen: set[str] = set()
    offset, rows = 0, PAGE_ROWS
    while True:
        try:
            letters = (await ask(_page(queue, group, offset, rows))).messages
        except BrokerError as error:
            if rows == 1 or not error.is_too_large:
                raise
            rows = max(1, rows // 10)
            continue
        # One that is filed meanwhile shifts the pages, and shows a row twice.
        for letter in (letter for letter in letters if letter.id not in seen):
            seen.add(letter.id)
            yield msgspec.structs.replace(letter, queue=queue, data=letter.data.copy())
        if len(letters) < rows:
            return
        offset += rows


async def total(ask: Ask, queue: str, group: str, guess: int = 0) -> int:
    """Where the broker gives none, a search for the list's end. A right `guess` makes that one request."""
    least, most, offset, stride = 0, None, max(0, guess - 1), PROBE_ROWS
    while most is None or least < most:
        page: _Page = await ask(_page(queue, group, offset, PROBE_ROWS))
        rows = len(page.messages)
        if page.total > rows:
            return page.total
        if 0 < rows < PROBE_ROWS:
            return offset + rows
        least, most = (offset + rows, most) if rows else (least, offset)
        stride *= 4
        offset = least + stride if most is None else max((least + most) // 2, most - stride)
    return least


def replay_request(letter: Letter) -> Request[bool]:
    """Queues it again and removes it, in one step. Gives whether it was still there."""
    return Request(f"/api/v1/dlq/{quote(letter.id, safe='')}/replay", _replayed, BODY_BYTES, b"{}")


def copy_request(letter: Letter, payload: object) -> Request[None]:
    """Under the id that a replay would give it, so that the broker drops a second copy."""
    place = {"queue": letter.queue, "partition": letter.partition, "transactionId": f"dlq:{letter.id}"}
    body = msgspec.json.encode({"items": [{**place, "payload": payload}]})
    return Request("/api/v1/push", _pushed, BODY_BYTES, body)


def removal_request(letter: Letter) -> Request[None]:
    address = "/".join(quote(str(part), safe="") for part in (letter.partition_id, letter.transaction_id))
    return Request(f"/api/v1/messages/{address}", _removed, BODY_BYTES, method="DELETE")


def _page(queue: str, group: str, offset: int, rows: int) -> Request[_Page]:
    query = urlencode({"queue": queue, "consumerGroup": group, "limit": rows, "offset": offset})
    return Request(f"/api/v1/dlq?{query}", partial(decoded, _Page), BODY_BYTES)


def _is_gone(answer: Answer) -> bool:
    """Any other 404 is about the route, and not the broker's word on the letter."""
    outcome = answer.status == 404 and decode_or_none(answer.body, _Outcome)
    return bool(outcome and (outcome.result == "gone" or outcome.error == "Message not found"))


def _replayed(answer: Answer) -> bool:
    return not _is_gone(answer) and decoded(_Outcome, answer).result == "moved"


def _pushed(answer: Answer) -> None:
    if decoded(tuple[_Outcome], answer)[0].status not in ("queued", "duplicate", "buffered"):
        raise Unanswered("the broker did not take the job")


def _removed(answer: Answer) -> None:
    if not _is_gone(answer):
        decoded(_Outcome, answer)
