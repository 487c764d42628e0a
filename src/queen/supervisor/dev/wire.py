"""The development broker's requests, as they are spelt on the wire, and its pages of rows."""

import functools
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Raw, Struct

from queen.supervisor.dev.errors import Refusal

DEFAULT_PARTITION = "Default"
QUEUE_MODE = "__QUEUE_MODE__"
MAX_NAME_BYTES = 411
MAX_POP_MILLISECONDS = 60_000

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
# The upper bound keeps an expiry within what a timestamp can say.
Seconds = Annotated[float, Meta(gt=0, le=2**31)]
Delay = Annotated[float, Meta(ge=0, le=2**31)]


class Request(Struct, rename="camel"):
    """A POST's body, or another request's query string. A field that breaks a limit raises a Refusal."""

    @staticmethod
    def malformed(why: str) -> Refusal:
        return Refusal(400, why, code="bad_body")


def from_body(body: bytes, shape: type[Request]) -> Any:
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise shape.malformed(str(error)) from None


@functools.lru_cache(maxsize=4096)  # workers and masters ask the same thing every time
def from_query(query: str, shape: type[Request]) -> Any:
    try:
        return msgspec.convert(dict(parse_qsl(query)), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, str(error), code="bad_request") from None


def check_names(queue: str, other: str) -> None:
    if len(queue.encode()) + len(other.encode()) > MAX_NAME_BYTES:
        error = f"a queue's name and its partition's or group's may total {MAX_NAME_BYTES} bytes"
        raise Refusal(413, error, code="name_too_long")


class PushItem(Request):
    queue: Name
    payload: Raw = Raw(b"null")
    partition: str | None = None
    transaction_id: str | None = None

    def __post_init__(self) -> None:
        check_names(self.queue, self.partition_name)

    @property
    def partition_name(self) -> str:
        return self.partition or DEFAULT_PARTITION


class Push(Request):
    items: list[PushItem]


class Pop(Request):
    # These two come from the path.
    queue: str = ""
    partition: str | None = None
    consumer_group: str = QUEUE_MODE
    batch: Positive | None = None
    partitions: Positive = 1
    autopilot: bool = False
    wait: bool = False
    timeout: Count = 30_000
    lease_seconds: Seconds | None = None
    subscription_mode: Literal["new", "new-only", "all"] = "new"
    auto_ack: bool = False
    conflation: bool = False

    @property
    def seconds(self) -> float:
        return min(self.timeout, MAX_POP_MILLISECONDS) / 1000

    @property
    def looking_seconds(self) -> float:
        """The real broker keeps the end of the timeout for committing the lease."""
        return max(0, self.seconds - min(0.25, self.seconds / 4) - 0.05) if self.wait else 0


class Grouped(Request, kw_only=True):
    consumer_group: str | None = None

    @property
    def group(self) -> str:
        return self.consumer_group or QUEUE_MODE


class Ack(Grouped):
    transaction_id: str
    partition_id: str
    # What the real broker makes of another word is not known, so nothing may come to rely on one.
    status: Literal["completed", "retry", "failed", "dlq"] = "completed"
    lease_id: str | None = None
    error: str | None = None


class BatchAck(Grouped):
    acknowledgments: list[Ack]


class Extend(Request):
    seconds: Seconds = 60


class DepthQuery(Request):
    group: str | None = None
    limit: Count = 1000


class DeadLetterQuery(Request):
    queue: str | None = None
    consumer_group: str | None = None
    limit: Positive = 100
    offset: Count = 0


class Replay(Request):
    queue: Name | None = None
    partition: Name | None = None


class QueueOptions(Request):
    lease_time: Seconds = 300
    retry_limit: Count = 3
    # How long a partition is held: after a `failed`, after a message's push, after any push.
    retry_delay: Delay = 1000  # milliseconds
    delayed_processing: Delay = 0
    window_buffer: Delay = 0


class Configure(Request):
    queue: Name
    options: dict[str, Any] = msgspec.field(default_factory=dict)


class FetchEntry(Request):
    queue: Name
    offset: Count
    partition: str | None = None
    max_bytes: int = 1 << 20


class Fetch(Request):
    entries: Annotated[list[FetchEntry], Meta(max_length=1024)]
    max_wait_ms: Count = 0


def update(settings: Request, changes: dict[str, Any]) -> None:
    """Take all of the changes, or refuse them all. A null changes nothing."""
    given = {name: value for name, value in changes.items() if value is not None}
    checked = from_body(msgspec.json.encode(msgspec.to_builtins(settings) | given), type(settings))
    for name in settings.__struct_fields__:
        setattr(settings, name, getattr(checked, name))


def page(rows: dict[str, Any], after: str, limit: int) -> dict[str, Any]:
    """The rows that follow the key `after`, in the order of their keys."""
    keys = sorted(key for key in rows if key > after)
    last = keys[limit - 1] if len(keys) > limit else None
    return {"rows": [rows[key] for key in keys[:limit]], "truncated": last is not None, "nextAfter": last}
