"""The backend's OPTIONS. Those of the connection fall back on the variables that a worker has."""

import json
import os
from collections.abc import Mapping
from typing import Any

from queen.supervisor.django.producer import Producer
from queen.supervisor.worker import settings

CONNECTION = ("URLS", "HEADERS", "BEARER_TOKEN", "BEARER_TOKEN_FILE")
DEFAULTS = {"PARTITIONS": 64, "TIMEOUT": 10, "IMPORTS": ()}


def producer_for(options: Mapping[str, Any]) -> Producer:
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
    return Producer(settings.for_producer(given, os.environ), partitions, timeout)


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)
