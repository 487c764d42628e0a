"""Gives jobs to the broker, from any thread."""

import itertools
import json
import random
import time
from base64 import b64encode
from collections import defaultdict

from queen.supervisor.worker.broker.client import Broker, BrokerError
from queen.supervisor.worker.settings import Settings

SHORTEST_PAUSE = 0.25
# `buffered` waits on the broker's disk for its database, and `duplicate` is our own earlier request.
_TAKEN = ("queued", "buffered", "duplicate")
_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class EnqueueError(Exception):
    """The broker did not confirm a task. If only its answer was lost, the task still runs."""


class Producer:
    def __init__(self, settings: Settings, partitions: int, timeout: float) -> None:
        self._broker, self._partitions, self._timeout = Broker(settings), partitions, timeout
        self._turns = defaultdict[str, "itertools.count[int]"](
            lambda: itertools.count(random.SystemRandom().randrange(partitions))
        )

    def next_partition(self, name: str) -> str:
        """In turn, so that a burst is spread evenly, and from a start that other processes do not share."""
        return f"{name}:{next(self._turns[name]) % self._partitions}"

    def push(self, job_id: str, queue: str, partition: str, payload: object, delay: float) -> None:
        """The broker drops a second job with the same id and partition, so a request is safe to repeat."""
        place = {"queue": queue, "partition": partition}
        if delay > 0:
            timer = {"op": "schedule", "timerKey": job_id, "txn": job_id, "delayMs": int(delay * 1000) + 1}
            timer["payload"] = b64encode(_encode(payload).encode()).decode()
            self._send(b"/api/v1/timers", {"operations": [place | timer]})
        else:
            self._send(b"/api/v1/push", {"items": [{**place, "transactionId": job_id, "payload": payload}]})

    def _send(self, path: bytes, request: object) -> None:
        body, deadline = _encode(request).encode(), time.monotonic() + self._timeout
        while True:
            try:
                return self._broker.post(path, body, _confirm)
            except BrokerError as error:
                # Timers share a small allowance, which fills again for others while we wait as told.
                pause = max(error.retry_after, SHORTEST_PAUSE)
                if error.permanent or time.monotonic() + pause > deadline:
                    raise EnqueueError(f"the broker did not take the task: {error}") from None
            time.sleep(pause)


def _confirm(body: bytes) -> None:
    answer = json.loads(body)
    [result] = answer["results"] if isinstance(answer, dict) else answer
    if not (result.get("ok") or result["status"] in _TAKEN):
        raise ValueError(result.get("error") or f"its status is {result['status']}")
