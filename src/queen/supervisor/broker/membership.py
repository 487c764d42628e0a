"""Masters that serve the same pool list one another in the key/value store, in upstream's format."""

import re
from collections.abc import Iterable, Sequence

from queen.supervisor.broker import kv
from queen.supervisor.broker.client import Broker
from queen.supervisor.config.model import Connection, Coordination, Pool
from queen.supervisor.policy.observations import Share

SCOPES_PER_CALL = 4
FIRST_PAGE = 100
LATER_PAGES = 1000
MOST_MEMBERS = 10_000
INSTANCE_ID = re.compile(r"[0-9a-f]{16,128}")


def scope_of(connection: Connection, pool: Pool) -> str:
    """FNV-1a, 64 bits, of what makes two masters' pools the same pool."""
    lines = [" ".join(sorted(connection.urls)), pool.consumer_group, *sorted(pool.queues)]
    digest = 0xCBF29CE484222325
    for byte in "\n".join(lines).encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"{digest:016x}"


def share_among(keys: Iterable[str], scope: str, instance_id: str) -> Share:
    """A listing may miss the write of its own call, so we count ourselves in."""
    prefix = _prefix(scope)
    listed = {key[len(prefix) :] for key in keys if key.startswith(prefix)}
    members = sorted({instance_id, *filter(INSTANCE_ID.fullmatch, listed)})
    return Share(members.index(instance_id), len(members))


async def announce(
    broker: Broker, settings: Coordination, scopes: Sequence[str], instance_id: str, hostname: str
) -> dict[str, Share]:
    namespace, shares = settings.namespace, {}
    value = {"instance_id": instance_id, "hostname": hostname}
    for start in range(0, len(scopes), SCOPES_PER_CALL):
        batch, operations = scopes[start : start + SCOPES_PER_CALL], []
        for scope in batch:
            operations.append(kv.put(namespace, _prefix(scope) + instance_id, value, settings.ttl))
            operations.append(kv.get_prefix(namespace, _prefix(scope), FIRST_PAGE, keys_only=True))
        results = await kv.call(broker, operations)
        for scope, listing, first in zip(batch, operations[1::2], results[1::2], strict=True):
            rows = await kv.remaining_rows(broker, listing, first, LATER_PAGES, MOST_MEMBERS)
            shares[scope] = share_among((row.key for row in rows), scope, instance_id)
    return shares


async def leave(broker: Broker, settings: Coordination, scopes: Iterable[str], instance_id: str) -> None:
    await kv.call(broker, [kv.delete(settings.namespace, _prefix(scope) + instance_id) for scope in scopes])


def _prefix(scope: str) -> str:
    return f"coordination/v1/{scope}/"
