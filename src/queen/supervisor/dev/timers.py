"""Messages that are promised for later."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import attrs
import msgspec
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.partitions import timestamp
from queen.supervisor.dev.store import Store
from queen.supervisor.dev.wire import DEFAULT_PARTITION, Name, Positive, PushItem, Request, check_names, page

MAX_OPERATIONS = 256
MAX_PAYLOAD_BYTES = 1 << 20
MAX_DELAY_MILLISECONDS = 90 * 86_400_000


class Target(Request, tag_field="op", forbid_unknown_fields=True):
    queue: Name
    timer_key: Name


class Cancel(Target, tag="cancel"):
    txn: str | None = None


class Schedule(Target, tag="schedule"):
    delay_ms: float
    txn: Name
    payload: Annotated[bytes, msgspec.Meta(max_length=MAX_PAYLOAD_BYTES)]  # base64 on the wire
    partition: Name = DEFAULT_PARTITION

    def __post_init__(self) -> None:
        check_names(self.queue, self.partition)
        if self.delay_ms > MAX_DELAY_MILLISECONDS:
            raise Refusal(403, "timer_horizon_exceeded", reason="horizon", detail="at most 90 days")


class Reschedule(Schedule, tag="reschedule"):
    pass


Operations = Annotated[list[Schedule | Reschedule | Cancel], msgspec.Meta(max_length=MAX_OPERATIONS)]


class Call(Request):
    operations: Operations

    @staticmethod
    def malformed(why: str) -> Refusal:
        return Refusal(400, "timers_bad_request", reason="bad_request", detail=why)


class Query(Request):
    mode: Literal["list", "count"] = "list"
    prefix: str = ""
    after: str = ""
    limit: Positive = 100
    txn: str | None = None


def check(operations: Operations) -> None:
    if len({(each.queue, each.timer_key) for each in operations}) < len(operations):
        raise Call.malformed("a call may name each timer once")


class Timer(NamedTuple):
    schedule: Schedule
    call: IDelayedCall

    def row(self) -> dict[str, Any]:
        due = timestamp(self.call.getTime())
        return {**_names(self.schedule), "partition": self.schedule.partition, "deliverAt": due}


@attrs.frozen
class Timers:
    _clock: IReactorTime
    _store: Store
    _on_fired: Callable[[], None]
    pending: dict[tuple[str, str], Timer] = attrs.Factory(dict)  # by queue and key

    def apply(self, operation: Schedule | Cancel) -> dict[str, Any]:
        key = operation.queue, operation.timer_key
        if old := self.pending.pop(key, None):
            old.call.cancel()
        if isinstance(operation, Cancel):
            return {"ok": bool(old), "status": "cancelled" if old else "absent", **_names(operation)}
        call = self._clock.callLater(max(0, operation.delay_ms) / 1000, self._fire, key)
        timer = self.pending[key] = Timer(operation, call)
        return {"ok": True, "status": "rescheduled" if old else "scheduled", **timer.row()}

    def read_timers(self, query: Query, queue: str, key: str | None) -> object:
        if key and (timer := self.pending.get((queue, key))):
            return {"found": True, **timer.row(), "payload": timer.schedule.payload}
        if key:
            return {"found": False}
        keys = [key for name, key in self.pending if name == queue]
        if query.mode == "count":
            return {"count": sum(key.startswith(query.prefix) for key in keys)}
        return page({key: self.pending[queue, key].row() for key in keys}, query.after, query.limit)

    def _fire(self, key: tuple[str, str]) -> None:
        """It is an ordinary push, so one whose `txn` the partition has seen is dropped in silence."""
        fired = self.pending.pop(key).schedule
        item = PushItem(fired.queue, _as_json(fired.payload), fired.partition, fired.txn)
        self._store.push(item, self._clock.seconds())
        self._on_fired()


def _names(operation: Schedule | Cancel) -> dict[str, Any]:
    return {"queue": operation.queue, "timerKey": operation.timer_key, "txn": operation.txn}


def _as_json(payload: bytes) -> msgspec.Raw:
    try:
        return msgspec.json.decode(payload, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return msgspec.Raw(msgspec.json.encode(payload.decode(errors="replace")))
