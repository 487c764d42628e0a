"""HTTP on twisted.web, with a bound on all that a client can hold: connections, bytes and time.

A connection carries one request. Twisted answers pipelined ones back to back, which would hold the reactor.
"""

# Much of what this subclasses has no annotations.
# mypy: allow-untyped-calls

import socket
from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ServerFactory
from twisted.logger import Logger
from twisted.protocols.basic import FileSender
from twisted.python.failure import Failure
from twisted.web import http

from queen.supervisor.config.listen import format_listen
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.directory import StateError
from queen.supervisor.web.messages import Request, Response, text

MOST_CONNECTIONS = 64
REQUEST_BYTES = 16384
REQUEST_SECONDS = 5
RESPONSE_SECONDS = 30
COMPRESS_FROM_BYTES = 4096
# A longer body goes out piece by piece, so that slow readers share one copy of it.
PIECE_BYTES = 65536
ALWAYS = {
    "cache-control": "no-store",
    "connection": "close",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

Answer = Callable[[Request], Awaitable[Response]]

log = Logger()


def bind(host: str, port: int) -> socket.socket:
    """Apart from `serve`, so that a taken port refuses the start before any worker exists."""
    try:
        # IPv4 sorts first, and is what most clients mean by a name that has both.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        raise StateError(
            f"cannot serve HTTP on {format_listen(host, port)}: {error.strerror}; "
            "give another address to --http, or to listen under [http]"
        ) from None
    listener.setblocking(False)
    return listener


def serve(reactor: Reactor, listener: socket.socket, answer: Answer) -> Any:
    with listener:
        return reactor.adoptStreamPort(listener.fileno(), listener.family, Server(reactor, answer))


class Server(ServerFactory):
    noisy = False

    def __init__(self, reactor: Reactor, answer: Answer) -> None:
        self.reactor, self.answer = reactor, answer
        # Oldest first. A dropped one keeps its descriptor until the reactor's next turn.
        self.connections: dict[_Channel, None] = {}

    def buildProtocol(self, addr: object) -> "_Channel | None":
        if len(self.connections) >= 2 * MOST_CONNECTIONS:
            return None
        held = [each for each in self.connections if not each.dropped]
        if len(held) >= MOST_CONNECTIONS:
            # The oldest that has not asked goes, so that idle clients cannot lock a probe out.
            min(held, key=lambda each: each.asked).drop()
        return _Channel(self)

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
        self._connection.asked = True
        # A restart takes as long as it takes.
        self._connection.drop_after(None)
        Deferred.fromCoroutine(self._answer())

    async def _answer(self) -> None:
        try:
            response = await self._connection.server.answer(self._as_value())
        except Exception:
            log.failure("a fault while answering an HTTP request; supervision goes on")
            response = text(500, "internal error; see the master's log")
        if not self._connection.dropped:
            self._connection.drop_after(RESPONSE_SECONDS)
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
        body, headers = response.body, {**ALWAYS, "content-type": response.content_type, **response.headers}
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
        self.asked = self.dropped = False
        self._received = 0
        self._deadline: Any = None

    def connectionMade(self) -> None:
        super().connectionMade()
        self.server.connections[self] = None
        # Twisted's own timeout starts again with each byte, so a trickle would never meet it.
        self.drop_after(REQUEST_SECONDS)

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]
        self.dropped = True
        self.drop_after(None)
        del self.server.connections[self]
        super().connectionLost(reason)

    def dataReceived(self, data: bytes) -> None:
        transport: Any = self.transport
        self._received += len(data)
        if self.asked or self.dropped:
            return
        if self._received > REQUEST_BYTES:
            self._refuse(transport, b"413 Content Too Large")
            return
        try:
            super().dataReceived(data)
        except ValueError:
            # Twisted lets a few malformed requests through as exceptions, each a traceback in the log.
            self._refuse(transport, b"400 Bad Request")

    def checkPersistence(self, request: http.Request, version: bytes) -> bool:
        return False

    def drop_after(self, seconds: float | None) -> None:
        if self._deadline is not None and self._deadline.active():
            self._deadline.cancel()
        self._deadline = seconds and self.server.reactor.callLater(seconds, self.drop)

    def drop(self) -> None:
        self.dropped = True
        transport: Any = self.transport
        transport.abortConnection()

    def _refuse(self, transport: Any, status: bytes) -> None:
        transport.write(b"HTTP/1.1 " + status + b"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        self.loseConnection()
