"""The files that a worker shares with the master and its readers. Trouble with one is never an error."""

import fcntl
import json
import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass

from queen.supervisor.worker.settings import Settings

POP_FAILURES_REFRESH = 5.0
LONGEST_POP_ERROR = 500
TELEMETRY_REFRESH = 1.0
# Samples that are written at once. Readers give no more weight past 100, so quick jobs are then left alone.
TELEMETRY_MILESTONES = frozenset({1, *range(10, 101, 10)})
MOST_TELEMETRY_QUEUES = 256
NEWEST_RUNTIME_WEIGHT = 0.2
MASTER_CHECK_SECONDS = 1.0


def leave_exit_marker(settings: Settings, reason: str) -> None:
    if settings.exits_dir:
        path = os.path.join(settings.exits_dir, str(os.getpid()))
        _replace(path, f"{path}.tmp", reason)


class MasterLife:
    """The master holds a lock on a file for as long as it lives."""

    def __init__(self, path: str | None) -> None:
        self.has_ended = False
        self._check_at = math.inf
        if path:
            with suppress(OSError):
                self._descriptor, self._check_at = os.open(path, os.O_RDONLY), 0

    def check(self) -> bool:
        if (now := time.monotonic()) >= self._check_at:
            self._check_at = now + MASTER_CHECK_SECONDS
            with suppress(OSError):
                fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                self.has_ended = True
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # The next master may want it.
        return self.has_ended


class PopFailures:
    """Says, for as long as it lasts, that this worker is alive and cannot consume."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.exits_dir and os.path.join(settings.exits_dir, f"{os.getpid()}.pop-failures")
        self.count = 0
        self._error = ""
        self._since = 0
        self._refresh_at = 0.0

    def record(self, error: str, now: float) -> None:
        self.count += 1
        # JSON's escapes could otherwise take the file past the size that readers accept.
        self._error = "".join(c if " " <= c <= "~" else "?" for c in error[:LONGEST_POP_ERROR])
        if self.count == 1:
            self._since, self._refresh_at = int(time.time()), now
        self.refresh(now)

    def refresh(self, now: float) -> None:
        if self._path and now >= self._refresh_at:
            self._refresh_at = now + POP_FAILURES_REFRESH
            document = {
                "pid": os.getpid(),
                "supervisor": self._settings.pool,
                "connection": self._settings.connection,
                "failing_since": self._since,
                "failures": self.count,
                "updated_at": int(time.time()),
                "error": self._error,
            }
            _replace(self._path, f"{self._path}.tmp", json.dumps(document))

    def clear(self) -> None:
        self.count = 0
        if self._path:
            with suppress(OSError):
                os.unlink(self._path)


@dataclass
class _Runtimes:
    runtime_ewma_seconds: float
    samples: int = 0
    failures: int = 0


class Telemetry:
    """Each queue's smoothed runtime, from which the master sizes the pool."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._queues: dict[str, _Runtimes] = {}
        self._written_at = 0.0
        self._unwritten = False

    def record(self, queue: str, runtime: float, failed: bool, now: float) -> None:
        if queue not in self._queues and len(self._queues) >= MOST_TELEMETRY_QUEUES:
            return
        entry = self._queues.get(queue) or self._queues.setdefault(queue, _Runtimes(runtime))
        entry.runtime_ewma_seconds += NEWEST_RUNTIME_WEIGHT * (runtime - entry.runtime_ewma_seconds)
        entry.samples += 1
        entry.failures += failed
        self._unwritten = True
        if entry.samples in TELEMETRY_MILESTONES or now - self._written_at >= TELEMETRY_REFRESH:
            self._written_at = now
            self.flush()

    def flush(self) -> None:
        directory = self._settings.telemetry_dir
        if not (directory and self._unwritten):
            return
        self._unwritten = False
        with suppress(OSError):
            os.mkdir(directory, 0o700)
            os.chmod(directory, 0o700)
        document = {
            "pid": os.getpid(),
            "updated_at_epoch": int(time.time()),
            "supervisor": self._settings.pool,
            "connection": self._settings.connection,
            "consumer_group": self._settings.consumer_group,
            "queues": {queue: vars(entry) for queue, entry in self._queues.items()},
        }
        path = os.path.join(directory, f"{os.getpid()}.json")
        _replace(path, f"{path}.{os.urandom(8).hex()}.tmp", json.dumps(document))


def open_private(path: str) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
    with suppress(OSError):
        os.fchmod(descriptor, 0o600)  # Readers want this exact mode, whatever the umask.
    return descriptor


def _replace(path: str, temporary: str, text: str) -> None:
    try:
        with open(open_private(temporary), "wb") as file:
            file.write(text.encode())
        os.replace(temporary, path)
    except OSError:
        with suppress(OSError):
            os.unlink(temporary)
