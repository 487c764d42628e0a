"""The broker's key/value store."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from twisted.internet.defer import Deferred

from queen.supervisor.broker.answers import decode_batch
from queen.supervisor.broker.client import Broker, Request
from queen.supervisor.broker.http import Answer, Unanswered

BODY_BYTES = 16 * 2**20
MOST_OPERATIONS = 256

Operation = dict[str, Any]


class Row(msgspec.Struct, gc=False):
    key: str
    # Left as JSON: any program may write here, and only the reader knows what shape to accept.
    value: msgspec.Raw = msgspec.Raw(b"null")


class Result(msgspec.Struct):
    applied: bool | None = None
    rows: list[Row] | None = None
    truncated: bool = False


def put(namespace: str, key: str, value: object, ttl: int) -> Operation:
    return {"op": "put", "ns": namespace, "key": key, "value": value, "ttlSeconds": ttl}


def delete(namespace: str, key: str) -> Operation:
    return {"op": "delete", "ns": namespace, "key": key}


def get_prefix(namespace: str, prefix: str, limit: int, *, keys_only: bool) -> Operation:
    return {"op": "getPrefix", "ns": namespace, "prefix": prefix, "limit": limit, "keysOnly": keys_only}


def parse_results(operations: Sequence[Operation], answer: Answer) -> list[Result]:
    results: list[Result] = decode_batch(answer, "results", Result, len(operations))
    for operation, result in zip(operations, results, strict=True):
        if operation["op"] == "put" and not result.applied:
            raise Unanswered("a write was not applied")
        if operation["op"] == "getPrefix" and result.rows is None:
            raise Unanswered("a listing has no rows")
    return results


def request(operations: Sequence[Operation]) -> Request[list[Result]]:
    body = msgspec.json.encode({"operations": operations})
    return Request("/api/v1/kv", partial(parse_results, operations), BODY_BYTES, body)


def call(broker: Broker, operations: Sequence[Operation]) -> Deferred[list[Result]]:
    return broker.ask(request(operations))


async def remaining_rows(
    broker: Broker,
    listing: Operation,
    first: Result,
    page: int,
    most: int,
    group_of: Callable[[str], str] = str,
) -> list[Row]:
    """The rows of `first`, and of the pages after it, up to about `most`.

    Each page is a snapshot of its own, so a group of keys that a page cuts through is read again whole.
    """
    rows: list[Row] = []
    result = first
    while result.truncated and result.rows and len(rows) + len(result.rows) < most:
        last = group_of(result.rows[-1].key)
        rows += [row for row in result.rows if group_of(row.key) != last] or result.rows
        [result] = await call(broker, [{**listing, "limit": page, "after": rows[-1].key}])
    return rows + (result.rows or [])[:page]
