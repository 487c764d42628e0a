"""What the broker is asked, and what its answers mean. There is no I/O."""

import json
import re
from datetime import datetime
from functools import lru_cache
from hashlib import blake2s
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from queen.supervisor.worker import rules
from queen.supervisor.worker.job import Job

# The answer, its list of messages, and a message.
ENVELOPE_DEPTH = 3
_JSON_PIECE = r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^"\[\]{}]+'


class Delivery(msgspec.Struct, gc=False):
    job: Job
    partition_id: str
    lease_id: str
    # How often the broker has delivered it, if it says.
    number: int | None
    # Names the job among all others, after a part that names its queue and group.
    key: str
    # The earliest that the lease can end, on the monotonic clock.
    ends_at: float
    # The whole answer, for a further try: the first may have changed the payload.
    body: bytes
    # Why Python cannot read its payload.
    unreadable: str | None


class _Message(msgspec.Struct, rename="camel", gc=False):
    transaction_id: str
    partition_id: str | int
    partition: str | None = None
    lease_id: str | None = None
    delivery_attempt: Any = None
    created_at: Any = None
    data: Any = None


class _Pop(msgspec.Struct, rename="camel", gc=False):
    success: Any = True
    error: Any = None
    lease_id: str | None = None
    messages: list[_Message] | None = None


class _Unread(msgspec.Struct, gc=False):
    """A pop's answer, or one of its messages, with the payload left as it came."""

    messages: list["_Unread"] = []
    data: msgspec.Raw = msgspec.Raw(b"null")


class _Result(msgspec.Struct, gc=False):
    success: Any
    error: Any = None


_decode_pop = msgspec.json.Decoder(_Pop | None).decode
_decode_result = msgspec.json.Decoder(list[_Result] | _Result).decode


@lru_cache(maxsize=4096)
def pop_path(queue: str, group: str, lease_seconds: int, wait: float) -> bytes:
    query = {
        "batch": 1,
        "partitions": 1,
        "wait": "true" if wait else "false",
        "timeout": round(rules.pop_deadline(wait) * 1000),
        "consumerGroup": group,
        "subscriptionMode": "all",  # The default skips what was pushed before the group's first pop.
        "leaseSeconds": lease_seconds,
    }
    return f"/api/v1/pop/queue/{quote(queue, safe='')}?{urlencode(query)}".encode()


def copy_to(queue: str, delivery: Delivery) -> bytes:
    """An item with the same payload, under an id by which the broker drops a second copy."""
    try:
        payload: object = msgspec.json.decode(delivery.body, type=_Unread).messages[0].data
    except (ValueError, RecursionError):  # It cannot be cut out, so the whole answer is kept as text.
        payload = delivery.body.decode(errors="backslashreplace")
    place = {"queue": queue, "partition": delivery.job.partition, "transactionId": delivery.key}
    return msgspec.json.encode({**place, "payload": payload})


def confirm(body: bytes) -> None:
    """Of a push or a timer. `buffered` waits on the broker's disk, and `duplicate` is our earlier request."""
    answer = json.loads(body)
    [result] = answer["results"] if isinstance(answer, dict) else answer
    if not (result.get("ok") or result["status"] in ("queued", "buffered", "duplicate")):
        raise ValueError(result.get("error") or f"its status is {result['status']}")


def confirm_unbuffered(body: bytes) -> None:
    answer = json.loads(body) if body.startswith(b"{") else {}  # A gateway may answer with a page.
    if answer.get("pending") or answer.get("dbHealthy") is False:
        raise ValueError("it is buffering for its database, so a push that may have arrived is not repeated")


def delivery_in(body: bytes, queue: str, group: str, ends_at: float) -> Delivery | None:
    if not body:
        return None
    answer, unreadable = _read_pop(body)
    if answer and answer.success is False:
        raise ValueError(answer.error)
    if not answer or not answer.messages:
        return None
    message = answer.messages[0]
    if not (lease_id := message.lease_id or answer.lease_id):
        raise ValueError("a job without a lease")
    name, partition_id = message.transaction_id, str(message.partition_id)
    number = message.delivery_attempt if type(message.delivery_attempt) is int else None
    job = Job(name, queue, message.partition or "", 1, _moment(message.created_at), message.data)
    # A transaction's id may be used again, once the broker has forgotten it.
    key = _key_of_queue(queue, group) + _digest(f"{partition_id} {message.created_at} {name}")
    return Delivery(job, partition_id, lease_id, number, key, ends_at, body, unreadable)


def payload_in(delivery: Delivery) -> Any:
    answer, _ = _read_pop(delivery.body)
    return answer.messages[0].data if answer and answer.messages else None


def refusal_in(body: bytes) -> str | None:
    """None if an acknowledgement or an extension was taken, else why not."""
    answer = _decode_result(body)
    result = answer[0] if isinstance(answer, list) else answer
    return None if result.success else str(result.error or "refused")


def error_in(body: bytes) -> tuple[str, object]:
    """The words and the code of an answer that is not a success."""
    try:
        answer = json.loads(body)
        return str(answer["error"]), answer.get("code")
    except (ValueError, TypeError, KeyError, RecursionError):
        return "", None


def _read_pop(body: bytes) -> tuple[_Pop | None, str | None]:
    """Also why the payload cannot be read. The standard parser is slower, and accepts more."""
    try:
        return _decode_pop(body), None
    except (ValueError, RecursionError):
        pass
    try:
        answer, unreadable = json.loads(body.decode()), None
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError) as error:
        answer, unreadable = _envelope(body), f"its payload cannot be read: {error}"
    return msgspec.convert(answer, _Pop), unreadable


@lru_cache(maxsize=4096)
def _key_of_queue(queue: str, group: str) -> str:
    return _digest(repr((queue, group))) + "/"


def _digest(text: str) -> str:
    return blake2s(text.encode(), digest_size=12).hexdigest()


def _envelope(body: bytes) -> Any:
    """The answer without the payload's insides, for one that is too deep, not UTF-8, or has a huge number."""
    kept, depth = [], 0
    for match in re.finditer(_JSON_PIECE, body.decode(errors="replace")):
        depth += match[0] in "[{"
        if depth <= ENVELOPE_DEPTH:
            kept.append(match[0])
        elif depth == ENVELOPE_DEPTH + 1 and match[0] in "]}":
            kept.append("null")
        depth -= match[0] in "]}"
    return json.loads("".join(kept), parse_int=lambda digits: int(digits[:18]))


def _moment(text: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else None
    except (TypeError, ValueError, OverflowError):
        return None
