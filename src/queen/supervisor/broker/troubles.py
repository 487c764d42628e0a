"""The kinds of job that each master of a fleet has found in trouble, in a key for each pool and master."""

from collections.abc import Mapping, Sequence

import msgspec

from queen.supervisor.broker import kv
from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.broker.client import Broker
from queen.supervisor.config.model import Coordination
from queen.supervisor.policy.recollection import TroubleRecord

# Between them these keep within a call's 1,024 keys, and a value's 64 KiB.
SCOPES_PER_CALL = 16
MOST_MASTERS = 32
VALUE_BYTES = 60_000

Troubles = Sequence[TroubleRecord]


async def exchange(
    broker: Broker, settings: Coordination, scopes: Sequence[str], me: str, to_publish: Mapping[str, Troubles]
) -> dict[str, dict[str, Troubles]]:
    """Returns the other masters' troubles, by scope and master."""
    heard = {}
    for start in range(0, len(scopes), SCOPES_PER_CALL):
        batch = {scope: f"troubles/v1/{scope}/" for scope in scopes[start : start + SCOPES_PER_CALL]}
        reads = [
            kv.get_prefix(settings.namespace, each, MOST_MASTERS, keys_only=False) for each in batch.values()
        ]
        writes = [
            kv.put(settings.namespace, prefix + me, _fitting(to_publish[scope]), settings.ttl)
            if to_publish[scope]
            else kv.delete(settings.namespace, prefix + me)
            for scope, prefix in batch.items()
            if scope in to_publish
        ]
        for (scope, prefix), result in zip(
            batch.items(), await kv.call(broker, reads + writes), strict=False
        ):
            heard[scope] = {
                row.key.removeprefix(prefix): decode_or_none(row.value, list[TroubleRecord]) or ()
                for row in result.rows or ()
                if row.key != prefix + me
            }
    return heard


def _fitting(troubles: Troubles) -> Troubles:
    while len(msgspec.json.encode(troubles)) > VALUE_BYTES:
        troubles = troubles[: len(troubles) * 3 // 4]
    return troubles
