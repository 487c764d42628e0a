"""HTTP connections that refuse cookies, compression and endless headers.

treq stores and returns every cookie, and expands gzip before any limit on the body can apply, with no switch
for either. Twisted takes headers without end. A broker needs none of the three.

No public API sees a response's head while it arrives, so this uses two private names, `_newclient` and
`_factory`. setup.cfg bounds Twisted's version for them, and a test fails if they move.
"""

from typing import Any

from twisted.internet.protocol import Factory
from twisted.web._newclient import HTTP11ClientProtocol
from twisted.web.client import HTTPConnectionPool

HEAD_BYTES = 65536


class _Connection(HTTP11ClientProtocol):
    # None once the head has arrived.
    _head_bytes: int | None = 0

    def request(self, request: Any) -> Any:
        self._head_bytes = 0
        request.headers.removeHeader(b"accept-encoding")
        return super().request(request).addCallback(self._head_received)

    def dataReceived(self, bytes: bytes) -> None:
        super().dataReceived(bytes)
        if self._head_bytes is not None:
            self._head_bytes += len(bytes)
            if self._head_bytes > HEAD_BYTES:
                transport: Any = self.transport
                transport.abortConnection()

    def _head_received(self, response: Any) -> Any:
        self._head_bytes = None
        # Cancelling `treq.collect` leaves the connection open, so the reader needs a way to close it.
        response.connection = self.transport
        for name in (b"set-cookie", b"set-cookie2", b"content-encoding"):
            response.headers.removeHeader(name)
        return response


class BoundedConnectionPool(HTTPConnectionPool):
    maxPersistentPerHost = 16

    def _factory(self, on_idle: Any, _: str) -> Factory:  # type: ignore[override]
        factory: Factory = Factory.forProtocol(lambda: _Connection(on_idle))
        factory.noisy = False
        return factory
