"""One HTTP exchange with one endpoint, bounded in time and size."""

from collections.abc import Mapping
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

from attrs import frozen
from hyperlink import EncodedURL
from treq.client import HTTPClient
from twisted.internet import error
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.ssl import OpenSSLDefaultPaths
from twisted.web.client import Agent, BrowserLikePolicyForHTTPS
from twisted.web.http_headers import Headers

from queen.supervisor.access import in_ascii
from queen.supervisor.broker.connections import BoundedConnectionPool
from queen.supervisor.reactor import IReactor
from queen.supervisor.trust import extra_authorities


class Unanswered(Exception):
    """Its message quotes neither the request nor the answer, since either may hold a secret."""


class TooLarge(Unanswered):
    pass


@frozen
class Answer:
    status: int
    body: bytes
    retry_after: int | None = None


class _Authorities(OpenSSLDefaultPaths):
    """As the worker's and the webhook's. Twisted has no public way to add to the system's own."""

    def _addCACertsToContext(self, context: Any) -> None:
        context.set_default_verify_paths()
        if bundle := extra_authorities():
            context.load_verify_locations(bundle)


class Channel:
    def __init__(self, reactor: IReactor, url: str) -> None:
        self._reactor = reactor
        self._base = url.rstrip("/")
        self._pool = BoundedConnectionPool(reactor)
        tls: Any = BrowserLikePolicyForHTTPS(_Authorities())
        # Loading the trusted certificates takes tens of milliseconds, too long to do for each connection.
        tls.creatorForNetloc = cache(tls.creatorForNetloc)
        self._client = HTTPClient(Agent(reactor, tls, pool=self._pool))

    async def exchange(
        self,
        path: str,
        headers: Mapping[bytes, bytes],
        body: bytes | None,
        limit: int,
        seconds: float,
        method: str | None = None,
    ) -> Answer:
        """Cancelling it raises CancelledError; every other failure is `Unanswered`."""
        method = method or ("GET" if body is None else "POST")
        # treq's own timeout ends at the headers, and a body can stall too.
        answer = Deferred.fromCoroutine(self._send(method, path, headers, body, limit))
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
        self, method: str, path: str, headers: Mapping[bytes, bytes], body: bytes | None, limit: int
    ) -> Answer:
        response = await self._client.request(
            method,
            _parsed(self._base + path),
            headers=Headers({name: [value] for name, value in headers.items()}),
            data=body,
            allow_redirects=False,
            unbuffered=True,
        )
        delay = response.headers.getRawHeaders(b"retry-after", [b""])[0].strip()
        retry_after = int(delay[:9]) if delay.isdigit() else None
        return Answer(response.code, await _read(response, limit), retry_after)


class _Uri(EncodedURL):
    """Already encoded. treq would do that again for each request, at a sixth of the request's cost."""

    def to_uri(self) -> EncodedURL:
        return self


@lru_cache(maxsize=2048)
def _parsed(url: str) -> EncodedURL:
    return _Uri.from_text(in_ascii(url))


async def _read(response: Any, limit: int) -> bytes:
    def append(data: bytes) -> None:
        if body.tell() + len(data) > limit:
            raise TooLarge(f"an answer of more than {limit // 2**20} MiB")
        body.write(data)

    with BytesIO() as body:
        try:
            await response.collect(append)
        except CancelledError:
            response.original.connection.abortConnection()
            raise
        return body.getvalue()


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
