"""Calls to the broker, on whichever endpoint answers. Any thread may make them."""

import json
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

import msgspec

from queen.supervisor import __version__, access
from queen.supervisor.worker import rules
from queen.supervisor.worker.broker import wire
from queen.supervisor.worker.broker.http import Connection, Silence
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.rules import ANSWER_SECONDS, LONGEST_ANSWER_SECONDS, Verdict
from queen.supervisor.worker.settings import Settings

# How long after sending a pop a worker that is leaving still listens for its answer.
LAST_CALL_SECONDS = 10
_MALFORMED = (400, 413)
_PASSING = (408, 429, 500, 502, 503, 504)

T = TypeVar("T")
_Reader = Callable[[bytes], T]
_encode = msgspec.json.Encoder().encode


@dataclass(eq=False)
class BrokerError(Exception):
    """A call failed. Once it leaves `Broker`, its words hold no secret."""

    words: str
    code: object = None
    # None if there was no answer.
    status: int | None = None
    retry_after: float = 0
    # Asking again cannot help.
    permanent: bool = False

    def __str__(self) -> str:
        return self.words

    @property
    def is_passing(self) -> bool:
        return self.status is None or self.status in _PASSING


def persist(call: Callable[[int], T], until: float, warn: Callable[[BrokerError], object] = bool) -> T:
    """Repeat a call, which is told how often it has failed. `warn` gets its first failure."""
    failures = 0
    while True:
        try:
            return call(failures)
        except BrokerError as error:
            if error.permanent or (remaining := until - time.monotonic()) <= 0:
                raise
            if (failures := failures + 1) == 1:
                warn(error)
            pause = rules.retry_pause(failures, error.retry_after, rules.chance())
        # Closer together near the end, so that a broker back at the last moment is not missed.
        time.sleep(min(pause, max(remaining / 2, rules.FIRST_RETRY_PAUSE)))


class _OpenPop(NamedTuple):
    connection: Connection
    queue: str
    sent_at: float


