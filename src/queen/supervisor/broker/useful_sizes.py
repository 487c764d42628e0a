"""The sizes past which a fleet's workers are of no use, which its first master publishes for the others."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from queen.supervisor.broker import kv
from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.broker.client import Broker
from queen.supervisor.config.model import Coordination

# By queue.
Sizes = dict[str, Annotated[int, msgspec.Meta(ge=1, le=2**31)]]


async def exchange(
    broker: Broker, settings: Coordination, to_publish: Mapping[str, Mapping[str, int]], to_read: list[str]
) -> list[dict[str, int]]:
    """Both are by scope. Returns what was read, in order."""
    reads = [kv.get_prefix(settings.namespace, _key(scope), 1, keys_only=False) for scope in to_read]
    writes = [
        kv.put(settings.namespace, _key(scope), sizes, settings.ttl) for scope, sizes in to_publish.items()
    ]
    results = (await kv.call(broker, reads + writes))[: len(reads)]
    return [(decode_or_none(each.rows[0].value, Sizes) if each.rows else None) or {} for each in results]


def _key(scope: str) -> str:
    return f"useful-size/v1/{scope}"
