"""Pop, acknowledge and extend, on whichever endpoint answers."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import httpx

from queen.supervisor import access
from queen.supervisor.worker import sdk
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.settings import Settings

ANSWER_SECONDS = 5.0
SHORTEST_ANSWER_SECONDS = 1.0
_MALFORMED = (400, 413)

T = TypeVar("T")


class Job(NamedTuple):
    queue: str
    payload: object
    transaction_id: str
    partition_id: str
    lease_id: str
    attempt: int | None

    def __str__(self) -> str:
        return f"job {self.transaction_id} of {self.queue}"


class BrokerError(Exception):
    """A call failed. The message holds no secret; `permanent` means that asking again cannot help."""

    def __init__(self, message: str, permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after


class Broker:
    """Belongs to one event loop, and so to one thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token, self._token_problem = settings.bearer_token, ""
        self._read_token()
        self._answered_last = settings.urls[0]
        self._clients: dict[str, Any] = {}
        # A silent endpoint must leave time, within a short lease, to reach the next one.
        self._patience = min(ANSWER_SECONDS, max(SHORTEST_ANSWER_SECONDS, settings.retry_after / 4))

    async def pop(self, queue: str, wait: float, stopping: Callable[[], bool]) -> Job | None:
        path = _pop_path(queue, self._settings.consumer_group, self._settings.retry_after, wait)
        return await self._call(path, None, wait + ANSWER_SECONDS, lambda body: _job(queue, body), stopping)

    async def acknowledge(self, job: Job, verdict: Verdict) -> str | None:
        """None if the broker took the verdict, else why not."""
        body = {
            "transactionId": job.transaction_id,
            "partitionId": job.partition_id,
            "leaseId": job.lease_id,
            "consumerGroup": self._settings.consumer_group,
            "status": verdict.status,
            "error": verdict.error,
        }
        return await self._call("/api/v1/ack", body, self._patience, _refusal)

    async def extend(self, job: Job, seconds: int) -> bool:
        """False if the lease is gone."""
        path = f"/api/v1/lease/{quote(job.lease_id, safe='')}/extend"
        return await self._call(path, {"seconds": seconds}, self._patience, _refusal) is None

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _call(
        self,
        path: str,
        body: object,
        seconds: float,
        read: Callable[[Any], T],
        stopping: Callable[[], bool] = lambda: False,
    ) -> T:
        """Try each endpoint once, starting with the one that answered last."""
        failures = []
        for url in access.failover_order(self._settings.urls, self._answered_last):
            try:
                result, self._answered_last = read(await self._request(url, path, body, seconds)), url
                return result
            except Exception as error:  # The SDK passes on whatever its transport or the JSON parser raises.
                failures.append(self._describe(url, error))
            if stopping():
                break
        raise BrokerError(
            "; ".join(map(str, failures)),
            permanent=all(failure.permanent for failure in failures),
            retry_after=max(failure.retry_after or 0 for failure in failures),
        )

    async def _request(self, url: str, path: str, body: object, seconds: float) -> Any:
        try:
            return await self._send(url, path, body, seconds)
        except httpx.HTTPStatusError as error:
            if (error.response.status_code, str(error)) == (404, "Queue not found"):
                return None
            if error.response.status_code not in access.UNAUTHORISED or not self._read_token():
                raise
        await self.close()  # The clients hold the old token.
        return await self._send(url, path, body, seconds)

    async def _send(self, url: str, path: str, body: object, seconds: float) -> Any:
        if url not in self._clients:
            headers = access.request_headers(url, self._token, self._settings.headers)
            self._clients[url] = sdk.client(access.without_login(url), headers)
        client, milliseconds = self._clients[url], round(seconds * 1000)
        mark = sdk.in_own_request.set(True)
        try:
            return await (client.post(path, body, milliseconds) if body else client.get(path, milliseconds))
        finally:
            sdk.in_own_request.reset(mark)

    def _read_token(self) -> bool:
        """Whether there is a token file, and it holds a new token."""
        path, before = self._settings.bearer_token_file, self._token
        try:
            if path:
                self._token, self._token_problem = access.token_in(Path(path).read_bytes()), ""
        except (OSError, ValueError) as error:
            self._token_problem = f" (cannot read the token file {path}: {error})"
        return self._token != before

    def _describe(self, url: str, error: Exception) -> BrokerError:
        endpoint, settings = access.without_login(url), self._settings
        words = access.without_secrets(str(error), self._token, settings.headers, settings.urls)[:200]
        if not isinstance(error, httpx.HTTPStatusError):
            return BrokerError(f"{endpoint}: {type(error).__name__} {words}".rstrip())
        status, retry_after = error.response.status_code, error.response.headers.get("retry-after", "")
        refused = status in access.UNAUTHORISED
        return BrokerError(
            f"{endpoint} answered {status}: {words}{self._token_problem if refused else ''}",
            permanent=status in _MALFORMED or (refused and not settings.bearer_token_file),
            retry_after=float(retry_after) if retry_after.isdecimal() else None,
        )


@lru_cache
def _pop_path(queue: str, group: str, lease_seconds: int, wait: float) -> str:
    query = {
        "batch": 1,
        "partitions": 1,
        "wait": "true" if wait else "false",
        "timeout": round((wait or ANSWER_SECONDS) * 1000),
        "consumerGroup": group,
        "subscriptionMode": "all",  # The default skips what was pushed before the group's first pop.
        "leaseSeconds": lease_seconds,
    }
    return f"/api/v1/pop/queue/{quote(queue, safe='')}?{urlencode(query)}"


def _job(queue: str, answer: Any) -> Job | None:
    if answer and answer.get("success") is False:
        raise ValueError(answer.get("error"))
    if not answer or not answer.get("messages"):
        return None
    message = answer["messages"][0]
    attempt = message.get("deliveryAttempt")
    return Job(
        queue=queue,
        payload=message.get("data"),
        transaction_id=message["transactionId"],
        partition_id=message["partitionId"],
        lease_id=message.get("leaseId") or answer["leaseId"],
        attempt=attempt if isinstance(attempt, int) else None,
    )


def _refusal(answer: Any) -> str | None:
    result = answer[0] if isinstance(answer, list) and answer else answer
    if not isinstance(result, dict) or "success" not in result:
        raise ValueError("the answer is not a broker's")
    return None if result["success"] else str(result.get("error") or "refused")
