"""The development broker's requests that never wait: each goes to a store, and returns its answer."""

import attrs
from twisted.internet.interfaces import IReactorTime

from queen.supervisor.dev import keyvalue, timers, transactions, wire
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.partitions import timestamp
from queen.supervisor.dev.store import Store

MAX_DEPTH_ROWS = 10_000
MAX_DEAD_LETTER_ROWS = 1000


@attrs.frozen
class Routes:
    """A handler takes the request and the path's variable segments."""

    _clock: IReactorTime
    _store: Store
    _timers: timers.Timers
    _key_values: keyvalue.KeyValues

    def push(self, push: wire.Push) -> object:
        now, results = self._clock.seconds(), []
        for index, item in enumerate(push.items):
            message, stored = self._store.push(item, now)
            results.append(
                {
                    "index": index,
                    "message_id": message.id,
                    "transaction_id": message.transaction_id,
                    "queueName": item.queue,
                    "status": "queued" if stored else "duplicate",
                }
            )
        return results

    def ack(self, ack: wire.Ack) -> object:
        return self._store.acknowledge(ack.group, [ack], self._clock.seconds())

    def ack_batch(self, batch: wire.BatchAck) -> object:
        return self._store.acknowledge(batch.group, batch.acknowledgments, self._clock.seconds())

    def extend(self, extend: wire.Extend, lease_id: str) -> object:
        lease = self._store.extend(lease_id, extend.seconds, self._clock.seconds())
        expiry = timestamp(lease.expires_at) if lease else None
        return {
            "leaseId": lease_id,
            "success": lease is not None,
            "renewed": len(lease.cursors) if lease else 0,
            **dict.fromkeys(("newExpiresAt", "expiresAt", "lease_expires_at"), expiry),
        }

    def transaction(self, transaction: transactions.Transaction) -> object:
        if transaction.timer_operations:
            self._key_values.admit("write", self._clock.seconds())
        return transactions.commit(transaction, self._store, self._timers, self._clock.seconds())

    def depth(self, query: wire.DepthQuery, queue: str) -> object:
        return self._store.depth(queue, query.group, self._clock.seconds(), min(query.limit, MAX_DEPTH_ROWS))

    def groups(self, _: wire.Request) -> object:
        groups = [group for queue in self._store.queues.values() for group in queue.groups.values()]
        groups.sort(key=lambda group: (group.name, group.queue))
        return [row for group in groups if (row := group.listed(self._clock.seconds()))]

    def kv(self, call: keyvalue.Call) -> object:
        return {"results": self._key_values.apply(call, self._clock.seconds())}

    def configure(self, request: wire.Configure) -> object:
        self._store.configure(request.queue, request.options)
        return {"configured": True, "queue": request.queue}

    def set_timers(self, call: timers.Call) -> object:
        timers.check(call.operations)
        self._key_values.admit("write", self._clock.seconds())
        return {"results": [self._timers.apply(each) for each in call.operations]}

    def cancel_timer(self, query: timers.Query, queue: str, key: str) -> object:
        return self._timers.apply(timers.Cancel(queue, key, query.txn))

    def dead_letters(self, query: wire.DeadLetterQuery) -> object:
        rows = self._store.dead_letters.newest_first(query.queue, query.consumer_group)
        page = rows[query.offset :][: min(query.limit, MAX_DEAD_LETTER_ROWS)]
        return {"messages": page, "total": len(rows)}

    def purge(self, query: wire.DeadLetterQuery) -> object:
        return {"deleted": self._store.dead_letters.purge(query.queue, query.consumer_group)}

    def discard(self, _: wire.Request, partition_id: str, transaction_id: str) -> object:
        if not self._store.dead_letters.remove_at(partition_id, transaction_id):
            raise Refusal(404, "Message not found")
        return {"success": True}

    def replay(self, target: wire.Replay, letter_id: str) -> object:
        if (letter := self._store.dead_letters.rows.get(letter_id)) is None:
            raise Refusal(404, "Message not found", success=False, result="gone")
        queue, partition = target.queue or letter.queue, target.partition or letter.partition
        item = wire.PushItem(queue, letter.data, partition, f"dlq:{letter_id}")
        _, stored = self._store.push(item, self._clock.seconds())
        self._store.dead_letters.remove(letter_id)
        result = "moved" if stored else "duplicate"
        return {"success": True, "result": result, "queue": queue, "partition": partition}
