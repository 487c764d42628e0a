"""One HTTP exchange with one endpoint, bounded in time and size."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from attrs import frozen
from hyperlink import EncodedURL
from treq.client import HTTPClient
from twisted.internet import error
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from twisted.web.client import Agent, BrowserLikePolicyForHTTPS, ResponseDone
from twisted.web.http import PotentialDataLoss
from twisted.web.http_headers import Headers
from twisted.web.iweb import IPolicyForHTTPS
from zope.interface import implementer

from queen.supervisor.broker.connections import WaryConnectionPool
from queen.supervisor.reactor import Reactor


class Unanswered(Exception):
    """Its text is ours alone, so it can hold no secret that a request carried or an answer echoed."""


class TooLarge(Unanswered):
    pass


@frozen
class Answer:
    status: int
    body: bytes
    retry_after: int | None = None


class Channel:
    def __init__(self, reactor: Reactor, url: str) -> None:
        self._reactor = reactor
        self._base = url.rstrip("/")
        self._pool = WaryConnectionPool(reactor)
        self._client = HTTPClient(Agent(reactor, _OneTlsContext(), pool=self._pool))

    async def exchange(
        self, path: str, headers: Mapping[bytes, bytes], body: bytes | None, limit: int, seconds: float
    ) -> Answer:
        """Cancelling it raises CancelledError; every other failure is `Unanswered`."""
        # treq's own timeout ends at the headers, and a body can stall too.
        answer = Deferred.fromCoroutine(self._send(path, headers, body, limit))
        deadline = self._reactor.callLater(seconds, answer.cancel)
        try:
            return await answer
        except Unanswered:
            raise
        except Exception as failure:
            cause = _root_cause(failure)
            if deadline.active() and isinstance(cause, CancelledError | error.ConnectingCancelledError):
                raise CancelledError from None
            # The idle connections lead to the same place, and the name may have moved since they were made.
            self.close()
            raise Unanswered(
                _describe(cause) if deadline.active() else f"no answer in {seconds:g} s"
            ) from None
        finally:
            if deadline.active():
                deadline.cancel()

    def close(self) -> None:
        self._pool.closeCachedConnections()

    async def _send(
        self, path: str, headers: Mapping[bytes, bytes], body: bytes | None, limit: int
    ) -> Answer:
        response = await self._client.request(
            "GET" if body is None else "POST",
            _parsed(self._base + path),
            headers=Headers({name: [value] for name, value in headers.items()}),
            data=body,
            allow_redirects=False,
            unbuffered=True,
        )
        reader = _Body(limit)
        response.deliverBody(reader)
        delay = response.headers.getRawHeaders(b"retry-after", [b""])[0].strip()
        return Answer(response.code, await reader.done, int(delay[:9]) if delay.isdigit() else None)


class _Uri(EncodedURL):
    """Already encoded. treq would do that again for each request, at a sixth of the request's cost."""

    def to_uri(self) -> EncodedURL:
        return self


@lru_cache(maxsize=2048)
def _parsed(url: str) -> EncodedURL:
    return _Uri.from_text(EncodedURL.from_text(url).to_uri().to_text())


@implementer(IPolicyForHTTPS)
class _OneTlsContext:
    """Loading the trusted certificates takes tens of milliseconds, so it is not done for each connection."""

    _creator: Any = None

    def creatorForNetloc(self, hostname: bytes, port: int) -> Any:
        self._creator = self._creator or BrowserLikePolicyForHTTPS().creatorForNetloc(hostname, port)
        return self._creator


class _Body(Protocol):
    def __init__(self, limit: int) -> None:
        self.done: Deferred[bytes] = Deferred(lambda _: self._hang_up())
        self._limit, self._body = limit, bytearray()

    def dataReceived(self, data: bytes) -> None:
        if self.done.called:
            return
        self._body += data
        if len(self._body) > self._limit:
            self._body.clear()
            self.done.errback(TooLarge(f"an answer of more than {self._limit // 2**20} MiB"))
            self._hang_up()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self.done.called:
            return
        if reason.check(ResponseDone, PotentialDataLoss):
            self.done.callback(bytes(self._body))
        else:
            self.done.errback(reason)

    def _hang_up(self) -> None:
        transport: Any = self.transport
        if transport is not None:
            transport.stopProducing()


def _root_cause(failure: BaseException) -> BaseException:
    reasons = getattr(failure, "reasons", None)
    return _root_cause(reasons[0].value) if reasons else failure


def _describe(cause: BaseException) -> str:
    if isinstance(cause, error.ConnectionRefusedError):
        return "connection refused"
    if isinstance(cause, error.DNSLookupError):
        return "its name does not resolve"
    if isinstance(cause, error.ConnectionClosed):
        return "connection closed before the answer was complete"
    if isinstance(cause, error.ConnectError | OSError):
        return f"cannot connect ({cause})"
    if type(cause).__module__.startswith(("OpenSSL", "service_identity")):
        return f"TLS failed ({cause!s:.150})"
    return f"not a valid HTTP answer ({type(cause).__name__})"
