"""How a command and its answer are put into AMP boxes."""

from collections.abc import Mapping

import msgspec

# An AMP value holds at most 65,535 bytes.
VALUE_BYTES = 60_000


class Request(msgspec.Struct, frozen=True):
    """Each command uses the arguments that it needs."""

    # If it is given, no other master obeys.
    instance: str | None = None
    pool: str | None = None
    force: bool = False
    minimum: int | None = None
    maximum: int | None = None
    most: int | None = None
    # A JSON list, or null for all.
    ids: str = ""
    job: str | None = None
    since: int | None = None
    # The source that the caller named, which may be in another release.
    seen: str | None = None


def parse_request(box: Mapping[bytes, bytes]) -> Request:
    """Raises ValueError."""
    fields = {key.decode(): value.decode() for key, value in box.items()}
    return msgspec.convert(fields, Request, strict=False)


def answer_box(answer: object) -> dict[bytes, bytes]:
    """In the parts message.0, message.1 and so on. An answer that is not text is sent as JSON."""
    message = answer if isinstance(answer, str) else msgspec.json.encode(answer).decode()
    content = message.encode(errors="backslashreplace")
    starts = range(0, len(content), VALUE_BYTES)
    return {b"message.%d" % index: content[start : start + VALUE_BYTES] for index, start in enumerate(starts)}
