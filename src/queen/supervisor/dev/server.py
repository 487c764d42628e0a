"""HTTP/1.1 for the development broker.

The broker shares its cores with the workers being measured, and twisted.web spends several times more on
a request than the broker does. This is httptools' parser under a plain Twisted protocol.
"""

import socket
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import cast

import attrs
import httptools
import msgspec
from twisted.internet import protocol, tcp
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger
from twisted.python.failure import Failure

MAX_REQUEST_BYTES = 64 << 20

_log = Logger()
_encode = msgspec.json.Encoder().encode
_STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus
}


@attrs.define(eq=False)
class Exchange:
    """One request, to be answered once: now or later."""

    method: bytes
    target: bytes
    body: bytes
    keep_alive: bool
    connection: "Connection"
    on_abandoned: Callable[["Exchange"], object] | None = None
    on_ended: Callable[[], None] | None = None  # whether answered or abandoned

    def answer(self, status: int, document: object = None) -> None:
        self.connection.finish(self, status, b"" if document is None else _encode(document))


class Connection(protocol.Protocol):
    """Hands over a connection's requests one at a time. The `on_` methods are the parser's callbacks."""

    def __init__(self, clock: IReactorTime, handle: Callable[[Exchange], None]) -> None:
        self._clock = clock
        self._handle = handle
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._target = b""
        self._body: list[bytes] = []
        self._size = 0
        self._waiting: deque[Exchange] = deque()
        self._current: Exchange | None = None
        self._serving = False

    def connectionMade(self) -> None:
        self._tcp = cast(tcp.Server, self.transport)
        self._tcp.setTcpNoDelay(True)

    def dataReceived(self, data: bytes) -> None:
        if self._parser is None:
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._write(400, b'{"error":"not plain HTTP/1.1","code":"bad_request"}')
        else:
            self._serve()

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self._parser = None  # it refers back to us
        self._waiting.clear()
        if (abandoned := self._current) is not None:
            if abandoned.on_abandoned is not None:
                abandoned.on_abandoned(abandoned)
            self._end(abandoned)

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if value == b"100-continue" and name.lower() == b"expect":
            self._tcp.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        self._size += len(part)
        if self._size <= MAX_REQUEST_BYTES:
            self._body.append(part)

    def on_message_complete(self) -> None:
        if self._size > MAX_REQUEST_BYTES:
            # Only now, as a client that is still sending would see a reset instead of the answer.
            self._write(413, b"The request body is over 64 MiB.\n", content_type=b"text/plain")
        elif (parser := self._parser) is not None:
            keep_alive = parser.should_keep_alive() and parser.get_http_version() == "1.1"
            self._waiting.append(
                Exchange(parser.get_method(), self._target, b"".join(self._body), keep_alive, self)
            )
        self._target, self._body, self._size = b"", [], 0

    def finish(self, exchange: Exchange, status: int, body: bytes) -> None:
        if exchange is not self._current:
            return
        self._end(exchange)
        self._write(status, body, exchange)
        if self._waiting and not self._serving:
            # Not at once: whoever answered a parked request is in the middle of something.
            self._clock.callLater(0, self._serve)

    def peer_has_closed(self) -> bool:
        """Ask the kernel, which may know of a close that the reactor has not come to yet."""
        try:
            return not self._tcp.getHandle().recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except OSError:
            return True

    def _serve(self) -> None:
        self._serving = True
        while self._waiting and self._current is None:
            exchange = self._current = self._waiting.popleft()
            try:
                self._handle(exchange)
            except Exception:
                _log.failure("Could not answer {target!r}", target=exchange.target)
                exchange.answer(500, {"error": "internal error", "code": "internal"})
        self._serving = False

    def _end(self, exchange: Exchange) -> None:
        self._current = None
        if exchange.on_ended is not None:
            exchange.on_ended()

    def _write(
        self, status: int, body: bytes, to: Exchange | None = None, content_type: bytes = b"application/json"
    ) -> None:
        """What answers no exchange ends the connection."""
        headers = b"Content-Type: %s\r\nContent-Length: %d\r\n" % (content_type, len(body)) if body else b""
        if status in (429, 503):
            headers += b"Retry-After: 1\r\n"
        keep_alive, send_body = to and to.keep_alive, not to or to.method != b"HEAD"
        if not keep_alive:
            headers += b"Connection: close\r\n"
        self._tcp.write(b"".join((_STATUS_LINES[status], headers, b"\r\n", body if send_body else b"")))
        if not keep_alive:
            self._parser = None
            self._waiting.clear()
            self._tcp.loseConnection()
