"""The development broker's front: it finds a request's route, admits it, and wakes those who wait."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from twisted.internet.interfaces import IDelayedCall, IReactorTime

from queen.supervisor.dev import keyvalue, timers, wire
from queen.supervisor.dev.conditions import Conditions
from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.parking import Line
from queen.supervisor.dev.places import Places
from queen.supervisor.dev.polls import Fetches, Pops
from queen.supervisor.dev.routes import Routes
from queen.supervisor.dev.server import Exchange
from queen.supervisor.dev.store import Store
from queen.supervisor.dev.transactions import Transaction


class Manner(NamedTuple):
    """What a request costs the broker, and how it is answered."""

    commits: bool = False
    needs_place: bool = False
    refused_above: float = 100  # percent of memory
    # None gives the handler the exchange, to answer when it can.
    status: int | None = 200


FREE = Manner()
WRITE = Manner(commits=True)
GROWTH = Manner(commits=True, refused_above=90)
HEAVY = Manner(needs_place=True, refused_above=80)
# A pop sees to its own commit, which has a deadline.
POLL = Manner(status=None)


class Route(NamedTuple):
    pattern: str
    manner: Manner
    shape: type[wire.Request]
    # Its name is the route's in the counts.
    handler: Callable[..., object]


class Call(NamedTuple):
    route: Route
    segments: list[str]
    query: str


class Broker:
    """`clock.seconds()` must count from the epoch, as it also dates messages."""

    def __init__(self, clock: IReactorTime, conditions: Conditions | None = None) -> None:
        self._clock, self._conditions = clock, conditions or Conditions()
        # A new prefix for each run, so that no lease outlives a restart.
        self._store = Store(id_prefix=str(uuid.uuid4()).rpartition("-")[0])
        self._timers, self._key_values = timers.Timers(clock, self._store, self._wake), keyvalue.KeyValues()
        self._pops, self._fetches = Pops(clock, self._store, self._conditions), Fetches(clock, self._store)
        self._places = Places(clock, self._read, self._refuse_as_busy)
        self._slow_reads = Line(clock, self._serve)
        self._alarm: IDelayedCall | None = None
        to = Routes(clock, self._store, self._timers, self._key_values)
        self._routes = [
            Route("POST /api/v1/lease/([^/]+)/extend", WRITE, wire.Extend, to.extend),
            Route("GET /api/v1/pop/queue/([^/]+)(?:/partition/([^/]+))?", POLL, wire.Pop, self._pops.pop),
            Route("POST /api/v1/ack", WRITE, wire.Ack, to.ack),
            Route("POST /api/v1/push", GROWTH._replace(status=201), wire.Push, to.push),
            Route("POST /api/v1/ack/batch", WRITE, wire.BatchAck, to.ack_batch),
            Route("GET /api/v1/resources/queues/([^/]+)/depth", HEAVY, wire.DepthQuery, to.depth),
            Route("POST /api/v1/fetch", HEAVY._replace(status=None), wire.Fetch, self._fetches.fetch),
            Route("POST /api/v1/kv", GROWTH, keyvalue.Call, to.kv),
            Route("POST /api/v1/transaction", GROWTH, Transaction, to.transaction),
            Route("POST /api/v1/timers", WRITE, timers.Call, to.set_timers),
            Route("GET /api/v1/timers/([^/]+)(?:/(.+))?", FREE, timers.Query, self._timers.read_timers),
            Route("DELETE /api/v1/timers/([^/]+)/(.+)", WRITE, timers.Query, to.cancel_timer),
            Route("GET /api/v1/dlq", HEAVY, wire.DeadLetterQuery, to.dead_letters),
            Route("POST /api/v1/dlq/([^/]+)/replay", WRITE, wire.Replay, to.replay),
            Route("DELETE /api/v1/messages/([^/]+)/([^/]+)", WRITE, wire.Request, to.discard),
            Route("DELETE /api/v1/dlq", WRITE, wire.DeadLetterQuery, to.purge),
            Route("GET /api/v1/consumer-groups", HEAVY, wire.Request, to.groups),
            Route("POST /api/v1/configure", WRITE, wire.Configure, to.configure),
            Route("DELETE /api/v1/resources/queues/([^/]+)", WRITE, wire.Request, self.delete),
            Route("GET /health", FREE, wire.Request, self.health),
            Route("GET /dev/stats", FREE, wire.Request, self.stats),
            Route("POST /dev/conditions", Manner(status=None), Conditions, self.conditions),
            Route("(?s).*", FREE, wire.Request, self.unknown),
        ]
        self._call_for = lru_cache(maxsize=4096)(self._find)
        self._requests = {route.handler.__name__: 0 for route in self._routes}
        self._depth_reads: Counter[str] = Counter()
        self._short_of_memory: Counter[str] = Counter()
        self._busy = Counter(depth=0, fetch=0)

    def handle(self, exchange: Exchange) -> None:
        call, conditions = self._call_for(exchange.method, exchange.target), self._conditions
        name, manner = call.route.handler.__name__, call.route.manner
        self._requests[name] += 1
        if name == "depth":
            self._depth_reads[call.segments[0]] += 1
        if conditions.memory_percent > manner.refused_above:
            self._short_of_memory[name] += 1
            exchange.answer(503, {"error": "the node is near its memory limit", "code": "memory_pressure"})
        elif manner.needs_place:
            self._places.enter(exchange, call)
        elif manner.commits and conditions.commit_seconds:
            # It takes effect even if its client has given up by then.
            self._clock.callLater(conditions.commit_seconds, self._serve, exchange, call)
        else:
            self._serve(exchange, call)

    def _find(self, method: bytes, target: bytes) -> Call:
        path, _, query = (b"%s %s" % (method, target)).decode(errors="replace").partition("?")
        route, match = next((each, m) for each in self._routes if (m := re.fullmatch(each.pattern, path)))
        return Call(route, [part and unquote(part) for part in match.groups()], query)

    def _refuse_as_busy(self, exchange: Exchange, call: Call) -> None:
        self._busy[call.route.handler.__name__] += 1
        exchange.answer(503, {"error": "all places for heavy reads are taken", "code": "busy"})

    def _read(self, exchange: Exchange, call: Call) -> None:
        if self._conditions.read_seconds:
            self._slow_reads.join(exchange, call, self._conditions.read_seconds)
        else:
            self._serve(exchange, call)

    def _serve(self, exchange: Exchange, call: Call) -> None:
        (_, manner, shape, handler), segments, query = call
        try:
            posted = exchange.method == b"POST"
            request = wire.from_body(exchange.body, shape) if posted else wire.from_query(query, shape)
            if manner.status is None:
                handler(exchange, request, *segments)
            else:
                exchange.answer(manner.status, handler(request, *segments))
        except Refusal as refusal:
            exchange.answer(refusal.status, refusal.body)
        self._wake()

    def _wake(self) -> None:
        self._fetches.wake()
        self._pops.wake()
        due = self._store.leases.next_deadline()
        if due is None or (self._alarm is not None and self._alarm.getTime() <= due + 0.001):
            return
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm = self._clock.callLater(max(0, due - self._clock.seconds()), self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self._store.expire(self._clock.seconds())
        self._wake()

    def delete(self, _: wire.Request, queue: str) -> object:
        self._pops.dismiss(queue)  # their group goes; asking again subscribes it anew
        return {"deleted": self._store.delete(queue), "queue": queue}

    def health(self, _: wire.Request) -> object:
        return {"status": "healthy", "development": True}

    def conditions(self, exchange: Exchange, _: Conditions) -> None:
        wire.update(self._conditions, json.loads(exchange.body or b"{}"))
        exchange.answer(200, self._conditions)

    def stats(self, _: wire.Request) -> object:
        pops = sum(len(line.waiting) for line in self._pops.lines.values())
        return {
            "requests": self._requests,
            "depth_by_queue": self._depth_reads,
            "kv": self._key_values.calls,
            "dead_letters": self._store.dead_letters.ever_filed,
            "timers": len(self._timers.pending),
            "parked": {"pop": pops, "fetch": len(self._fetches.line.waiting)},
            "places": {"taken": self._places.taken, "most_taken": self._places.most_taken},
            "busy": self._busy,
            "memory_pressure": self._short_of_memory,
            "pop_timeouts": self._pops.timeouts,
        }

    def unknown(self, _: wire.Request) -> object:
        raise Refusal(404, "The development broker has no such route", code="no_such_route")
