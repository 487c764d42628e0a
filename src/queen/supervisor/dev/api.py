"""The development broker's front: it finds a request's route, admits it, and wakes those who wait."""

import re
import uuid
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from twisted.internet.interfaces import IDelayedCall, IReactorTime

from queen.supervisor.dev import wire
from queen.supervisor.dev.conditions import Conditions
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.keyvalue import KeyValues
from queen.supervisor.dev.places import Places, Read
from queen.supervisor.dev.polls import Fetches, Pops
from queen.supervisor.dev.routes import Routes
from queen.supervisor.dev.server import Exchange
from queen.supervisor.dev.store import Store
from queen.supervisor.dev.timers import Timers


class Weight(NamedTuple):
    """What a request costs the broker."""

    commits: bool = False
    needs_place: bool = False
    refused_above: float = 100  # percent of memory


FREE = Weight()
WRITE = Weight(commits=True)
GROWTH = Weight(commits=True, refused_above=90)
HEAVY = Weight(needs_place=True, refused_above=80)


class Broker:
    """`clock.seconds()` must count from the epoch, as it also dates messages."""

    def __init__(self, clock: IReactorTime, conditions: Conditions | None = None) -> None:
        self._clock, self._conditions = clock, conditions or Conditions()
        # A new prefix for each run, so that no lease outlives a restart.
        self._store = Store(id_prefix=str(uuid.uuid4()).rpartition("-")[0])
        self._timers, self._key_values, self._places = Timers(self._store), KeyValues(), Places(clock)
        self._pops, self._fetches = Pops(clock, self._store, self._conditions), Fetches(clock, self._store)
        self._alarm: IDelayedCall | None = None
        self._depth_reads: Counter[str] = Counter()
        self._short_of_memory: Counter[str] = Counter()
        to = Routes(clock, self._store, self._timers, self._key_values)
        # Busiest first. A pop sees to its own commit, which has a deadline.
        routes: list[tuple[str, str, Weight, Callable[..., None]]] = [
            ("pop", "GET /api/v1/pop/queue/([^/]+)(?:/partition/([^/]+))?", FREE, self._pops.ask),
            ("ack", "POST /api/v1/ack", WRITE, to.ack),
            ("push", "POST /api/v1/push", GROWTH, to.push),
            ("ack_batch", "POST /api/v1/ack/batch", WRITE, to.ack_batch),
            ("extend", "POST /api/v1/lease/([^/]+)/extend", WRITE, to.extend),
            ("depth", "GET /api/v1/resources/queues/([^/]+)/depth", HEAVY, to.depth),
            ("fetch", "POST /api/v1/fetch", HEAVY, self._fetches.ask),
            ("kv", "POST /api/v1/kv", GROWTH, to.key_value),
            ("transaction", "POST /api/v1/transaction", GROWTH, to.transaction),
            ("set_timers", "POST /api/v1/timers", WRITE, to.set_timers),
            ("read_timers", "GET /api/v1/timers/([^/]+)(?:/(.+))?", FREE, to.read_timers),
            ("cancel_timer", "DELETE /api/v1/timers/([^/]+)/(.+)", WRITE, to.cancel_timer),
            ("dead_letters", "GET /api/v1/dlq", HEAVY, to.dead_letters),
            ("replay", "POST /api/v1/dlq/([^/]+)/replay", WRITE, to.replay),
            ("discard", "DELETE /api/v1/messages/([^/]+)/([^/]+)", WRITE, to.discard),
            ("purge", "DELETE /api/v1/dlq", WRITE, to.purge),
            ("groups", "GET /api/v1/consumer-groups", HEAVY, to.groups),
            ("configure", "POST /api/v1/configure", WRITE, to.configure),
            ("delete", "DELETE /api/v1/resources/queues/([^/]+)", WRITE, self._delete),
            ("health", "GET /health", FREE, self._health),
            ("stats", "GET /dev/stats", FREE, self._stats),
            ("conditions", "POST /dev/conditions", FREE, self._set_conditions),
            ("unknown", "(?s).*", FREE, self._unknown),
        ]
        self._routes = [(name, re.compile(path), weight, handler) for name, path, weight, handler in routes]
        self._requests = {name: 0 for name, *_ in routes}

    def handle(self, exchange: Exchange) -> None:
        request_line = (b"%s %s" % (exchange.method, exchange.target)).decode(errors="replace")
        route, _, query = request_line.partition("?")
        for name, pattern, weight, handler in self._routes:
            if match := pattern.fullmatch(route):
                segments = [part and unquote(part) for part in match.groups()]
                self._requests[name] += 1
                if name == "depth":
                    self._depth_reads[segments[0]] += 1
                self._admit(name, weight, exchange, partial(handler, exchange, query, *segments))
                return

    def _admit(self, name: str, weight: Weight, exchange: Exchange, serve: Callable[[], None]) -> None:
        conditions = self._conditions
        if conditions.memory_percent > weight.refused_above:
            self._short_of_memory[name] += 1
            exchange.refuse(Refusal(503, "the node is near its memory limit", code="memory_pressure"))
        elif weight.needs_place:
            self._places.enter(exchange, Read(name, partial(self._read, exchange, serve)))
        elif weight.commits and conditions.commit_seconds:
            # It takes effect even if its client has given up by then.
            self._clock.callLater(conditions.commit_seconds, self._serve, exchange, serve)
        else:
            self._serve(exchange, serve)

    def _read(self, exchange: Exchange, serve: Callable[[], None]) -> None:
        if self._conditions.read_seconds:
            call = self._clock.callLater(self._conditions.read_seconds, self._serve, exchange, serve)
            exchange.on_abandoned = call.cancel
        else:
            self._serve(exchange, serve)

    def _serve(self, exchange: Exchange, serve: Callable[[], None]) -> None:
        try:
            serve()
        except Refusal as refusal:
            exchange.refuse(refusal)
        self._wake()

    def _wake(self) -> None:
        self._fetches.wake()
        self._pops.wake()
        due, timer = self._store.next_expiry(), self._timers.next_due()
        if timer is not None and (due is None or timer < due):
            due = timer
        if due is None or (self._alarm is not None and self._alarm.getTime() <= due + 0.001):
            return
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm = self._clock.callLater(max(0, due - self._clock.seconds()), self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self._store.expire(self._clock.seconds())
        self._timers.fire(self._clock.seconds())
        self._wake()

    def _delete(self, exchange: Exchange, query: str, queue: str) -> None:
        exchange.answer(200, {"deleted": self._store.delete(queue), "queue": queue})
        self._pops.dismiss(queue)  # their group has gone; asking again subscribes it anew

    def _health(self, exchange: Exchange, query: str) -> None:
        exchange.answer(200, {"status": "healthy", "development": True})

    def _set_conditions(self, exchange: Exchange, query: str) -> None:
        self._conditions.update(wire.decode(exchange.body, dict[str, Any]))
        exchange.answer(200, self._conditions)

    def _stats(self, exchange: Exchange, query: str) -> None:
        stats = {
            "requests": self._requests,
            "depth_by_queue": self._depth_reads,
            "kv": self._key_values.calls,
            "dead_letters": self._store.dead_letters.ever_filed,
            "timers": len(self._timers.pending),
            "parked": {"pop": self._pops.parked.count, "fetch": self._fetches.parked.count},
            "places": {"taken": self._places.taken, "most_taken": self._places.most_taken},
            "busy": self._places.refused,
            "memory_pressure": self._short_of_memory,
            "pop_timeouts": self._pops.timeouts,
        }
        exchange.answer(200, stats)

    def _unknown(self, exchange: Exchange, query: str) -> None:
        raise Refusal(404, "The development broker has no such route", code="no_such_route")
