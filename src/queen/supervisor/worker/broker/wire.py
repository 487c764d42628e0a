"""What the broker is asked, and what its answers mean. There is no I/O."""

import json
import re
from datetime import datetime
from functools import lru_cache
from json.encoder import encode_basestring_ascii as quoted
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from queen.supervisor.worker import rules
from queen.supervisor.worker.job import Job
from queen.supervisor.worker.rules import Verdict

# The answer, its list of messages, and a message.
ENVELOPE_DEPTH = 3
_JSON_PIECE = r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^"\[\]{}]+'
_decode = json.JSONDecoder().decode


class Delivery(NamedTuple):
    job: Job
    # How often the broker has delivered it, if it says.
    number: int | None
    lease_id: str
    # The members of a JSON object that name the job and its lease.
    names: str
    # Why Python cannot read its payload.
    unreadable: str | None
    # For an answer that was slow, how many seconds of the lease may be gone.
    late: float = 0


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


def extend_path(delivery: Delivery) -> bytes:
    return f"/api/v1/lease/{quote(delivery.lease_id, safe='')}/extend".encode()


def acknowledgement(delivery: Delivery, group: str, verdict: Verdict) -> bytes:
    error = "null" if verdict.error is None else quoted(verdict.error)
    return (
        f'{{{delivery.names},"consumerGroup":{quoted(group)},"status":"{verdict.status}","error":{error}}}'
    ).encode()


def delivery_in(body: bytes, queue: str) -> Delivery | None:
    if not body:
        return None
    try:
        answer, unreadable = _decode(body.decode()), None
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError) as error:
        answer, unreadable = _envelope(body), f"its payload cannot be read: {error}"
    if answer and answer.get("success") is False:
        raise ValueError(answer.get("error"))
    if not answer or not answer.get("messages"):
        return None
    message = answer["messages"][0]
    name, lease_id = message["transactionId"], message.get("leaseId") or answer["leaseId"]
    number = message.get("deliveryAttempt")
    if type(number) is not int:
        number = None
    partition, pushed_at = message.get("partition") or "", _moment(message.get("createdAt"))
    names = (
        f'"transactionId":{quoted(name)},"partitionId":{quoted(str(message["partitionId"]))},'
        f'"leaseId":{quoted(lease_id)}'
    )
    job = Job(name, queue, partition, number or 1, pushed_at, message.get("data"))
    return Delivery(job, number, lease_id, names, unreadable)


def refusal_in(body: bytes) -> str | None:
    """None if an acknowledgement or an extension was taken, else why not."""
    answer = _decode(body.decode())
    result = answer[0] if isinstance(answer, list) and answer else answer
    if not isinstance(result, dict) or "success" not in result:
        raise ValueError("the answer is not a broker's")
    return None if result["success"] else str(result.get("error") or "refused")


def error_in(body: bytes) -> tuple[str, object]:
    """The words and the code of an answer that is not a success."""
    try:
        answer = json.loads(body)
        return str(answer["error"]), answer.get("code")
    except (ValueError, TypeError, KeyError, RecursionError):
        return "", None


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
