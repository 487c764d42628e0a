"""The development broker's key/value store. No I/O: the time is an argument."""

import math
from typing import Annotated, Any, NamedTuple

import attrs
import msgspec

from queen.supervisor.dev.errors import Refusal

MAX_OPERATIONS = 256
MAX_KEYS = 1024
MAX_ROWS = 1000
MAX_KEY_BYTES = 470
MAX_VALUE_BYTES = 64 << 10
CALLS_A_SECOND = {"read": 200, "write": 100}
BURST_SECONDS = 2

Namespace = Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9._-]{0,63}\Z")]
Key = Annotated[str, msgspec.Meta(min_length=1)]


class Operation(msgspec.Struct, tag_field="op", rename="camel", forbid_unknown_fields=True):
    """Conditions such as `expect` are not offered, and refusing them is safer than ignoring them."""

    ns: Namespace


class Put(Operation, tag="put"):
    key: Key
    value: Any
    ttl_seconds: Annotated[int, msgspec.Meta(gt=0)] | None = None
    forever: bool = False


class Delete(Operation, tag="delete"):
    key: Key


class GetPrefix(Operation, tag="getPrefix"):
    prefix: str
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_ROWS)] = 100
    keys_only: bool = False
    after: str | None = None


class Call(msgspec.Struct):
    operations: list[Put | Delete | GetPrefix]

    @property
    def kind(self) -> str:
        return "read" if all(isinstance(operation, GetPrefix) for operation in self.operations) else "write"


class Entry(NamedTuple):
    value: Any
    version: int
    expires_at: float


def bad_call(reason: str, detail: str) -> Refusal:
    return Refusal(400, "kv_bad_request", reason=reason, detail=detail)


@attrs.define
class KeyValues:
    _entries: dict[tuple[str, str], Entry] = attrs.Factory(dict)
    _version: int = 0
    _swept_in: int = 0  # the second in which expired entries were last dropped
    # When the calls so far will have been paid for at the allowed rate.
    _paid_at: dict[str, float] = attrs.Factory(dict)
    calls: dict[str, int] = attrs.Factory(lambda: dict.fromkeys([*CALLS_A_SECOND, "rate_limited"], 0))

    def apply(self, call: Call, now: float) -> list[dict[str, Any]]:
        """Carry out every operation, or refuse the call and carry out none."""
        _check(call)
        self.admit(call.kind, now)
        if int(now) != self._swept_in:
            self._swept_in = int(now)
            self._entries = {key: entry for key, entry in self._entries.items() if entry.expires_at > now}
        results = []
        for index, operation in enumerate(call.operations):
            match operation:
                case Put():
                    result = self._put(operation, now)
                case Delete():
                    result = self._delete(operation, now)
                case GetPrefix():
                    result = self._get_prefix(operation, now)
            results.append({"index": index, "op": operation.__struct_config__.tag, **result})
        return results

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

    def _put(self, put: Put, now: float) -> dict[str, Any]:
        self._version += 1
        self._entries[put.ns, put.key] = Entry(put.value, self._version, now + (put.ttl_seconds or math.inf))
        return {"applied": True, "key": put.key, "value": put.value, "version": self._version}

    def _delete(self, delete: Delete, now: float) -> dict[str, Any]:
        entry = self._entries.pop((delete.ns, delete.key), None)
        return {"applied": entry is not None and entry.expires_at > now, "key": delete.key}

    def _get_prefix(self, get: GetPrefix, now: float) -> dict[str, Any]:
        keys = sorted(
            key
            for (ns, key), entry in self._entries.items()
            if ns == get.ns
            and key.startswith(get.prefix)
            and key > (get.after or "")
            and entry.expires_at > now
        )
        rows = []
        for key in keys[: get.limit]:
            entry = self._entries[get.ns, key]
            rows.append(
                {"key": key, "version": entry.version, **({} if get.keys_only else {"value": entry.value})}
            )
        truncated = len(keys) > get.limit
        return {"rows": rows, "truncated": truncated, "nextAfter": keys[get.limit - 1] if truncated else None}


def _check(call: Call) -> None:
    if len(call.operations) > MAX_OPERATIONS:
        raise bad_call("too_many_operations", f"at most {MAX_OPERATIONS} operations a call")
    if sum(op.limit if isinstance(op, GetPrefix) else 1 for op in call.operations) > MAX_KEYS:
        raise bad_call("too_many_keys", f"at most {MAX_KEYS} keys a call; a getPrefix counts its limit")
    writes = [operation for operation in call.operations if not isinstance(operation, GetPrefix)]
    if len({(write.ns, write.key) for write in writes}) < len(writes):
        raise bad_call("duplicate_key", "a call may write each key once")
    for write in writes:
        if len(write.ns) + len(write.key.encode()) > MAX_KEY_BYTES:
            detail = f"a namespace and a key may total {MAX_KEY_BYTES} bytes"
            raise Refusal(413, "payload_too_large", reason="key_too_large", detail=detail)
        if isinstance(write, Put):
            _check_put(write)


def _check_put(put: Put) -> None:
    if put.forever == (put.ttl_seconds is not None):
        raise bad_call("expiry_not_specified", "a put needs either ttlSeconds or forever")
    if len(msgspec.json.encode(put.value)) > MAX_VALUE_BYTES:
        detail = f"a value may take {MAX_VALUE_BYTES} bytes as compact JSON"
        raise Refusal(413, "payload_too_large", reason="value_too_large", detail=detail)
