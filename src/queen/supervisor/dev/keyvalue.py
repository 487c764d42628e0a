"""The development broker's key/value store. No I/O: the time is an argument."""

import math
from typing import Annotated, Any, NamedTuple

import attrs
import msgspec

from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.wire import Name, Positive, Request, page

MAX_OPERATIONS = 256
MAX_KEYS = 1024
MAX_ROWS = 1000
MAX_KEY_BYTES = 470
MAX_VALUE_BYTES = 64 << 10
CALLS_A_SECOND = {"read": 200, "write": 100}
BURST_SECONDS = 2


def _bad_call(reason: str, detail: str) -> Refusal:
    return Refusal(400, "kv_bad_request", reason=reason, detail=detail)


class Operation(Request, tag_field="op", forbid_unknown_fields=True):
    """Conditions such as `expect` are not offered, and refusing them is safer than ignoring them."""

    ns: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9._-]{0,63}\Z")]


class Write(Operation):
    key: Name

    def __post_init__(self) -> None:
        if len(self.ns) + len(self.key.encode()) > MAX_KEY_BYTES:
            detail = f"a namespace and a key may total {MAX_KEY_BYTES} bytes"
            raise Refusal(413, "payload_too_large", reason="key_too_large", detail=detail)


class Delete(Write, tag="delete"):
    pass


class Put(Write, tag="put"):
    value: Any
    ttl_seconds: Positive | None = None
    forever: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.forever == (self.ttl_seconds is not None):
            raise _bad_call("expiry_not_specified", "a put needs either ttlSeconds or forever")
        if len(msgspec.json.encode(self.value)) > MAX_VALUE_BYTES:
            detail = f"a value may take {MAX_VALUE_BYTES} bytes as compact JSON"
            raise Refusal(413, "payload_too_large", reason="value_too_large", detail=detail)


class GetPrefix(Operation, tag="getPrefix"):
    prefix: str
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_ROWS)] = 100
    keys_only: bool = False
    after: str | None = None


class Call(Request):
    operations: list[Put | Delete | GetPrefix]

    def __post_init__(self) -> None:
        if len(self.operations) > MAX_OPERATIONS:
            raise _bad_call("too_many_operations", f"at most {MAX_OPERATIONS} operations a call")
        if sum(op.limit if isinstance(op, GetPrefix) else 1 for op in self.operations) > MAX_KEYS:
            raise _bad_call("too_many_keys", f"at most {MAX_KEYS} keys a call; a getPrefix counts its limit")
        if len(set(self.written)) < len(self.written):
            raise _bad_call("duplicate_key", "a call may write each key once")

    @property
    def written(self) -> list[tuple[str, str]]:
        return [(op.ns, op.key) for op in self.operations if isinstance(op, Write)]

    @staticmethod
    def malformed(why: str) -> Refusal:
        return _bad_call("bad_body", why)


class Entry(NamedTuple):
    value: Any
    version: int
    expires_at: float


@attrs.define
class KeyValues:
    _entries: dict[tuple[str, str], Entry] = attrs.Factory(dict)
    _version: int = 0
    _swept_in: int = 0  # the second in which expired entries were last dropped
    # When the calls so far will have been paid for at the allowed rate.
    _paid_at: dict[str, float] = attrs.Factory(dict)
    calls: dict[str, int] = attrs.Factory(lambda: dict.fromkeys([*CALLS_A_SECOND, "rate_limited"], 0))

    def apply(self, call: Call, now: float) -> list[dict[str, Any]]:
        self.admit("write" if call.written else "read", now)
        if int(now) != self._swept_in:
            self._swept_in = int(now)
            self._entries = {key: entry for key, entry in self._entries.items() if entry.expires_at > now}
        return [
            {"index": index, "op": operation.__struct_config__.tag, **self._carry_out(operation, now)}
            for index, operation in enumerate(call.operations)
        ]

    def admit(self, kind: str, now: float) -> None:
        """Timers draw on the allowance for writes too, also inside a transaction."""
        self.calls[kind] += 1
        rate = CALLS_A_SECOND[kind]
        paid_at = max(self._paid_at.get(kind, now), now)
        if round((paid_at - now) * rate) >= BURST_SECONDS * rate:
            self.calls["rate_limited"] += 1
            detail = f"at most {rate} {kind} calls a second"
            raise Refusal(429, "rate_limited", reason=f"{kind}_rate", detail=detail)
        self._paid_at[kind] = paid_at + 1 / rate

    def _carry_out(self, op: Put | Delete | GetPrefix, now: float) -> dict[str, Any]:
        if isinstance(op, Put):
            self._version += 1
            self._entries[op.ns, op.key] = Entry(op.value, self._version, now + (op.ttl_seconds or math.inf))
            return {"applied": True, "key": op.key, "value": op.value, "version": self._version}
        if isinstance(op, Delete):
            gone = self._entries.pop((op.ns, op.key), None)
            return {"applied": gone is not None and gone.expires_at > now, "key": op.key}
        rows = {
            key: {"key": key, "version": entry.version, **({} if op.keys_only else {"value": entry.value})}
            for (ns, key), entry in self._entries.items()
            if ns == op.ns and key.startswith(op.prefix) and entry.expires_at > now
        }
        return page(rows, op.after or "", op.limit)
