"""Messages that are promised for later. No I/O: the time is an argument."""

import heapq
from typing import Annotated, Any, NamedTuple

import attrs
import msgspec

from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.partitions import timestamp
from queen.supervisor.dev.store import Store, check_names
from queen.supervisor.dev.wire import DEFAULT_PARTITION, Name

MAX_OPERATIONS = 256
MAX_PAYLOAD_BYTES = 1 << 20
MAX_DELAY_MILLISECONDS = 90 * 86_400_000


class Target(msgspec.Struct, tag_field="op", rename="camel", forbid_unknown_fields=True):
    queue: Name
    timer_key: Name


class Cancel(Target, tag="cancel"):
    txn: str | None = None


class Schedule(Target, tag="schedule"):
    delay_ms: float
    txn: Name
    payload: Annotated[bytes, msgspec.Meta(max_length=MAX_PAYLOAD_BYTES)]  # base64 on the wire
    partition: Name = DEFAULT_PARTITION


class Reschedule(Schedule, tag="reschedule"):
    pass


Operation = Schedule | Reschedule | Cancel


class Call(msgspec.Struct):
    operations: list[Operation]


class Timer(NamedTuple):
    due: float
    schedule: Schedule

    def row(self) -> dict[str, Any]:
        fields = {"queue": self.schedule.queue, "timerKey": self.schedule.timer_key, "txn": self.schedule.txn}
        return {**fields, "partition": self.schedule.partition, "deliverAt": timestamp(self.due)}


def bad_call(detail: str) -> Refusal:
    return Refusal(400, "timers_bad_request", reason="bad_request", detail=detail)


def check(operations: list[Operation]) -> None:
    if len(operations) > MAX_OPERATIONS:
        raise bad_call(f"at most {MAX_OPERATIONS} operations a call")
    if len({(each.queue, each.timer_key) for each in operations}) < len(operations):
        raise bad_call("a call may name each timer once")
    for each in operations:
        if isinstance(each, Schedule):
            check_names(each.queue, each.partition)
            if each.delay_ms > MAX_DELAY_MILLISECONDS:
                raise Refusal(403, "timer_horizon_exceeded", reason="horizon", detail="at most 90 days")


@attrs.define
class Timers:
    _store: Store
    pending: dict[tuple[str, str], Timer] = attrs.Factory(dict)  # by queue and key
    # A heap. A timer that is replaced or cancelled leaves its entry; `fire` sorts that out.
    _order: list[tuple[float, int, tuple[str, str]]] = attrs.Factory(list)
    _scheduled: int = 0

    def apply(self, operation: Operation, now: float) -> dict[str, Any]:
        key = operation.queue, operation.timer_key
        existed = self.pending.pop(key, None) is not None
        if isinstance(operation, Cancel):
            status = "cancelled" if existed else "absent"
            return {
                "ok": existed,
                "status": status,
                "queue": key[0],
                "timerKey": key[1],
                "txn": operation.txn,
            }
        timer = self.pending[key] = Timer(now + max(0, operation.delay_ms) / 1000, operation)
        self._scheduled += 1
        heapq.heappush(self._order, (timer.due, self._scheduled, key))
        return {"ok": True, "status": "rescheduled" if existed else "scheduled", **timer.row()}

    def of(self, queue: str) -> dict[str, Timer]:
        """In the order of their keys."""
        return {key: self.pending[name, key] for name, key in sorted(self.pending) if name == queue}

    def next_due(self) -> float | None:
        return self._order[0][0] if self._order else None

    def fire(self, now: float) -> None:
        """Each is an ordinary push, so one whose `txn` the partition has seen is dropped in silence."""
        while self._order and self._order[0][0] <= now:
            due, _, key = heapq.heappop(self._order)
            if key in self.pending and self.pending[key].due == due:
                fired = self.pending.pop(key).schedule
                self._store.push(fired.queue, fired.partition, _as_json(fired.payload), fired.txn, now)


def _as_json(payload: bytes) -> bytes:
    try:
        return bytes(msgspec.json.decode(payload, type=msgspec.Raw))
    except (ValueError, RecursionError):
        return msgspec.json.encode(payload.decode(errors="replace"))
