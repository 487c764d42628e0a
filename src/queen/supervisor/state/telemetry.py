"""Job runtimes and failures, from the telemetry files that workers write."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Telemetry
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.worker_files import TELEMETRY

FILE_BYTES = 65536
MOST_FILES = 4096
MOST_BYTES = 16 * 2**20
MOST_ENTRIES = 8192
MOST_SAMPLES = 100
MOST_NEW = 10**9


class QueueTelemetry(msgspec.Struct, gc=False):
    samples: Annotated[int, msgspec.Meta(ge=0)]
    runtime_ewma_seconds: float
    failures: Annotated[int, msgspec.Meta(ge=0)] = 0


class TelemetryFile(msgspec.Struct):
    supervisor: str
    connection: str
    consumer_group: str
    queues: Annotated[dict[str, QueueTelemetry], msgspec.Meta(max_length=256)]


_decoder = msgspec.json.Decoder(TelemetryFile)


def parse_telemetry(content: bytes) -> TelemetryFile | None:
    try:
        return _decoder.decode(content)
    except (ValueError, RecursionError):
        return None


def runtimes(files: Iterable[TelemetryFile], pool: Pool) -> dict[str, float]:
    """Per queue, the workers' averages weighted by samples, capped so that no veteran drowns the rest."""
    seconds: defaultdict[str, float] = defaultdict(float)
    weights: defaultdict[str, int] = defaultdict(int)
    ours = (pool.name, pool.connection, pool.consumer_group)
    for file in files:
        if (file.supervisor, file.connection, file.consumer_group) != ours:
            continue
        for queue, entry in file.queues.items():
            weight = min(entry.samples, MOST_SAMPLES)
            if 0 < weight * entry.runtime_ewma_seconds < math.inf:
                seconds[queue] += weight * entry.runtime_ewma_seconds
                weights[queue] += weight
    return {queue: seconds[queue] / weights[queue] for queue in weights if math.isfinite(seconds[queue])}


class TelemetryFiles:
    def __init__(self, directory: StateDirectory) -> None:
        self._directory = directory
        self._parsed: dict[str, tuple[tuple[int, int], TelemetryFile | None]] = {}
        self._departed: set[str] = set()
        # By file, its totals as last counted. They outlast the file, which an idle worker's age removes.
        self._counted: dict[str, TelemetryFile] | None = None
        # By pool and queue, then pid, the tries and the failed tries that the last scan found new.
        self._new: dict[tuple[str, str], dict[int, tuple[int, int]]] = {}

    @property
    def files(self) -> list[TelemetryFile]:
        """What the last scan found."""
        return [telemetry for _, telemetry in self._parsed.values() if telemetry]

    def readings(self, pool: Pool) -> dict[str, Telemetry]:
        seconds = runtimes(self.files, pool)
        return {
            queue: Telemetry(seconds.get(queue), self._new.get((pool.name, queue), {}))
            for queue in pool.queues
        }

    def worker_left(self, pid: int) -> None:
        """Its last word is still worth reading, so the file goes after the next scan."""
        self._departed.add(f"{pid}.json")

    def remove_departed(self) -> None:
        self._remove(self._departed)
        self._departed = set()

    def scan(self, ttl: int, now: float) -> Iterator[None]:
        """Prune and read the directory, yielding after each file so that the caller can share its time."""
        departed, self._departed = self._departed, set()
        found: list[tuple[int, int, int, str]] = []
        entries = 0
        if self._directory.make_private(TELEMETRY):
            with os.scandir(f"{self._directory.path}/{TELEMETRY}") as listing:
                for entry in itertools.islice(listing, MOST_ENTRIES + 1):
                    entries += 1
                    self._consider(entry, now - ttl, found)
                    yield
        found.sort(reverse=True)
        parsed, size = {}, 0
        for rank, (modified, inode, length, name) in enumerate(found):
            size += min(length, FILE_BYTES)
            if rank >= MOST_FILES or size > MOST_BYTES:
                self._remove([name])
            elif entries <= MOST_ENTRIES:
                known = self._parsed.get(name)
                parsed[name] = (
                    known
                    if known and known[0] == (modified, inode)
                    else ((modified, inode), self._read(name))
                )
            yield
        self._parsed = parsed
        self._count_new(departed)
        self._remove(departed)

    def _count_new(self, departed: set[str]) -> None:
        """What the first scan finds was done under an earlier master."""
        files = {name: file for name, (_, file) in self._parsed.items() if file}
        counted, self._new = files if self._counted is None else self._counted, {}
        for name, file in files.items():
            before = counted.get(name)
            pid = name.removesuffix(".json")
            for queue, now in file.queues.items() if file is not before and pid.isdecimal() else ():
                then = (before and before.queues.get(queue)) or QueueTelemetry(0, 0)
                if (more := min(now.samples - then.samples, MOST_NEW)) > 0:
                    failed = min(max(0, now.failures - then.failures), more)
                    self._new.setdefault((file.supervisor, queue), {})[int(pid)] = more, failed
        kept = [item for item in (counted | files).items() if item[0] not in departed]
        self._counted = dict(kept[-MOST_ENTRIES:])

    def _consider(
        self, entry: "os.DirEntry[str]", oldest: float, found: list[tuple[int, int, int, str]]
    ) -> None:
        if not entry.name.endswith((".json", ".tmp")):
            return
        try:
            stat = entry.stat(follow_symlinks=False)
        except OSError:
            return
        if stat.st_mtime < oldest:
            self._remove([entry.name])
        elif entry.name.endswith(".json"):
            found.append((stat.st_mtime_ns, stat.st_ino, stat.st_size, entry.name))

    def _read(self, name: str) -> TelemetryFile | None:
        try:
            return parse_telemetry(self._directory.read(f"{TELEMETRY}/{name}", FILE_BYTES))
        except (OSError, StateError):
            return None

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._directory.remove(f"{TELEMETRY}/{name}")
