"""Lists the leases in hand, each with the note that its job is to get if the worker is killed.

The master reads it after a death. A worker without a master leaves it for the next one on its host.
"""

import fcntl
import hashlib
import itertools
import os
import stat
import tempfile
from contextlib import suppress

import msgspec

from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.notes import LIST_SECONDS, Note

LINE_BYTES = 1024
MOST_LINES = 4096
_BLANK_LINE = b"\n".rjust(LINE_BYTES)
_encode = msgspec.json.Encoder().encode


class _Line(msgspec.Struct, rename="camel", gc=False):
    transaction_id: str
    partition_id: str
    lease_id: str
    note: Note
    # How long the note must have stood before the job is handed back.
    after: float


class LeasesFile:
    """One thread at a time may call it."""

    def __init__(self, settings: Settings) -> None:
        self.path: str | None = None
        # From the worker that had the file before, and was killed.
        self.inherited: list[Note] = []
        self._is_for_master = bool(settings.report_file)
        self._most_waiting = MOST_LINES - settings.concurrency
        self._line_of: dict[Lease, int] = {}
        self._free: list[int] = []
        self._unerased: set[int] = set()
        with suppress(OSError):
            self._open(settings)

    def put(self, lease: Lease, note: Note, is_running: bool) -> None:
        """There is always a line for a running job."""
        if not is_running and len(self._line_of) > self._most_waiting:
            return self.remove(lease, at_once=True)
        if (line := self._line_of.get(lease)) is None:
            line = self._line_of[lease] = self._free.pop() if self._free else len(self._line_of)
            self._unerased.discard(line)
        delivery = lease.delivery
        after = 0 if delivery.number else LIST_SECONDS
        text = _encode(_Line(delivery.job.id, delivery.partition_id, delivery.lease_id, note, after))
        return self._write(
            line, text.ljust(LINE_BYTES - 1) + b"\n" if len(text) < LINE_BYTES else _BLANK_LINE
        )

    def remove(self, lease: Lease, at_once: bool) -> None:
        """The line of a job that has ended does no harm, and the next job will most often take it."""
        if (line := self._line_of.pop(lease, None)) is not None:
            self._free.append(line)
            self._unerased.add(line)
            if at_once:
                self._erase()

    def tidy(self) -> None:
        """Blank the lines of all leases that have ended."""
        for lease in [lease for lease in self._line_of if lease.state == "gone"]:
            self.remove(lease, at_once=False)
        self._erase()

    def _erase(self) -> None:
        while self._unerased:
            self._write(self._unerased.pop(), _BLANK_LINE)

    def close(self) -> None:
        self.tidy()
        if self.path and not (self._line_of or self._is_for_master):
            with suppress(OSError):
                os.unlink(self.path)

    def _open(self, settings: Settings) -> None:
        stem = f"{settings.report_file}.leases" if self._is_for_master else _temporary_stem(settings)
        for path in [stem] if self._is_for_master else (f"{stem}.{n}" for n in itertools.count()):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike flock, no child inherits it.
            except (BlockingIOError, PermissionError):
                os.close(descriptor)
                continue
            self.path, self._descriptor = path, descriptor
            os.fchmod(descriptor, 0o600)
            for line in os.read(descriptor, LINE_BYTES * MOST_LINES).splitlines():
                with suppress(ValueError):
                    self.inherited.append(msgspec.json.decode(line, type=_Line).note)
            os.ftruncate(descriptor, 0)
            # Now, in case the disk is full later.
            os.pwrite(descriptor, _BLANK_LINE * min(settings.concurrency, MOST_LINES), 0)
            return

    def _write(self, line: int, text: bytes) -> None:
        try:
            if self.path:
                os.pwrite(self._descriptor, text, line * LINE_BYTES)
        except OSError:
            pass


def temporary_folder() -> str:
    folder = os.path.join(tempfile.gettempdir(), f"queen-worker-{os.geteuid()}")
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(folder)
    return folder


def _temporary_stem(settings: Settings) -> str:
    work = repr((settings.urls, settings.consumer_group, settings.queues)).encode()
    return os.path.join(temporary_folder(), hashlib.sha256(work).hexdigest()[:16])
