"""Pops and fetches: the requests that may wait for a message."""

from collections import defaultdict
from typing import Any, NamedTuple

from msgspec.structs import replace
from twisted.internet.interfaces import IReactorTime

from queen.supervisor.dev.conditions import Conditions
from queen.supervisor.dev.groups import Group
from queen.supervisor.dev.parking import Line
from queen.supervisor.dev.partitions import Partition
from queen.supervisor.dev.server import Exchange
from queen.supervisor.dev.store import Delivery, Store
from queen.supervisor.dev.wire import DEFAULT_PARTITION, Fetch, FetchEntry, Pop, check_names

MAX_FETCH_MILLISECONDS = 30_000
MAX_FETCH_BYTES = 8 << 20


class Asked(NamedTuple):
    pop: Pop
    deadline: float  # of the whole request


class Pops:
    def __init__(self, clock: IReactorTime, store: Store, conditions: Conditions) -> None:
        self._clock, self._store, self._conditions = clock, store, conditions
        self.lines: dict[Group, Line[Asked]] = defaultdict(lambda: Line(clock, self._answer_empty))
        self.timeouts = 0

    def pop(self, exchange: Exchange, query: Pop, queue: str, partition: str | None) -> None:
        check_names(queue, query.consumer_group)
        check_names(queue, partition or "")
        pop, now = replace(query, queue=queue, partition=partition), self._clock.seconds()
        asked = Asked(pop, now + pop.seconds)
        if deliveries := self._store.pop(pop, now):
            self._grant(exchange, asked, deliveries)
        elif patience := pop.looking_seconds:
            self.lines[self._store.queues[queue].groups[pop.consumer_group]].join(exchange, asked, patience)
        else:
            self._answer_empty(exchange, asked)

    def wake(self) -> None:
        while self._store.claimable:
            if (group := self._store.claimable.pop()) in self.lines:
                self._serve(group, self.lines[group])

    def dismiss(self, queue: str) -> None:
        for group in [group for group in self.lines if group.queue == queue]:
            line = self.lines.pop(group)
            for exchange in list(line.waiting):
                line.dismiss(exchange)

    def _serve(self, group: Group, line: Line[Asked]) -> None:
        while group.claimable:
            served = (each for each, asked in line.waiting.items() if group.offered(asked.pop.partition))
            if (exchange := next(served, None)) is None:
                return
            if exchange.connection.peer_has_closed():
                line.dismiss(exchange)
            elif deliveries := self._store.pop(line.waiting[exchange].pop, self._clock.seconds()):
                self._grant(exchange, line.leave(exchange), deliveries)

    def _grant(self, exchange: Exchange, asked: Asked, deliveries: list[Delivery]) -> None:
        """The lease must be committed by the deadline. If not, it is taken back then."""
        commit = self._conditions.commit_seconds
        if commit and not asked.pop.auto_ack and commit > (left := asked.deadline - self._clock.seconds()):
            self.timeouts += 1
            self._store.revoke(deliveries[0].lease_id, asked.deadline)
            refusal = {"error": "the lease was not committed within the pop's timeout", "code": "timeout"}
            self._answer(exchange, max(0, left), 503, refusal)
        else:
            self._answer(exchange, commit, 200, _popped(asked.pop, deliveries))

    def _answer_empty(self, exchange: Exchange, asked: Asked) -> None:
        if asked.pop.conflation:
            self._answer(exchange, 0, 200, _popped(asked.pop, []))
        else:
            self._answer(exchange, 0, 204, None)

    def _answer(self, exchange: Exchange, after: float, status: int, document: object) -> None:
        if delay := after + self._conditions.late_pop_seconds:
            self._clock.callLater(delay, exchange.answer, status, document)
        else:
            exchange.answer(status, document)


def _popped(pop: Pop, deliveries: list[Delivery]) -> dict[str, Any]:
    first = deliveries[0] if deliveries else None
    return {
        "success": True,
        "queue": pop.queue,
        "partition": first and first.partition,
        "partitionId": first and first.partition_id,
        "leaseId": first and first.lease_id,
        "consumerGroup": pop.consumer_group,
        "partitionsClaimed": len({delivery.partition for delivery in deliveries}),
        "messages": deliveries,
        **({"conflation": True} if pop.conflation else {}),
    }


class Watch(NamedTuple):
    entries: list[FetchEntry]
    queues: set[str]


class Fetches:
    def __init__(self, clock: IReactorTime, store: Store) -> None:
        self._store = store
        self.line: Line[Watch] = Line(clock, self._answer)

    def fetch(self, exchange: Exchange, fetch: Fetch) -> None:
        entries = [self._read(entry) for entry in fetch.entries]
        if fetch.max_wait_ms and entries and not any(each["records"] or "error" in each for each in entries):
            watch = Watch(fetch.entries, {entry.queue for entry in fetch.entries})
            self.line.join(exchange, watch, min(fetch.max_wait_ms, MAX_FETCH_MILLISECONDS) / 1000)
        else:
            exchange.answer(200, {"entries": entries})

    def wake(self) -> None:
        # As on the real broker, a write to any partition ends a fetch, even if that leaves it empty.
        while self._store.written:
            queue = self._store.written.pop()
            for exchange in [each for each, watch in self.line.waiting.items() if queue in watch.queues]:
                self.line.dismiss(exchange)

    def _answer(self, exchange: Exchange, watch: Watch) -> None:
        exchange.answer(200, {"entries": [self._read(entry) for entry in watch.entries]})

    def _read(self, entry: FetchEntry) -> dict[str, Any]:
        queue, name = self._store.queues.get(entry.queue), entry.partition or DEFAULT_PARTITION
        partition = (queue.partitions.get(name) if queue else None) or Partition("", name)
        answer = {
            "queue": entry.queue,
            "partition": name,
            "highWatermark": partition.end,
            "logStartOffset": partition.start,
            "records": [],
        }
        if queue is None:
            answer["error"] = "UNKNOWN_TOPIC_OR_PARTITION"
        elif not partition.start <= entry.offset <= partition.end:
            answer["error"] = "OFFSET_OUT_OF_RANGE"
        elif entry.offset < partition.end:
            answer["records"] = partition.records(entry.offset, min(entry.max_bytes, MAX_FETCH_BYTES))
        return answer
