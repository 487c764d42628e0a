"""Gives jobs to the broker, from any thread, as the backend's OPTIONS say."""

import itertools
import json
import os
import random
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from queen.supervisor.worker import settings
from queen.supervisor.worker.broker.client import Broker, BrokerError

# These fall back on the variables that a worker has.
CONNECTION = ("URLS", "HEADERS", "BEARER_TOKEN", "BEARER_TOKEN_FILE")
DEFAULTS = {"PARTITIONS": 64, "TIMEOUT": 10, "IMPORTS": ()}
_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class EnqueueError(Exception):
    """The broker did not confirm a task. If only its answer was lost, the task still runs."""


class Producer:
    def __init__(self, options: Mapping[str, Any]) -> None:
        """Raises ValueError with what to mend. It repeats no value, which could be a secret."""
        if unknown := options.keys() - {*CONNECTION, *DEFAULTS}:
            raise ValueError(f"{min(unknown)} is not one of {', '.join([*CONNECTION, *DEFAULTS])}")
        partitions, timeout, imports = (options.get(name, default) for name, default in DEFAULTS.items())
        if type(partitions) is not int or partitions < 1:
            raise ValueError("PARTITIONS must be a whole number, 1 or more")
        if type(timeout) not in (int, float) or not timeout >= 0:
            raise ValueError("TIMEOUT must be a number of seconds, 0 or more")
        if not isinstance(imports, list | tuple):
            raise ValueError("IMPORTS must be a list of modules' names")
        given = {name.lower(): _as_text(options[name]) for name in CONNECTION if options.get(name)}
        self._broker = Broker(settings.for_producer(given, os.environ))
        self._partitions, self._timeout = partitions, timeout
        self._turns = defaultdict[str, "itertools.count[int]"](
            lambda: itertools.count(random.SystemRandom().randrange(partitions))
        )

    def next_partition(self, name: str) -> str:
        """In turn, so that a burst is spread evenly, and from a start that other processes do not share."""
        return f"{name}:{next(self._turns[name]) % self._partitions}"

    def push(self, job_id: str, queue: str, partition: str, payload: object, delay: float) -> None:
        place, until = {"queue": queue, "partition": partition}, time.monotonic() + self._timeout
        try:
            if delay > 0:
                timer = {"op": "schedule", "timerKey": job_id, "txn": job_id}
                when = {"delayMs": int(delay * 1000) + 1, "payload": b64encode(_encode(payload)).decode()}
                self._broker.schedule(_encode({**place, **timer, **when}), until)
            else:
                self._broker.push(_encode({**place, "transactionId": job_id, "payload": payload}), until)
        except BrokerError as error:
            raise EnqueueError(f"the broker did not take the task: {error}") from None


def _encode(value: object) -> bytes:
    return _json(value).encode()


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)
