"""Keeps a job's record on this host too, since no note can be written during an outage.

A broker that counts no deliveries does not show that a note is missing. There, each job in hand has a file,
with its record as it is and as it will be if this worker dies. A stall is no death.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.settling.leases_file import temporary_folder
from queen.supervisor.worker.settling.notes import KEEP_SECONDS
from queen.supervisor.worker.settling.record import BLANK, Record

RECORD_BYTES = 256
SUFFIX = ".tries"
_decode = msgspec.json.Decoder(tuple[Record, int, Record | None]).decode


class HostRecords:
    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain, self._folder = complain, ""

    def read(self, delivery: Delivery) -> Record:
        if delivery.number != 1:
            with suppress(OSError, ValueError), open(self._path(delivery), "rb", 0) as file:
                record, pid, if_dead = _decode(file.read(RECORD_BYTES))
                return if_dead if if_dead and _has_ended(pid) else record
        return BLANK

    def write(self, delivery: Delivery, record: Record, if_dead: Record | None = None) -> None:
        if delivery.number and (if_dead or record == BLANK):
            return
        if record == BLANK and not if_dead:
            self.forget(delivery)
            return
        try:
            # Never truncated, so a kill leaves the old record or the new one.
            with open(os.open(self._path(delivery), os.O_WRONLY | os.O_CREAT, 0o600), "wb", 0) as file:
                file.write(msgspec.json.encode((record, os.getpid(), if_dead)).ljust(RECORD_BYTES))
        except OSError:
            self._folder = ""  # A cleaner may have removed it.
            self._complain("the temporary directory cannot be written, so an outage may add to a job's tries")

    def forget(self, delivery: Delivery) -> None:
        with suppress(OSError):
            os.unlink(self._path(delivery))

    def _path(self, delivery: Delivery) -> str:
        if not (folder := self._folder):
            folder = self._folder = temporary_folder()
            _prune(folder)
        return os.path.join(folder, delivery.key.replace("/", "-") + SUFFIX)


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:  # If it is not ours to signal, the pid has passed to another user.
        return True
    return False


def _prune(folder: str) -> None:
    """A job that ends on another host leaves its file here."""
    for name in os.listdir(folder):
        with suppress(OSError):
            path = os.path.join(folder, name)
            if name.endswith(SUFFIX) and os.stat(path).st_mtime < time.time() - KEEP_SECONDS:
                os.unlink(path)
