"""The requests that a master sends to a fork server, one JSON object a line."""

import json
from typing import NamedTuple

PROTOCOLS = ("queen.fork-server/v1", "queen.fork-server/v2")
LONGEST_LINE = 1024 * 1024


class ForkRequest(NamedTuple):
    id: int
    argv: list[str]
    env: dict[str, str | None]


class Refusal(NamedTuple):
    id: int | None
    error: str


class RequestReader:
    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[ForkRequest | Refusal]:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[: LONGEST_LINE + 1]  # Enough to know that the line is too long.
        return [_parse(line) for line in lines if line.strip()]


def _parse(line: bytes) -> ForkRequest | Refusal:
    if len(line) > LONGEST_LINE:
        return Refusal(None, "the request is longer than 1 MiB")
    try:
        fork = json.loads(line)["fork"]
        # PHP writes an empty map as a list. v2's `command` names an artisan command, and means nothing here.
        number, argv, env = fork["id"], fork.get("argv"), fork.get("env") or {}
    except (ValueError, TypeError, KeyError, RecursionError):
        return Refusal(None, "not a fork request")
    if type(number) is not int:
        return Refusal(None, "id must be an integer")
    if not (isinstance(argv, list) and argv and all(map(_is_text, argv))):
        return Refusal(number, "argv must be a list of strings")
    if not (isinstance(env, dict) and all(_is_variable(name, value) for name, value in env.items())):
        return Refusal(number, "env must map names to strings or null")
    return ForkRequest(number, argv, env)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_variable(name: str, value: object) -> bool:
    return bool(name) and _is_text(name) and "=" not in name and (value is None or _is_text(value))
