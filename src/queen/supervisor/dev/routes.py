"""The development broker's requests that never wait: each goes to a store and is answered."""

from typing import Any

import attrs
from twisted.internet.interfaces import IReactorTime

from queen.supervisor.dev import keyvalue, timers, transactions, wire
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.groups import QUEUE_MODE
from queen.supervisor.dev.server import Exchange
from queen.supervisor.dev.store import Store, check_names


@attrs.frozen
class Routes:
    """A handler takes the exchange, the query string and the path's variable segments."""

    _clock: IReactorTime
    _store: Store
    _timers: timers.Timers
    _key_values: keyvalue.KeyValues

    def push(self, exchange: Exchange, query: str) -> None:
        items = wire.decode(exchange.body, wire.Push).items
        for item in items:
            check_names(item.queue, item.partition_name)
        now = self._clock.seconds()
        results = []
        for index, item in enumerate(items):
            message, stored = self._store.push(
                item.queue, item.partition_name, bytes(item.payload), item.transaction_id, now
            )
            results.append(
                {
                    "index": index,
                    "message_id": message.id,
                    "transaction_id": message.transaction_id,
                    "queueName": item.queue,
                    "status": "queued" if stored else "duplicate",
                }
            )
        exchange.answer(201, results)

    def ack(self, exchange: Exchange, query: str) -> None:
        ack = wire.decode(exchange.body, wire.SingleAck)
        exchange.answer(200, self._store.acknowledge(ack.group, [ack], self._clock.seconds()))

    def ack_batch(self, exchange: Exchange, query: str) -> None:
        batch = wire.decode(exchange.body, wire.BatchAck)
        group = batch.consumer_group or QUEUE_MODE
        exchange.answer(200, self._store.acknowledge(group, batch.acknowledgments, self._clock.seconds()))

    def extend(self, exchange: Exchange, query: str, lease_id: str) -> None:
        seconds = wire.decode(exchange.body or b"{}", wire.Extend).seconds
        lease = self._store.extend(lease_id, seconds, self._clock.seconds())
        exchange.answer(200, wire.extended(lease_id, lease))

    def transaction(self, exchange: Exchange, query: str) -> None:
        request = wire.decode(exchange.body, transactions.Transaction)
        if request.timer_operations:
            self._key_values.admit("write", self._clock.seconds())
        exchange.answer(200, transactions.commit(request, self._store, self._timers, self._clock.seconds()))

    def depth(self, exchange: Exchange, query: str, queue: str) -> None:
        group, rows = wire.parse_depth(query)
        exchange.answer(200, self._store.depth(queue, group, self._clock.seconds(), rows))

    def groups(self, exchange: Exchange, query: str) -> None:
        now = self._clock.seconds()
        groups = [group for queue in self._store.queues.values() for group in queue.groups.values()]
        groups.sort(key=lambda group: (group.name, group.queue))
        exchange.answer(200, [row for group in groups if (row := wire.listed(group, now))])

    def key_value(self, exchange: Exchange, query: str) -> None:
        try:
            call = wire.decode(exchange.body, keyvalue.Call)
        except Refusal as refusal:
            raise keyvalue.bad_call("bad_body", str(refusal)) from None
        exchange.answer(200, {"results": self._key_values.apply(call, self._clock.seconds())})

    def configure(self, exchange: Exchange, query: str) -> None:
        request = wire.decode(exchange.body, wire.Configure)
        self._store.configure(request.queue, **request.options.settings())
        exchange.answer(200, {"configured": True, "queue": request.queue})

    def set_timers(self, exchange: Exchange, query: str) -> None:
        try:
            operations = wire.decode(exchange.body, timers.Call).operations
        except Refusal as refusal:
            raise timers.bad_call(str(refusal)) from None
        timers.check(operations)
        now = self._clock.seconds()
        self._key_values.admit("write", now)
        exchange.answer(200, {"results": [self._timers.apply(each, now) for each in operations]})

    def cancel_timer(self, exchange: Exchange, query: str, queue: str, key: str) -> None:
        cancel = timers.Cancel(queue, key, wire.parse_query(query, wire.TimerQuery).txn)
        exchange.answer(200, self._timers.apply(cancel, self._clock.seconds()))

    def read_timers(self, exchange: Exchange, query: str, queue: str, key: str | None) -> None:
        asked, pending = wire.parse_query(query, wire.TimerQuery), self._timers.of(queue)
        answer: dict[str, Any]
        if key is not None:
            timer = pending.get(key)
            found = {**timer.row(), "payload": timer.schedule.payload} if timer else {}
            answer = {"found": bool(found), **found}
        elif asked.mode == "count":
            answer = {"count": sum(key.startswith(asked.prefix) for key in pending)}
        else:
            keys = [key for key in pending if key > asked.after]
            page, more = keys[: asked.limit], len(keys) > asked.limit
            rows = [pending[key].row() for key in page]
            answer = {"rows": rows, "truncated": more, "nextAfter": page[-1] if more else None}
        exchange.answer(200, answer)

    def dead_letters(self, exchange: Exchange, query: str) -> None:
        asked = wire.parse_query(query, wire.DeadLetterQuery)
        rows = self._store.dead_letters.newest_first(asked.queue, asked.consumer_group)
        page = rows[asked.offset :][: min(asked.limit, wire.MAX_DEAD_LETTER_ROWS)]
        exchange.answer(200, {"messages": page, "total": len(rows)})

    def purge(self, exchange: Exchange, query: str) -> None:
        asked = wire.parse_query(query, wire.DeadLetterQuery)
        exchange.answer(200, {"deleted": self._store.dead_letters.purge(asked.queue, asked.consumer_group)})

    def discard(self, exchange: Exchange, query: str, partition_id: str, transaction_id: str) -> None:
        if not self._store.dead_letters.remove_at(partition_id, transaction_id):
            raise Refusal(404, "Message not found")
        exchange.answer(200, {"success": True})

    def replay(self, exchange: Exchange, query: str, letter_id: str) -> None:
        target = wire.decode(exchange.body or b"{}", wire.Replay)
        if (letter := self._store.dead_letters.rows.get(letter_id)) is None:
            exchange.answer(404, {"success": False, "result": "gone", "error": "Message not found"})
            return
        queue, partition = target.queue or letter.queue, target.partition or letter.partition
        check_names(queue, partition)
        now = self._clock.seconds()
        _, stored = self._store.push(queue, partition, bytes(letter.data), f"dlq:{letter_id}", now)
        self._store.dead_letters.remove(letter_id)
        result = "moved" if stored else "duplicate"
        exchange.answer(200, {"success": True, "result": result, "queue": queue, "partition": partition})
