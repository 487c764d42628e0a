"""A status document in the key/value store, in upstream's format: a head, and the JSON in chunks."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
from twisted.internet.task import deferLater

from queen.supervisor.broker import kv
from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.broker.client import Broker
from queen.supervisor.config.model import RemoteStatus
from queen.supervisor.state import documents
from queen.supervisor.state.documents import Document
from queen.supervisor.state.status import without_worker_details
from queen.supervisor.state.verdicts import SCHEMA

FORMAT = "queen.supervisor.remote-status/v1"
CHUNK_BYTES = 45_000
MOST_CHUNKS = 24
# A hundred full chunks stay well inside one answer.
PAGE = 100
MOST_ROWS = 5000
# A heartbeat further ahead of our clock than this would stay fresh long after its master had gone.
CLOCK_SKEW = 5
# Ours alone: a heartbeat that is older than this is not live, whatever `heartbeat_timeout` says.
LIFETIME = "live_for_seconds"
NOT_CONFIGURED = "masters list each other through remote_status, which this configuration does not set"


class _Head(msgspec.Struct):
    format: str
    write: str
    chunks: Annotated[int, msgspec.Meta(ge=1, le=MOST_CHUNKS)]
    bytes: Annotated[int, msgspec.Meta(le=MOST_CHUNKS * CHUNK_BYTES)]


class _Chunk(msgspec.Struct):
    write: str
    index: int
    # Base64 in the JSON.
    data: bytes


def operations_for(status: Document, settings: RemoteStatus) -> list[kv.Operation]:
    # Each master writes this every few seconds, so it leaves out what no reader elsewhere shows.
    shared = {key: value for key, value in without_worker_details(status).items() if key != "pools"}
    content, write = msgspec.json.encode(shared), os.urandom(16).hex()
    starts = range(0, len(content), CHUNK_BYTES)
    values: dict[str, object] = {"head": _Head(FORMAT, write, len(starts), len(content))}
    for index, start in enumerate(starts):
        values[f"chunk/{index:04}"] = _Chunk(write, index, content[start : start + CHUNK_BYTES])
    slot = f"{settings.key}/{status['instance_id']}"
    return [
        kv.put(settings.namespace, f"{slot}/{name}", msgspec.to_builtins(value), settings.ttl)
        for name, value in values.items()
    ]


def statuses_in(rows: Iterable[kv.Row], key: str) -> Iterator[Document]:
    """The masters' documents that are whole. The SDKs' consumers publish others in the same format."""
    slots: defaultdict[str, dict[str, msgspec.Raw]] = defaultdict(dict)
    for row in rows:
        instance, _, name = row.key.removeprefix(f"{key}/").partition("/")
        slots[instance][name] = row.value
    for instance, values in slots.items():
        status = _assembled(values)
        if status and (status.get("schema"), status.get("instance_id")) == (SCHEMA, instance):
            yield status


async def list_instances(broker: Broker, settings: RemoteStatus) -> list[Document]:
    """Live instances first."""
    listing = kv.get_prefix(settings.namespace, f"{settings.key}/", PAGE, keys_only=False)
    [first] = await kv.call(broker, [listing])
    rows = await kv.remaining_rows(broker, listing, first, PAGE, MOST_ROWS, _instance_of)
    summaries, now = [], time.time()
    for status in statuses_in(rows, settings.key):
        summaries.append(summary_of(status, now))
        # A large one takes milliseconds to parse, and there may be hundreds.
        await deferLater(broker.reactor, 0)
    return sorted(summaries, key=lambda each: (not each["live"], each["hostname"] or "", each["instance_id"]))


def summary_of(status: Document, now: float) -> Document:
    """One instance as a fleet listing shows it. The document is another program's, so nothing is assumed."""
    beat, lanes, settings = (status.get(key) for key in ("updated_at_epoch", "pool_status", "configuration"))
    timeout = settings.get("heartbeat_timeout") if isinstance(settings, dict) else None
    timeout = status.get(LIFETIME, timeout)
    age = int(now) - beat if documents.is_int(beat) else None
    fresh = age is not None and -CLOCK_SKEW <= age <= (timeout if documents.is_int(timeout) else 60)
    lanes = [lane for lane in lanes if isinstance(lane, dict)] if isinstance(lanes, list) else []
    names = ("instance_id", "hostname", "engine", "engine_version", "state")
    return {
        **{key: status[key][:128] if isinstance(status.get(key), str) else None for key in names},
        **{
            key: sum(lane[key] for lane in lanes if documents.is_int(lane.get(key)))
            for key in ("running", "desired", "draining")
        },
        "heartbeat_age_seconds": age and max(0, age),
        "live": fresh and status.get("state") in ("running", "paused"),
    }


def _instance_of(key: str) -> str:
    return key.partition("/")[2].partition("/")[0]


def _assembled(values: dict[str, msgspec.Raw]) -> Document | None:
    head = decode_or_none(values.get("head", b""), _Head)
    if head is None or head.format != FORMAT:
        return None
    chunks = [decode_or_none(values.get(f"chunk/{index:04}", b""), _Chunk) for index in range(head.chunks)]
    content = b"".join(chunk.data for chunk in chunks if chunk and chunk.write == head.write)
    return documents.parse(content) if len(content) == head.bytes else None
