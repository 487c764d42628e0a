"""A request and its response, as values."""

import gzip
from collections.abc import Mapping
from functools import cached_property

import msgspec
from attrs import field, frozen


@frozen
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    # By lower-case name.
    headers: Mapping[str, str] = field(repr=False)
    body: bytes


@frozen
class Response:
    code: int
    content_type: str
    body: bytes
    headers: Mapping[str, str] = field(factory=dict)

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.body, compresslevel=1)


def text(code: int, words: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(code, "text/plain; charset=utf-8", f"{words}\n".encode(), headers or {})


def json(value: object, code: int = 200) -> Response:
    return Response(code, "application/json", msgspec.json.encode(value))
