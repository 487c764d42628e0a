"""The two `flock` locks: one makes the master a singleton, the other guards `control.json`."""

import fcntl
import json
import os
import time

from queen.supervisor.state import documents
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document

OWNER_LOCK = "supervisor.lock"
CONTROL_LOCK = "control.lock"
OWNER_BYTES = 65536
CONTROL_WAIT_SECONDS = 5
# A reader tests the lock by taking it for an instant, so one refusal does not mean a second master.
OWNER_WAIT_SECONDS = 0.5


class ControlLock:
    """Entering says whether the lock was had within `seconds`."""

    def __init__(self, directory: StateDirectory, seconds: float) -> None:
        self._directory, self._seconds = directory, seconds

    def __enter__(self) -> bool:
        self._fd = self._directory.open(CONTROL_LOCK, os.O_RDWR | os.O_CREAT)
        return _take(self._fd, fcntl.LOCK_EX, self._seconds)

    def __exit__(self, *error: object) -> None:
        os.close(self._fd)


class Ownership:
    """Held from before the first worker starts until the last is reaped."""

    def __init__(
        self, directory: StateDirectory, now: float, held: tuple[int, str, int] | None = None
    ) -> None:
        """`held` is what this process had before it was upgraded, so there is no moment without the lock."""
        self.directory, self.pid = directory, os.getpid()
        if held:
            self.fd, self.instance_id, self.started_at = held
            return
        self.instance_id, self.started_at = os.urandom(16).hex(), int(now)
        record = {
            "pid": self.pid,
            "instance_id": self.instance_id,
            "started_at": documents.iso(now),
            "started_at_epoch": self.started_at,
        }
        try:
            # A reader that is stuck with the control lock must not keep the workers down.
            with ControlLock(directory, CONTROL_WAIT_SECONDS):
                self.fd = directory.open(OWNER_LOCK, os.O_RDWR | os.O_CREAT)
                if not _take(self.fd, fcntl.LOCK_EX, OWNER_WAIT_SECONDS):
                    os.close(self.fd)
                    pid = (current_owner(directory) or {}).get("pid", "unknown")
                    raise StateError(
                        f"another master (pid {pid!s:.20}) is already running in {directory.path}; "
                        "stop it with queen-ctl terminate --wait, or use another state_directory"
                    )
                # Overwriting needs no free block, so a master can restart on a full disk.
                os.ftruncate(self.fd, os.pwrite(self.fd, json.dumps(record).encode(), 0))
        except OSError as error:
            name = error.filename or OWNER_LOCK
            raise StateError(f"cannot lock {directory.path}: {name}: {error.strerror}") from None

    def verify(self) -> None:
        """Raise unless the directory is still trusted, and a second master would still meet our lock."""
        self.directory.verify()
        try:
            same = os.path.samestat(os.fstat(self.fd), os.lstat(OWNER_LOCK, dir_fd=self.directory.fd))
        except FileNotFoundError:
            same = False
        if not same:
            raise StateError(f"{self.directory.path}/{OWNER_LOCK} has been removed or replaced")


def current_owner(directory: StateDirectory) -> Document | None:
    """The record of the master that holds the lock; None if none does."""
    try:
        fd = directory.open(OWNER_LOCK, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        # Shared, so that two readers do not take each other for a master.
        if _take(fd, fcntl.LOCK_SH, 0):
            return None
        return documents.parse(os.read(fd, OWNER_BYTES)) or {}
    finally:
        os.close(fd)


def _take(fd: int, kind: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(fd, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        else:
            return True
