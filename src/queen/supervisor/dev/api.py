"""The development broker's routes: requests go to the stores, and changes wake the long polls."""

import re
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote

from twisted.internet.interfaces import IDelayedCall, IReactorTime

from queen.supervisor.dev import keyvalue, wire
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.groups import QUEUE_MODE
from queen.supervisor.dev.parking import Parking
from queen.supervisor.dev.server import Exchange
from queen.supervisor.dev.store import Pop, Store, check_names

Line = tuple[str, str, str | None]  # queue, group, and the partition if the pop names one


class Broker:
    """`clock.seconds()` must count from the epoch, as it also dates messages."""

    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        # A new prefix for each run, so that no lease outlives a restart.
        self._store = Store(id_prefix=str(uuid.uuid4()).rpartition("-")[0])
        self._key_values = keyvalue.KeyValues()
        self._pops: Parking[Line, Pop] = Parking(clock, self._answer_empty_pop)
        self._fetches: Parking[str, wire.Fetch] = Parking(clock, self._answer_fetch)
        self._expiry: IDelayedCall | None = None
        self._depth_reads: Counter[str] = Counter()
        self._key_value_calls = Counter(read=0, write=0)
        # A handler takes the exchange, the query string and the path's variable segments. Busiest first.
        routes: list[tuple[str, str, Callable[..., None]]] = [
            ("pop", "GET /api/v1/pop/queue/([^/]+)(?:/partition/([^/]+))?", self._pop),
            ("ack", "POST /api/v1/ack", self._ack),
            ("push", "POST /api/v1/push", self._push),
            ("ack_batch", "POST /api/v1/ack/batch", self._ack_batch),
            ("extend", "POST /api/v1/lease/([^/]+)/extend", self._extend),
            ("depth", "GET /api/v1/resources/queues/([^/]+)/depth", self._depth),
            ("fetch", "POST /api/v1/fetch", self._fetch),
            ("kv", "POST /api/v1/kv", self._key_value),
            ("configure", "POST /api/v1/configure", self._configure),
            ("delete", "DELETE /api/v1/resources/queues/([^/]+)", self._delete),
            ("health", "GET /health", self._health),
            ("stats", "GET /dev/stats", self._stats),
            ("unknown", "(?s).*", self._unknown),
        ]
        self._routes = [(name, re.compile(pattern), handler) for name, pattern, handler in routes]
        self._requests = {name: 0 for name, _, _ in routes}

    def handle(self, exchange: Exchange) -> None:
        request_line = (b"%s %s" % (exchange.method, exchange.target)).decode(errors="replace")
        route, _, query = request_line.partition("?")
        for name, pattern, handler in self._routes:
            if match := pattern.fullmatch(route):
                self._requests[name] += 1
                try:
                    handler(exchange, query, *[part and unquote(part) for part in match.groups()])
                except Refusal as refusal:
                    exchange.answer(refusal.status, refusal.body)
                break
        self._wake_pops()

    def _push(self, exchange: Exchange, query: str) -> None:
        items = wire.decode(exchange.body, wire.Push).items
        for item in items:
            check_names(item.queue, item.partition or wire.DEFAULT_PARTITION)
        now = self._clock.seconds()
        results, written = [], set()
        for index, item in enumerate(items):
            partition = item.partition or wire.DEFAULT_PARTITION
            message, stored = self._store.push(
                item.queue, partition, bytes(item.payload), item.transaction_id, now
            )
            if stored:
                written.add(item.queue)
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
        for queue in written:
            # As on the real broker, a write to any partition ends a fetch, even if that leaves it empty.
            self._fetches.dismiss_line(queue)

    def _pop(self, exchange: Exchange, query: str, queue: str, partition: str | None) -> None:
        pop, patience = wire.parse_pop(queue, partition, query)
        if deliveries := self._store.pop(pop, self._clock.seconds()):
            exchange.answer(200, wire.popped(pop, deliveries))
        elif patience:
            self._pops.park(exchange, pop, [(queue, pop.group, partition)], patience)
        else:
            self._answer_empty_pop(exchange, pop)

    def _answer_empty_pop(self, exchange: Exchange, pop: Pop) -> None:
        if pop.conflation:
            exchange.answer(200, wire.popped(pop, []))
        else:
            exchange.answer(204)

    def _ack(self, exchange: Exchange, query: str) -> None:
        ack = wire.decode(exchange.body, wire.SingleAck)
        group = ack.consumer_group or QUEUE_MODE
        exchange.answer(200, self._store.acknowledge(group, [ack], self._clock.seconds()))

    def _ack_batch(self, exchange: Exchange, query: str) -> None:
        batch = wire.decode(exchange.body, wire.BatchAck)
        group = batch.consumer_group or QUEUE_MODE
        exchange.answer(200, self._store.acknowledge(group, batch.acknowledgments, self._clock.seconds()))

    def _extend(self, exchange: Exchange, query: str, lease_id: str) -> None:
        seconds = wire.decode(exchange.body or b"{}", wire.Extend).seconds
        lease = self._store.extend(lease_id, seconds, self._clock.seconds())
        exchange.answer(200, wire.extended(lease_id, lease))

    def _depth(self, exchange: Exchange, query: str, queue: str) -> None:
        self._depth_reads[queue] += 1
        group = dict(parse_qsl(query)).get("group")
        exchange.answer(200, self._store.depth(queue, group, self._clock.seconds()))

    def _fetch(self, exchange: Exchange, query: str) -> None:
        fetch = wire.decode(exchange.body, wire.Fetch)
        entries = self._read(fetch)
        if (
            fetch.max_wait_ms
            and entries
            and not any(entry["records"] or "error" in entry for entry in entries)
        ):
            patience = min(fetch.max_wait_ms, wire.MAX_FETCH_MILLISECONDS) / 1000
            self._fetches.park(exchange, fetch, {entry.queue for entry in fetch.entries}, patience)
        else:
            exchange.answer(200, {"entries": entries})

    def _answer_fetch(self, exchange: Exchange, fetch: wire.Fetch) -> None:
        exchange.answer(200, {"entries": self._read(fetch)})

    def _read(self, fetch: wire.Fetch) -> list[dict[str, Any]]:
        return [wire.fetched(entry, self._store.queues.get(entry.queue)) for entry in fetch.entries]

    def _key_value(self, exchange: Exchange, query: str) -> None:
        try:
            call = wire.decode(exchange.body, keyvalue.Call)
        except Refusal as refusal:
            raise keyvalue.bad_call("bad_body", str(refusal)) from None
        self._key_value_calls[call.kind] += 1
        exchange.answer(200, {"results": self._key_values.apply(call, self._clock.seconds())})

    def _configure(self, exchange: Exchange, query: str) -> None:
        request = wire.decode(exchange.body, wire.Configure)
        options = request.options
        retry_delay = options.retry_delay and options.retry_delay / 1000
        self._store.configure(request.queue, options.lease_time, options.retry_limit, retry_delay)
        exchange.answer(200, {"configured": True, "queue": request.queue})

    def _delete(self, exchange: Exchange, query: str, queue: str) -> None:
        exchange.answer(200, {"deleted": self._store.delete(queue), "queue": queue})
        self._fetches.dismiss_line(queue)
        for line in self._pops.occupied():
            if line[0] == queue:
                self._pops.dismiss_line(line)  # their group has gone; asking again subscribes it anew

    def _health(self, exchange: Exchange, query: str) -> None:
        exchange.answer(200, {"status": "healthy", "development": True})

    def _stats(self, exchange: Exchange, query: str) -> None:
        stats = {
            "requests": self._requests,
            "depth_by_queue": self._depth_reads,
            "kv": self._key_value_calls,
            "dead_letters": self._store.dead_letters,
            "parked": {"pop": self._pops.count, "fetch": self._fetches.count},
        }
        exchange.answer(200, stats)

    def _unknown(self, exchange: Exchange, query: str) -> None:
        raise Refusal(404, "The development broker has no such route", code="no_such_route")

    def _wake_pops(self) -> None:
        while cursors := self._store.take_claimable():
            for cursor in cursors if self._pops.count else ():
                group = cursor.group
                self._serve_line((group.queue, group.name, cursor.partition.name))
                self._serve_line((group.queue, group.name, None))
        self._schedule_expiry()

    def _serve_line(self, line: Line) -> None:
        while parked := self._pops.first(line):
            if parked.exchange.client_has_gone():
                self._pops.dismiss(parked)
            elif deliveries := self._store.pop(parked.request, self._clock.seconds()):
                self._pops.remove(parked)
                parked.exchange.answer(200, wire.popped(parked.request, deliveries))
            else:
                return

    def _schedule_expiry(self) -> None:
        due = self._store.next_expiry()
        if due is None or (self._expiry is not None and self._expiry.getTime() <= due + 0.001):
            return
        if self._expiry is not None:
            self._expiry.cancel()
        self._expiry = self._clock.callLater(max(0, due - self._clock.seconds()), self._expire)

    def _expire(self) -> None:
        self._expiry = None
        self._store.expire(self._clock.seconds())
        self._wake_pops()
