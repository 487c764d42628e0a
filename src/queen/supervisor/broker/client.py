"""Requests to a broker, with failover between its endpoints."""

import math
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from attrs import define, field, frozen
from twisted.internet.defer import Deferred, DeferredQueue, TimeoutError
from twisted.internet.task import deferLater
from twisted.logger import Logger
from twisted.python.failure import Failure

from queen.supervisor import __version__
from queen.supervisor.access import UNAUTHORISED, failover_order, request_headers
from queen.supervisor.broker.http import Answer, Channel, TooLarge, Unanswered
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.files import read_token
from queen.supervisor.config.model import Connection
from queen.supervisor.reactor import IReactor

T = TypeVar("T")

# The next endpoint is asked as well once one has been silent this long.
HEDGE_SECONDS = 1
LONGEST_RETRY_AFTER = 300
# While another endpoint serves, a failed one is asked this often, only to learn that it is back.
RECHECK_SECONDS = 30
# Between the tries of a request that must get through. The pause doubles.
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2

STATUS_HINTS = {
    401: "check the bearer token",
    403: "the token may not do this",
    404: "not a route of a Queen broker; check the URL",
    429: "rate limited",
}
BUSY = "busy"
# Each of these in a row doubles the wait that is added to `Retry-After`.
STRAINS = {
    BUSY: "the broker has no place for another read",
    "memory_pressure": "the broker is short of memory",
}
LONGEST_STRAIN_WAIT = 10
CODE = re.compile(r"[a-z][a-z0-9_]{0,39}")

log = Logger()


class _Refusal(msgspec.Struct):
    code: str


class Rejected(Unanswered):
    def __init__(self, status: int, code: str = "") -> None:
        hint = "redirects are not followed" if 300 <= status < 400 else STATUS_HINTS.get(status)
        hint = STRAINS.get(code, hint)
        super().__init__(f"HTTP {status}" + (f", {hint}" if hint else "") + (f" ({code})" if code else ""))
        self.status, self.code = status, code


class BrokerError(Exception):
    """No endpoint gave a usable answer."""

    def __init__(self, causes: dict[int, Unanswered]) -> None:
        self.causes = list(causes.values())
        each = [f"endpoint {index + 1}: {cause}" for index, cause in sorted(causes.items())]
        super().__init__("; ".join(each) if len(each) > 1 else str(self.causes[0]))

    def is_refusal(self, *statuses: int) -> bool:
        """Whether every endpoint answered with one of these."""
        return all(isinstance(cause, Rejected) and cause.status in statuses for cause in self.causes)

    @property
    def about_a_write(self) -> str:
        """Its words, for a request that a read-only token may not make."""
        hint = "; it needs the read-write role, which Laravel's supervisor.read_bearer_token lacks"
        return str(self) + hint * self.is_refusal(403)

    @property
    def is_too_large(self) -> bool:
        return any(isinstance(cause, TooLarge) for cause in self.causes)


@frozen
class Request(Generic[T]):
    path: str
    # Raises `Unanswered` for an answer that will not do.
    parse: Callable[[Answer], T]
    limit: int
    body: bytes | None = None
    # How long the broker may park it. Such a request is not sent twice at once, and times no endpoint.
    parked_seconds: float = 0
    # By default GET, or POST with a body.
    method: str | None = None

    @property
    def route(self) -> str:
        return self.path.partition("?")[0]


@frozen
class Hold:
    """An endpoint's refusal, which is repeated on its behalf for a while."""

    refusal: Rejected
    until: float
    strain_wait: float


@define(eq=False)
class Endpoint:
    index: int
    url: str
    channel: Channel
    # None until it has been asked.
    healthy: bool | None = None
    latency: float | None = None
    error: str | None = None
    asked_at: float = -math.inf
    # By route, so that one queue's `Retry-After` is that queue's alone.
    holds: dict[str, Hold] = field(factory=dict)


