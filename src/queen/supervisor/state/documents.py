"""The JSON of the state files, read as strictly as upstream's PHP readers do."""

import json
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeGuard

    Document = dict[str, Any]
else:
    # Importing typing would cost a probe a fifth of its time.
    Document = dict

MOST_LEVELS = 31


def parse(content: bytes) -> Document | None:
    """None for anything but a JSON object in valid UTF-8."""
    try:
        document = json.loads(content.decode(), parse_constant=int)
        if b"\\ud" in content or b"\\uD" in content:
            json.dumps(document, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) and not _is_too_deep(document) else None


def is_int(value: object, least: int = 0, most: int = 2**63 - 1) -> "TypeGuard[int]":
    return type(value) is int and least <= value <= most


def iso(epoch: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def _is_too_deep(document: Document) -> bool:
    level: list[Any] = [document]
    for _ in range(MOST_LEVELS):
        members = (each.values() if type(each) is dict else each for each in level)
        level = [member for values in members for member in values if type(member) in (dict, list)]
    return bool(level)
