"""Acknowledgements, pushes and timers that apply together or not at all. No I/O."""

from typing import Any

import msgspec

from queen.supervisor.dev import timers, wire
from queen.supervisor.dev.store import Store


class AckOperation(wire.Ack, tag_field="type", tag="ack"):
    pass


class PushOperation(wire.PushItem, tag_field="type", tag="push"):
    """A list of items, or one item written in place."""

    queue: str = ""
    items: list[wire.PushItem] | None = None


class Transaction(wire.Request, forbid_unknown_fields=True):
    """`kv` and `positions` are not offered, and refusing them is safer than ignoring them."""

    operations: list[AckOperation | PushOperation] = msgspec.field(default_factory=list)
    required_leases: list[str] = msgspec.field(default_factory=list)
    timer_operations: timers.Operations = msgspec.field(default_factory=list, name="timers")


Part = AckOperation | wire.PushItem


def commit(transaction: Transaction, store: Store, promised: timers.Timers, now: float) -> dict[str, Any]:
    parts: list[Part] = []
    for each in transaction.operations:
        parts += each.items if isinstance(each, PushOperation) and each.items is not None else [each]
    acks = [part for part in parts if isinstance(part, AckOperation)]
    pushes = [part for part in parts if isinstance(part, wire.PushItem)]
    leases = {*transaction.required_leases, *(ack.lease_id for ack in acks if ack.lease_id)}
    if len(leases) == 1:  # an ack that names none takes the only one that is named
        for ack in acks:
            [ack.lease_id] = leases
    timers.check(transaction.timer_operations)
    store.expire(now)

    if not (parts or transaction.timer_operations) or not all(push.queue for push in pushes):
        return _rolled_back(store, "bad_request", "a transaction needs a part, and a push needs a queue")
    if not all(store.accepts(ack.group, ack) for ack in acks):
        return _rolled_back(store, "rejected_ack", "an acknowledged message is not held under that lease")
    if any(store.original_of(push, now) for push in pushes):
        return _rolled_back(store, "duplicate", "a pushed message is a duplicate")

    # A group's acks go together, as one that fails decides for those behind it.
    verdicts = {
        group: iter(store.acknowledge(group, [ack for ack in acks if ack.group == group], now))
        for group in {ack.group for ack in acks}
    }
    results: list[dict[str, Any]] = []
    for part in parts:
        if isinstance(part, AckOperation):
            dead = next(verdicts[part.group]).dlq
            result = {"type": "ack", "transactionId": part.transaction_id, "error": None, "dlq": dead}
        else:
            result = _push(store, part, now)
        results.append({"success": True, **result})
    for index, operation in enumerate(transaction.timer_operations):
        results.append({"type": "timer", "opIndex": index, **promised.apply(operation)})
    numbered = [{"index": index, **result} for index, result in enumerate(results)]
    return {"transactionId": store.new_id(), "success": True, "results": numbered}


def _push(store: Store, item: wire.PushItem, now: float) -> dict[str, Any]:
    message, stored = store.push(item, now)
    names = {"transactionId": message.transaction_id, "messageId": message.id, "queueName": item.queue}
    return {"type": "push", **names, **({} if stored else {"duplicate": True})}


def _rolled_back(store: Store, reason: str, error: str) -> dict[str, Any]:
    return {
        "transactionId": store.new_id(),
        "success": False,
        "reason": reason,
        "error": error,
        "results": [],
    }