class Broker:
    def __init__(self, reactor: IReactor, connection: Connection, timeout: float) -> None:
        self.reactor, self.connection, self.timeout = reactor, connection, timeout
        self.endpoints = [Endpoint(i, url, Channel(reactor, url)) for i, url in enumerate(connection.urls)]
        self.preferred = self.endpoints[0]
        self._token = connection.bearer_token
        self.said_to_lack_watch = False

    def ask(self, request: Request[T]) -> Deferred[T]:
        """Fails with `BrokerError`."""
        if request.body is None and request.method is None and self.preferred.healthy:
            self._recheck(request)
        return Deferred.fromCoroutine(self._race(request))

    async def persist(
        self, request: Request[T], until: float, failed: Callable[[BrokerError], None] = lambda _: None
    ) -> T:
        """Repeat it until that time, unless the answer cannot change. `failed` hears of each setback."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            token = self._token
            try:
                return await self.ask(request)
            except BrokerError as error:
                hopeless = error.is_too_large or error.is_refusal(400, 401, 403, 404, 405, 413)
                if (hopeless and self._token == token) or self.reactor.seconds() + pause >= until:
                    raise
                failed(error)
            await deferLater(self.reactor, pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        for endpoint in self.endpoints:
            endpoint.channel.close()

    async def _race(self, request: Request[T]) -> T:
        """Asks each endpoint when the one before has failed or gone silent. The first answer wins."""
        untried, parked = deque(failover_order(self.endpoints, self.preferred)), request.parked_seconds
        outcomes = DeferredQueue[tuple[Endpoint, T | Failure]]()
        pending: dict[Endpoint, Deferred[None]] = {}
        causes: dict[int, Unanswered] = {}
        try:
            while untried or pending:
                if untried:
                    endpoint = untried.popleft()
                    attempt = Deferred.fromCoroutine(self._attempt(endpoint, request))
                    pending[endpoint] = attempt.addBoth(lambda got, at: outcomes.put((at, got)), endpoint)
                first = outcomes.get()
                if untried and not parked:
                    first.addTimeout(HEDGE_SECONDS, self.reactor)
                try:
                    endpoint, outcome = await first
                except TimeoutError:
                    continue
                del pending[endpoint]
                if not isinstance(outcome, Failure):
                    self.preferred = self.preferred if parked else endpoint
                    for slower in pending:
                        slower.healthy, slower.error = False, "slower than another endpoint"
                    return outcome
                causes[endpoint.index] = _cause(outcome)
                if parked and outcome.check(TooLarge):
                    break  # Another endpoint would send the same oversized records.
            raise BrokerError(causes)
        finally:
            for loser in pending.values():
                loser.cancel()

    async def _attempt(self, endpoint: Endpoint, request: Request[T]) -> T:
        began = endpoint.asked_at = self.reactor.seconds()
        if (hold := endpoint.holds.get(request.route)) and began < hold.until:
            raise hold.refusal.with_traceback(None)
        try:
            seconds = self.timeout + request.parked_seconds
            headers = self._headers(endpoint, request)
            answer = await endpoint.channel.exchange(
                request.path, headers, request.body, request.limit, seconds, request.method
            )
            result = self._interpret(endpoint, request, answer)
        except Unanswered as failure:
            if not request.parked_seconds:
                endpoint.healthy, endpoint.error = False, str(failure)
            raise
        if not request.parked_seconds:
            endpoint.healthy, endpoint.error, endpoint.latency = True, None, self.reactor.seconds() - began
        return result

    def _recheck(self, request: Request[T]) -> None:
        for endpoint in self.endpoints:
            if endpoint.healthy is False and self.reactor.seconds() - endpoint.asked_at >= RECHECK_SECONDS:
                answer = Deferred.fromCoroutine(self._attempt(endpoint, request))
                answer.addErrback(lambda failure: failure.trap(Unanswered))

    def _interpret(self, endpoint: Endpoint, request: Request[T], answer: Answer) -> T:
        before = endpoint.holds.pop(request.route, None)
        if answer.status < 400:
            return request.parse(answer)
        refusal, strain_wait = Rejected(answer.status, self._code_of(answer)), 0.0
        if refusal.code in STRAINS:
            strain_wait = min(max(1, 2 * before.strain_wait if before else 0), LONGEST_STRAIN_WAIT)
        if wait := min((answer.retry_after or 0) + strain_wait, LONGEST_RETRY_AFTER):
            endpoint.holds[request.route] = Hold(refusal, self.reactor.seconds() + wait, strain_wait)
        if answer.status in UNAUTHORISED and self.connection.bearer_token_file:
            with suppress(ConfigError):
                self._token = read_token(self.connection.bearer_token_file)
        try:
            return request.parse(answer)
        except Rejected:
            raise refusal from None

    def _code_of(self, answer: Answer) -> str:
        """Only a short plain word is shown, and none that echoes a credential."""
        try:
            code = msgspec.json.decode(answer.body, type=_Refusal).code
        except (ValueError, RecursionError):
            return ""
        secrets = filter(None, (self._token, *self.connection.headers.values()))
        echoed = code not in STRAINS and any(secret in code for secret in secrets)
        return code if CODE.fullmatch(code) and not echoed else ""

    def _headers(self, endpoint: Endpoint, request: Request[T]) -> dict[bytes, bytes]:
        headers = {b"user-agent": f"queen-supervisor/{__version__}".encode()}
        headers |= request_headers(endpoint.url, self._token, self.connection.headers)
        return headers if request.body is None else headers | {b"content-type": b"application/json"}


def _cause(failure: Failure) -> Unanswered:
    if isinstance(failure.value, Unanswered):
        return failure.value
    log.failure("while asking the broker", failure)
    return Unanswered(f"internal error ({type(failure.value).__name__})")
