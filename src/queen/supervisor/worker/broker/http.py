"""Blocking HTTP/1.1: llhttp's parser on a socket. A general client costs several times the rest of a job."""

import math
import re
import select
import socket
import ssl
import struct
from contextlib import suppress
from urllib.parse import urlsplit

import httptools

from queen.supervisor.trust import tls_context

LONGEST_ANSWER = 256 << 20
BUFFER_BYTES = 8192
TIMED_OUT = 408


class Silence(OSError):
    """The request was sent, and `Connection.receive` may be called again for its answer."""


class Connection:
    """One request at a time, connecting when it must. The `on_` members are the parser's callbacks."""

    def __init__(self, url: str) -> None:
        self.status = 0
        self._url = urlsplit(url)
        self._socket: socket.socket | None = None
        self._seconds = 0.0
        self._request = self._head = b""
        self._received = 0
        # A new one for each read would fragment the heap of every thread.
        self._buffer = memoryview(bytearray(BUFFER_BYTES))
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._reused = self._complete = self._keep_alive = False

    def send(self, request: bytes, seconds: float) -> None:
        self._request, self._head, self._received, self._complete = request, b"", 0, False
        self._reused = self._socket is not None
        try:
            self._open(seconds).sendall(request)
        except BlockingIOError:
            raise TimeoutError("the request was not read") from None
        except (ConnectionError, ssl.SSLError):
            if not self._reused:
                raise
            self._send_again(seconds)

    def receive(self, seconds: float) -> bytes:
        """The body. `seconds` bounds each silence. After any error but `Silence`, close the connection."""
        while not self._complete:
            try:
                data = self._buffer[: self._open(seconds).recv_into(self._buffer)]
            except (TimeoutError, BlockingIOError):
                raise Silence(f"no answer in {seconds:.3g} s") from None
            except ConnectionError:
                data = self._buffer[:0]
            if data:
                self._feed(data)
                # It was said of the idle connection, before our request was read.
                if self._complete and self.status == TIMED_OUT and self._reused:
                    self._send_again(seconds)
            elif self._reused and not self._received:
                self._send_again(seconds)
            elif self._ends_with_the_connection():
                self.on_message_complete()
                self._keep_alive = False
            else:
                raise ConnectionError("the connection closed before the answer was complete")
        body = b"".join(self._body)
        self._body.clear()
        if not self._keep_alive or self.status == TIMED_OUT:
            self.close()
        return body

    def header(self, name: bytes) -> bytes:
        """Of the latest answer. Few are ever wanted, so they are not taken from the parser."""
        found = re.search(rb"(?i)\r\n(?:%b):([^\r]*)" % name, self._head.partition(b"\r\n\r\n")[0])
        return found[1].strip() if found else b""

    def has_news(self) -> bool:
        poll = select.poll()
        if self._socket:
            poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._body.clear()

    def on_message_complete(self) -> None:
        self.status, self._keep_alive = self._parser.get_status_code(), self._parser.should_keep_alive()
        self._complete = self.status >= 200

    def _ends_with_the_connection(self) -> bool:
        has_head = self._parser.get_status_code() >= 200 and b"\r\n\r\n" in self._head
        return has_head and not self.header(b"content-length|transfer-encoding")

    def _feed(self, data: memoryview) -> None:
        if self._received < BUFFER_BYTES:
            self._head += data
        self._received += len(data)
        if self._received > LONGEST_ANSWER:
            raise ConnectionError(f"an answer of more than {LONGEST_ANSWER >> 20} MiB")
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ConnectionError("not a valid HTTP answer") from None

    def _send_again(self, seconds: float) -> None:
        """The other end had closed the connection while it was idle."""
        self.close()
        self.send(self._request, seconds)

    def _open(self, seconds: float) -> socket.socket:
        if self._socket is None:
            self._socket, self._seconds = self._connect(seconds), 0
            self._parser = httptools.HttpResponseParser(self)
        if seconds != self._seconds:
            self._seconds = seconds
            _limit_waits(self._socket, seconds)
        return self._socket

    def _connect(self, seconds: float) -> socket.socket:
        host, secure = self._url.hostname, self._url.scheme == "https"
        plain = socket.create_connection((host, self._url.port or (443 if secure else 80)), seconds)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return tls_context().wrap_socket(plain, server_hostname=host) if secure else plain


def _limit_waits(connection: socket.socket, seconds: float) -> None:
    """Python's own timeout polls before every call, which doubles the system calls of a job."""
    if type(connection) is socket.socket:
        with suppress(OSError):
            limit = struct.pack("ll", *divmod(math.ceil(seconds * 1e6), 10**6))
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                connection.setsockopt(socket.SOL_SOCKET, option, limit)
            return connection.settimeout(None)
    return connection.settimeout(seconds)
