"""Pops and fetches: the requests that may wait for a message."""

from typing import Any, NamedTuple

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.dev import wire
from queen.supervisor.dev.conditions import Conditions
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.parking import Parking
from queen.supervisor.dev.server import Exchange
from queen.supervisor.dev.store import Delivery, Pop, Store

Line = tuple[str, str, str | None]  # queue, group, and the partition if the pop names one


class Asked(NamedTuple):
    pop: Pop
    deadline: float  # of the whole request


class Pops:
    def __init__(self, clock: IReactorTime, store: Store, conditions: Conditions) -> None:
        self._clock, self._store, self._conditions = clock, store, conditions
        self.parked: Parking[Line, Asked] = Parking(clock, self._answer_empty)
        self.timeouts = 0

    def ask(self, exchange: Exchange, query: str, queue: str, partition: str | None) -> None:
        pop, patience, timeout = wire.parse_pop(queue, partition, query)
        now = self._clock.seconds()
        asked = Asked(pop, now + timeout)
        if deliveries := self._store.pop(pop, now):
            self._grant(exchange, asked, deliveries)
        elif patience:
            self.parked.park(exchange, asked, [(queue, pop.group, partition)], patience)
        else:
            self._answer_empty(exchange, asked)

    def wake(self) -> None:
        while cursors := self._store.take_claimable():
            for cursor in cursors if self.parked.count else ():
                group = cursor.group
                self._serve_line((group.queue, group.name, cursor.partition.name))
                self._serve_line((group.queue, group.name, None))

    def dismiss(self, queue: str) -> None:
        for line in self.parked.occupied():
            if line[0] == queue:
                self.parked.dismiss_line(line)

    def _serve_line(self, line: Line) -> None:
        while parked := self.parked.first(line):
            if parked.exchange.client_has_gone():
                self.parked.dismiss(parked)
            elif deliveries := self._store.pop(parked.request.pop, self._clock.seconds()):
                self.parked.remove(parked)
                self._grant(parked.exchange, parked.request, deliveries)
            else:
                return

    def _grant(self, exchange: Exchange, asked: Asked, deliveries: list[Delivery]) -> None:
        """The lease must be committed by the deadline. If not, it is taken back then."""
        commit = self._conditions.commit_seconds
        if commit and not asked.pop.auto_ack and commit > (left := asked.deadline - self._clock.seconds()):
            self.timeouts += 1
            self._store.revoke(deliveries[0].lease_id, asked.deadline)
            refusal = Refusal(503, "the lease was not committed within the pop's timeout", code="timeout")
            self._answer(exchange, max(0, left), refusal.status, refusal.body)
        else:
            self._answer(exchange, commit, 200, wire.popped(asked.pop, deliveries))

    def _answer_empty(self, exchange: Exchange, asked: Asked) -> None:
        if asked.pop.conflation:
            self._answer(exchange, 0, 200, wire.popped(asked.pop, []))
        else:
            self._answer(exchange, 0, 204, None)

    def _answer(self, exchange: Exchange, after: float, status: int, document: object) -> None:
        if delay := after + self._conditions.late_pop_seconds:
            self._clock.callLater(delay, exchange.answer, status, document)
        else:
            exchange.answer(status, document)


class Fetches:
    def __init__(self, clock: IReactorTime, store: Store) -> None:
        self._store = store
        self.parked: Parking[str, wire.Fetch] = Parking(clock, self._answer)

    def ask(self, exchange: Exchange, query: str) -> None:
        fetch = wire.decode(exchange.body, wire.Fetch)
        entries = self._read(fetch)
        if fetch.max_wait_ms and entries and not any(each["records"] or "error" in each for each in entries):
            patience = min(fetch.max_wait_ms, wire.MAX_FETCH_MILLISECONDS) / 1000
            self.parked.park(exchange, fetch, {entry.queue for entry in fetch.entries}, patience)
        else:
            exchange.answer(200, {"entries": entries})

    def wake(self) -> None:
        # As on the real broker, a write to any partition ends a fetch, even if that leaves it empty.
        while self._store.written:
            self.parked.dismiss_line(self._store.written.pop())

    def _answer(self, exchange: Exchange, fetch: wire.Fetch) -> None:
        exchange.answer(200, {"entries": self._read(fetch)})

    def _read(self, fetch: wire.Fetch) -> list[dict[str, Any]]:
        return [wire.fetched(entry, self._store.queues.get(entry.queue)) for entry in fetch.entries]
