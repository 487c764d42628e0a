"""HTTP on twisted.web, with a bound on all that a client can hold: connections, bytes and time.

A connection carries one request. Twisted answers pipelined ones back to back, which would hold the reactor.
"""

# Much of what this subclasses has no annotations.
# mypy: allow-untyped-calls

from collections.abc import Awaitable, Callable
from enum import IntEnum
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ServerFactory
from twisted.logger import Logger
from twisted.protocols.basic import FileSender
from twisted.python.failure import Failure
from twisted.web import http

from queen.supervisor.reactor import IReactor
from queen.supervisor.web.messages import Request, Response, text

MOST_CONNECTIONS = 64
REQUEST_BYTES = 16384
COMPRESS_FROM_BYTES = 4096
# A longer body goes out piece by piece, so that slow readers share one copy of it.
PIECE_BYTES = 65536
COMMON_HEADERS = {
    "cache-control": "no-store",
    "connection": "close",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

Answer = Callable[[Request], Awaitable[Response]]

log = Logger()


class Stage(IntEnum):
    """In the order in which connections make way for new ones."""

    RECEIVING = 0
    SENDING = 1
    ANSWERING = 2


# How long a stage may last. The answer has no deadline, because a restart waits for jobs.
STAGE_SECONDS = {Stage.RECEIVING: 5, Stage.SENDING: 30, Stage.ANSWERING: None}
# The same while others are queuing, so that idle clients cannot lock a probe out.
CROWDED_SECONDS = {Stage.RECEIVING: 0.1, Stage.SENDING: 0.5, Stage.ANSWERING: 0.5}


class Server(ServerFactory):
    noisy = False

    def __init__(self, reactor: IReactor, answer: Answer) -> None:
        self.reactor, self.answer = reactor, answer
        self.connections: set[_Channel] = set()

    def buildProtocol(self, addr: object) -> "_Channel":
        return _Channel(self)

    def make_room(self) -> bool:
        if len(self.connections) >= MOST_CONNECTIONS:
            first = min(self.connections, key=lambda each: (each.stage, each.since))
            if self.reactor.seconds() - first.since >= CROWDED_SECONDS[first.stage]:
                first.timeoutConnection()
        return len(self.connections) < MOST_CONNECTIONS

    def log(self, request: http.Request) -> None:
        """There is no access log: a probe every second would bury the events."""


class _Exchange(http.Request):
    def __init__(self, channel: "_Channel", queued: bool) -> None:
        super().__init__(channel, queued, parsePOSTFormSubmission=False)
        self._connection = channel

    def gotLength(self, length: int | None) -> None:
        # Twisted would open a temporary file for a body that claims to be long.
        self.content = BytesIO()

    def process(self) -> None:
        self._connection.enter(Stage.ANSWERING)
        Deferred.fromCoroutine(self._answer())

    async def _answer(self) -> None:
        try:
            response = await self._connection.server.answer(self._as_value())
        except Exception:
            log.failure("a fault while answering an HTTP request; supervision goes on")
            response = text(500, "internal error; see the master's log")
        if self._connection.is_open:
            self._connection.enter(Stage.SENDING)
            self._send(response)

    def _as_value(self) -> Request:
        assert self.content is not None
        return Request(
            self.method.decode("latin-1"),
            self.path.decode("latin-1"),
            # Twisted's own parser drops a key that has no value, as in `?capacity`.
            dict(parse_qsl(self.uri.decode("latin-1").partition("?")[2], keep_blank_values=True)),
            {
                name.decode("latin-1").lower(): each[-1].decode("latin-1")
                for name, each in self.requestHeaders.getAllRawHeaders()
            },
            self.content.read(),
        )

    def _send(self, response: Response) -> None:
        body = response.body
        headers = {**COMMON_HEADERS, "content-type": response.content_type, **response.headers}
        if len(body) >= COMPRESS_FROM_BYTES and "gzip" in (self.getHeader("accept-encoding") or ""):
            body, headers["content-encoding"] = response.compressed, "gzip"
        self.setResponseCode(response.code)
        for name, value in {**headers, "content-length": str(len(body))}.items():
            self.setHeader(name, value)
        if len(body) <= PIECE_BYTES or self.method == b"HEAD":
            self.write(body)
            self.finish()
            return
        sender = FileSender()
        sender.CHUNK_SIZE = PIECE_BYTES
        # It fails only when the client has left.
        sender.beginFileTransfer(BytesIO(body), self).addCallbacks(lambda _: self.finish(), lambda _: None)


class _Channel(http.HTTPChannel):
    requestFactory: Any = _Exchange

    def __init__(self, server: Server) -> None:
        super().__init__()
        self.server = self.factory = server
        self.callLater = server.reactor.callLater  # type: ignore[method-assign, assignment]
        self._received = 0

    @property
    def is_open(self) -> bool:
        return self in self.server.connections

    def connectionMade(self) -> None:
        super().connectionMade()
        self.server.connections.add(self)
        self.enter(Stage.RECEIVING)

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]
        self.server.connections.discard(self)
        super().connectionLost(reason)

    def dataReceived(self, data: bytes) -> None:
        self._received += len(data)
        if self.stage != Stage.RECEIVING or not self.is_open:
            return
        if self._received > REQUEST_BYTES:
            self._refuse(b"413 Content Too Large")
            return
        try:
            super().dataReceived(data)
        except ValueError:
            # Twisted lets a few malformed requests through as exceptions, each a traceback in the log.
            self._refuse(b"400 Bad Request")

    def checkPersistence(self, request: http.Request, version: bytes) -> bool:
        return False

    def enter(self, stage: Stage) -> None:
        self.stage, self.since = stage, self.server.reactor.seconds()
        self.setTimeout(STAGE_SECONDS[stage])

    def resetTimeout(self) -> None:
        """Twisted would start the timeout again with each byte, so that a trickle never met it."""

    def timeoutConnection(self) -> None:
        self.server.connections.discard(self)
        transport: Any = self.transport
        transport.abortConnection()

    def _refuse(self, status: bytes) -> None:
        self.write(b"HTTP/1.1 " + status + b"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        self.loseConnection()