class _Endpoint:
    def __init__(self, url: str) -> None:
        self.name = access.without_login(url)
        self._url, self._ascii = url, access.in_ascii(self.name)
        self._prefix = quote(urlsplit(self._ascii).path, safe="/%:@!$&'()*+,;=").encode()
        self._headers = b""
        self._idle: list[Connection] = []
        # To hang up on a pop could lose a lease that the broker is granting, and so delay its job.
        self.unanswered: deque[_OpenPop] = deque()

    def use(self, token: str | None, settings: Settings) -> None:
        headers = {
            b"host": urlsplit(self._ascii).netloc.encode(),
            b"user-agent": f"queen-worker/{__version__}".encode(),
            **access.request_headers(self._url, token, settings.headers),
            b"content-type": b"application/json",
        }
        for name in (b"content-length", b"transfer-encoding", b"accept-encoding"):
            headers.pop(name, None)
        self._headers = b"".join(b"%b: %b\r\n" % header for header in headers.items())

    def send(self, path: bytes, body: bytes, seconds: float) -> Connection:
        if not body:
            request = b"GET %b%b HTTP/1.1\r\n%b\r\n" % (self._prefix, path, self._headers)
        else:
            parts = self._prefix, path, self._headers, len(body), body
            request = b"POST %b%b HTTP/1.1\r\n%bcontent-length: %d\r\n\r\n%b" % parts
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self._ascii)
        try:
            connection.send(request, seconds)
        except OSError:
            connection.close()
            raise
        return connection

    def receive(self, connection: Connection, seconds: float, keep_listening: bool = False) -> bytes:
        try:
            body = connection.receive(seconds)
        except OSError as error:
            if not (keep_listening and isinstance(error, Silence)):
                connection.close()
            self.close()  # The idle connections lead to the same place.
            raise
        status = connection.status
        delay = connection.header(b"retry-after") if status >= 300 else b""
        self._idle.append(connection)
        if status >= 300:
            raise BrokerError(*wire.error_in(body), status, float(delay) if delay.isdigit() else 0)
        return body

    def take_unanswered(self) -> _OpenPop | None:
        with suppress(IndexError):
            while time.monotonic() - (pop := self.unanswered.popleft()).sent_at > LONGEST_ANSWER_SECONDS:
                if pop.connection.has_news():
                    break
                pop.connection.close()
            return pop
        return None

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._endpoints = self._order = [_Endpoint(url) for url in settings.urls]
        self._token, self._token_problem = settings.bearer_token, ""
        self._read_token()

    def pop(self, queue: str, wait: float, stopping: Callable[[], bool]) -> Delivery | None:
        """An endpoint that has yet to answer an earlier pop is listened to, and not asked again."""
        for endpoint in self._endpoints:
            if endpoint.unanswered and (delivery := self.last_call(listen_for=0)):
                return delivery
        return self._call(self._pop, queue, wait, stopping=stopping)

    def last_call(self, listen_for: float = LAST_CALL_SECONDS) -> Delivery | None:
        """A job from a pop that was left open, each of which gets so many seconds from its start."""
        for endpoint in self._endpoints:
            for _ in range(len(endpoint.unanswered)):
                if pop := endpoint.take_unanswered():
                    seconds = max(0.001, pop.sent_at + listen_for - time.monotonic())
                    with suppress(Exception):  # Its failure has been reported already.
                        if delivery := self._hear(endpoint, pop, seconds):
                            return delivery
        return None

    def acknowledge(self, delivery: Delivery, verdict: Verdict, failures: int) -> str | None:
        """None if the broker took the verdict, else why not."""
        body = _ack(delivery, verdict.status)
        body["consumerGroup"], body["error"] = self._settings.consumer_group, verdict.error
        refusal = self._call(self._ask, b"/api/v1/ack", _encode(body), wire.refusal_in, failures)
        return refusal and self.without_secrets(refusal)

    def extend(self, delivery: Delivery, seconds: int, failures: int) -> bool:
        """False if the lease is gone."""
        path = f"/api/v1/lease/{quote(delivery.lease_id, safe='')}/extend".encode()
        return self._call(self._ask, path, b'{"seconds":%d}' % seconds, wire.refusal_in, failures) is None

    def give_back(self, deliveries: list[Delivery]) -> None:
        retries = [_ack(delivery, "retry") for delivery in deliveries]
        body = {"consumerGroup": self._settings.consumer_group, "acknowledgments": retries}
        self._call(self._ask, b"/api/v1/ack/batch", _encode(body), len)

    def key_value(self, operations: list[dict[str, Any]]) -> Any:
        body = json.dumps({"operations": operations}).encode()
        return self._call(self._ask, b"/api/v1/kv", body, lambda answer: json.loads(answer)["results"])

    def schedule(self, timer: bytes, until: float) -> None:
        """A timer replaces one with the same key, so this is safe to repeat."""
        body = b'{"operations":[%b]}' % timer
        persist(lambda _: self._call(self._ask, b"/api/v1/timers", body, wire.confirm), until)

    def push(self, item: bytes, until: float) -> None:
        """The broker drops a second item with the same id, unless it is buffering for its database.

        Queen 1.3.0 then keeps both, or drops the second along with all that it has buffered beside it. So a
        push that may have arrived is repeated only while nothing is buffered.
        """
        seconds, was_sent = rules.patience(self._settings.retry_after, 0), False

        def ask(endpoint: _Endpoint) -> None:
            nonlocal was_sent
            if was_sent:
                with suppress(BrokerError):  # It has no buffer to tell of.
                    self._ask(endpoint, b"/api/v1/status/buffers", b"", wire.confirm_unbuffered)
            connection = endpoint.send(b"/api/v1/push", b'{"items":[%b]}' % item, seconds)
            was_sent = True
            wire.confirm(endpoint.receive(connection, seconds))

        persist(lambda _: self._call(ask), until)

    def without_secrets(self, text: str) -> str:
        return access.without_secrets(text, self._token, self._settings.headers, self._settings.urls)

    def close(self) -> None:
        for endpoint in self._endpoints:
            endpoint.close()

    def _call(self, ask: Callable[..., T], *arguments: object, stopping: Callable[[], bool] = bool) -> T:
        """Try each endpoint once, starting with the one that answered last."""
        failures: list[BrokerError] = []
        for endpoint in self._order:
            token = self._token
            try:
                try:
                    result = ask(endpoint, *arguments)
                except BrokerError as rejected:
                    if rejected.status not in access.UNAUTHORISED or self._read_token() == token:
                        raise
                    result = ask(endpoint, *arguments)
            except Exception as error:  # An answer may have any shape.
                failures.append(self._describe(endpoint, error))
                if stopping():
                    break
            else:
                if failures:
                    self._order = access.failover_order(self._endpoints, endpoint)
                return result
        raise replace(
            failures[0],
            words="; ".join(map(str, failures)),
            permanent=all(failure.permanent for failure in failures),
            retry_after=max(failure.retry_after for failure in failures),
        )

    def _ask(self, endpoint: _Endpoint, path: bytes, body: bytes, read: _Reader[T], failures: int = 0) -> T:
        seconds = rules.patience(self._settings.retry_after, failures)
        return read(endpoint.receive(endpoint.send(path, body, seconds), seconds))

    def _pop(self, endpoint: _Endpoint, queue: str, wait: float) -> Delivery | None:
        seconds = wait + ANSWER_SECONDS
        if not (endpoint.unanswered and (pop := endpoint.take_unanswered())):
            path = wire.pop_path(queue, self._settings.consumer_group, self._settings.retry_after, wait)
            pop = _OpenPop(endpoint.send(path, b"", seconds), queue, time.monotonic())
        return self._hear(endpoint, pop, seconds)

    def _hear(self, endpoint: _Endpoint, pop: _OpenPop, seconds: float) -> Delivery | None:
        try:
            body = endpoint.receive(pop.connection, seconds, keep_listening=True)
        except Silence:
            endpoint.unanswered.append(pop)
            raise
        except BrokerError as rejected:
            if (rejected.status, rejected.words) == (404, "Queue not found"):
                return None
            raise
        ends_at = pop.sent_at + self._settings.retry_after
        return wire.delivery_in(body, pop.queue, self._settings.consumer_group, ends_at)

    def _read_token(self) -> str | None:
        if path := self._settings.bearer_token_file:
            try:
                with open(path, "rb") as file:
                    self._token, self._token_problem = access.token_in(file.read()), ""
            except (OSError, ValueError) as error:
                self._token_problem = f" (cannot read the token file {path}: {error})"
        for endpoint in self._endpoints:
            endpoint.use(self._token, self._settings)
        return self._token

    def _describe(self, endpoint: _Endpoint, error: Exception) -> BrokerError:
        words = self.without_secrets(str(error))[:200]
        if not isinstance(error, BrokerError):
            kind = "" if isinstance(error, Silence) else f"{type(error).__name__} "
            return BrokerError(f"{endpoint.name}: {kind}{words}".rstrip())
        refused = error.status in access.UNAUTHORISED
        return replace(
            error,
            words=f"{endpoint.name} answered {error.status}: {words}{self._token_problem if refused else ''}",
            permanent=error.status in _MALFORMED or (refused and not self._settings.bearer_token_file),
        )


def _ack(of: Delivery, status: str) -> dict[str, object]:
    return {
        "transactionId": of.job.id,
        "partitionId": of.partition_id,
        "leaseId": of.lease_id,
        "status": status,
    }
