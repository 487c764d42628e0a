"""The answers that only read. Each is made at most once for a snapshot, so more pollers cost no more work."""

import re
import time
from collections.abc import Callable, Hashable, Reversible
from functools import partial

from prometheus_client.exposition import generate_latest
from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.task import deferLater

from queen.supervisor.control.interface import Controls
from queen.supervisor.history.values import ALL, Lane, lanes_of
from queen.supervisor.policy.words import Refused
from queen.supervisor.reactor import IReactor, in_thread
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.documents import Document
from queen.supervisor.web import metrics, past, views
from queen.supervisor.web.messages import Request, Response, json, text
from queen.supervisor.web.recent import Recent
from queen.supervisor.web.sharing import Shared
from queen.supervisor.web.snapshot import Snapshot, take_snapshot

FLEET_SECONDS = 5
PAST_SECONDS = 1
LONGEST_WINDOW = 14 * 86400
# The metrics of 256 queues take many times this, so they are made in slices with the reactor's turns between.
SLICE_SECONDS = 0.002
WHOLE = re.compile("[0-9]{1,11}")
NO_SUCH_QUEUE = text(404, "there is no such queue")


class Reports:
    def __init__(
        self,
        reactor: IReactor,
        directory: StateDirectory,
        controls: Controls,
        events: Reversible[Document],
        has_fleet: Callable[[], bool],
    ) -> None:
        self._reactor, self._directory, self._controls = reactor, directory, controls
        self._events, self._has_fleet = events, has_fleet
        self._recent = Recent()
        self._status: Document = {}
        self._snapshot: Snapshot | None = None
        self._views, self._scrapes, self._listings, self._windows = Shared(), Shared(), Shared(), Shared()
        self._disk = DeferredLock()

    def published(self, status: Document) -> None:
        self._status, self._snapshot = status, None
        self._recent.record(status, self._reactor.seconds())

    async def live(self, request: Request) -> Response:
        return _probe(self._current().assessed["live"], "live")

    async def ready(self, request: Request) -> Response:
        if "capacity" in request.query:
            return _probe(self._current().assessed["processing_healthy"], "at full capacity")
        return _probe(self._current().assessed["ready"], "ready")

    async def status(self, request: Request) -> Response:
        return await self._view("status", lambda snapshot: json(snapshot.assessed))

    async def overview(self, may_act: bool) -> Response:
        extras = {"fleet": self._has_fleet(), "may_act": may_act}
        return await self._view(
            ("overview", may_act), lambda snapshot: json(views.overview(snapshot, self._recent) | extras)
        )

    async def detail(self, request: Request) -> Response:
        if (key := self._queue_of(request)) is None:
            return NO_SUCH_QUEUE

        def make(snapshot: Snapshot) -> Response:
            detail = views.detail(snapshot.status, key, reversed(self._events))
            series = self._recent.series(key, self._reactor.seconds())
            return json({**detail, "now": time.time(), "history": series})

        return await self._view(key, make)

    async def past(self, request: Request) -> Response:
        seconds, until = request.query.get("seconds", "86400"), request.query.get("until", "0")
        if not (WHOLE.fullmatch(seconds) and WHOLE.fullmatch(until) and 0 < int(seconds) <= LONGEST_WINDOW):
            return text(400, f"seconds must be 1 to {LONGEST_WINDOW}, and until a whole Unix time")
        if (key := self._queue_of(request)) is None:
            return NO_SUCH_QUEUE
        window = key, int(seconds), int(until)
        read = partial(past.answer, self._directory, self._status, *window)
        # One at a time, in a thread that the master never waits for, even to exit.
        in_turn = partial(self._disk.run, in_thread, self._reactor, read)
        return await self._windows.get(window, self._reactor.seconds() // PAST_SECONDS, in_turn)

    async def metrics(self, request: Request) -> Response:
        snapshot = self._current()
        return await self._scrapes.get("metrics", snapshot, partial(self._make_metrics, snapshot))

    async def fleet(self, request: Request) -> Response:
        return await self._listings.get("fleet", self._reactor.seconds() // FLEET_SECONDS, self._list_fleet)

    def _queue_of(self, request: Request) -> Lane | None:
        key = request.query.get("pool", ALL[0]), request.query.get("queue", ALL[1])
        return key if key == ALL or key in lanes_of(self._status) else None

    def _current(self) -> Snapshot:
        now = time.time()
        if self._snapshot is None or self._snapshot.second != int(now):
            self._snapshot = take_snapshot(self._directory, self._status, now)
        return self._snapshot

    def _view(self, key: Hashable, make: Callable[[Snapshot], Response]) -> Deferred[Response]:
        snapshot = self._current()
        return self._views.get(key, snapshot, partial(make, snapshot))

    async def _make_metrics(self, snapshot: Snapshot) -> Response:
        parts, began = [], self._reactor.seconds()
        for family in metrics.families(snapshot, self._recent.rates):
            parts.append(generate_latest(family))
            if self._reactor.seconds() - began > SLICE_SECONDS:
                began = await deferLater(self._reactor, 0, self._reactor.seconds)
        return Response(200, metrics.CONTENT_TYPE, b"".join(parts))

    async def _list_fleet(self) -> Response:
        try:
            return json({"instances": await self._controls.fleet()})
        except Refused as refusal:
            return text(502 if self._has_fleet() else 404, str(refusal))


def _probe(passed: bool, quality: str) -> Response:
    """Probes need no token, so they give the verdict and no detail."""
    return text(200, quality) if passed else text(503, f"not {quality}")
