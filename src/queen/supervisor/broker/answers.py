"""Decodes the broker's JSON. No shape holds `Any`: a wrong value is refused before it is built in memory."""

from functools import lru_cache
from typing import Any

import msgspec

from queen.supervisor.broker.client import Rejected
from queen.supervisor.broker.http import Answer, Unanswered


def decode_or_none(content: bytes | msgspec.Raw, shape: Any) -> Any:
    try:
        return msgspec.json.decode(content, type=shape)
    except (ValueError, RecursionError):
        return None


def decoded(shape: Any, answer: Answer) -> Any:
    if not 200 <= answer.status < 300:
        raise Rejected(answer.status)
    if (value := decode_or_none(answer.body, shape)) is None:
        raise Unanswered("a malformed answer")
    return value


def decode_batch(answer: Answer, key: str, item: type, count: int) -> list[Any]:
    """The array under `key`, which has one item for each of the `count` in the request."""
    if answer.status != 200:
        raise Rejected(answer.status)
    try:
        return list(getattr(msgspec.json.decode(answer.body, type=_batch_shape(key, item, count)), key))
    except (ValueError, RecursionError) as error:
        miscounted = "of length" in str(error)
    raise Unanswered("an answer that does not match the request" if miscounted else "a malformed answer")


@lru_cache(maxsize=32)
def _batch_shape(key: str, item: type, count: int) -> type:
    # msgspec gives up on a tuple at the first item too many. It checks a list's length only at the end.
    return msgspec.defstruct("Batch", [(key, tuple[(item,) * count])])  # type: ignore[misc]
