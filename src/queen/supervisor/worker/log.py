"""The worker's output, and its jobs'. A log that is gone, full or not being read must never fail a job."""

import io
import os
import select
import stat
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from typing import Any

# Output that its reader cannot take yet is kept up to this size, so that the job goes on.
BACKLOG_BYTES = 16 << 20
# How long a reader may take nothing before what does not fit is dropped, and before the worker ends.
READER_SECONDS = 5.0


class Fatal(Exception):
    """The worker can never consume: it logs the message and exits 1."""

    def __init__(self, words: str, error: BaseException | None = None) -> None:
        """The log gets the traceback of `error`, and the master the one line of `brief`."""
        whole = "".join(traceback.format_exception(error)).rstrip() if error else ""
        last = "".join(traceback.format_exception_only(error)) if error else ""
        super().__init__(f"{words}:\n{whole}" if error else words)
        self.brief = " ".join((f"{words}: {last}" if error else words).split())


class _Output(io.RawIOBase):
    mode = "wb"
    # The process in which a thread calls `tend_output`.
    patrolled = 0
    lost_lines: int
    _kept: int
    _told: int
    _moved_at: float

    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self._descriptor = descriptor
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        whole = bytes(data)
        if rest := whole if self._backlog else self._write_some(whole, 0):
            # A reader that is only slow sets the job's pace, since nothing is to be lost to it.
            while self._kept > BACKLOG_BYTES and self._is_read:
                self.drain(0.1)
            if self._kept > BACKLOG_BYTES:
                self.lost_lines += rest.count(b"\n")
            else:
                self._moved_at = self._moved_at if self._backlog else time.monotonic()
                self._kept += len(rest)
                self._backlog.append(rest)
            # A job's child has no patrol, and may end without a word.
            self.drain(0) if os.getpid() == _Output.patrolled else self.empty()
        return len(whole)

    def drain(self, seconds: float) -> bool:
        """Write what the reader takes without a pause of that length. True if some is left."""
        if self._backlog and self._draining.acquire(timeout=seconds):
            try:
                while self._backlog:
                    rest = self._write_some(first := self._backlog[0], seconds)
                    self._kept -= len(first) - len(rest)
                    if len(rest) < len(first):
                        self._moved_at = time.monotonic()
                    if rest:
                        self._backlog[0] = rest
                        break
                    self._backlog.popleft()
            finally:
                self._draining.release()
        if not self._backlog and (lost := self.lost_lines - self._told) > 0:
            self._told = self.lost_lines
            self._write_some(_line(f"{lost} lines of output could not be written"), 0)
        return bool(self._backlog)

    def empty(self) -> None:
        while self.drain(0.1) and self._is_read:
            pass

    @property
    def _is_read(self) -> bool:
        return time.monotonic() - self._moved_at < READER_SECONDS

    def _start_afresh(self) -> None:
        self._backlog, self._draining = deque[bytes](), threading.Lock()
        self._kept = self.lost_lines = self._told = 0
        self._moved_at = 0.0

    def _write_some(self, data: bytes, seconds: float) -> bytes:
        """Returns what is left."""
        try:
            while data and select.select([], [self], [], seconds)[1]:
                data = data[os.write(self._descriptor, self._portion(data)) :]
        except BlockingIOError:
            pass
        except OSError:
            discard_unread_output()
            self.lost_lines += data.count(b"\n")
            return b""
        return data

    def _portion(self, data: bytes) -> bytes:
        """A pipe with some room would block on more. A file takes it all, which keeps a long line whole."""
        if len(data) > select.PIPE_BUF and not stat.S_ISREG(os.fstat(self._descriptor).st_mode):
            return data[: select.PIPE_BUF]
        return data


_STDOUT, _STDERR = _Output(1, "<stdout>"), _Output(2, "<stderr>")


def log(message: str) -> None:
    # One write keeps the lines of several workers whole, and takes no lock that a stuck job could hold.
    _STDERR.write(_line(message))


def protect_output() -> None:
    """Call before the application is imported, and keeps the streams for its own handlers."""
    discard_unread_output()
    for name, output in (("stdout", _STDOUT), ("stderr", _STDERR)):
        if isinstance(old := getattr(sys, name), io.TextIOWrapper):
            old.flush()
            # By the line, since a timeout ends in SIGKILL, which would lose what the job had printed.
            new = io.TextIOWrapper(
                output if old.write_through else io.BufferedWriter(output),
                old.encoding,
                "backslashreplace",
                line_buffering=True,
                write_through=old.write_through,
            )
            vars(new)["mode"] = "w"
            vars(sys).update({name: new, f"__{name}__": new})


def tend_output() -> tuple[bool, bool]:
    """Whether output is waiting for its reader, and whether any has been lost."""
    _Output.patrolled = os.getpid()
    discard_unread_output()
    return any([_STDOUT.drain(0), _STDERR.drain(0)]), bool(_STDOUT.lost_lines or _STDERR.lost_lines)


def flush_output() -> None:
    """Before the process ends."""
    _Output.patrolled = 0
    for output in (_STDOUT, _STDERR):
        output.empty()


def discard_unread_output() -> None:
    """A program that a job starts would die of SIGPIPE on a pipe whose reader has gone."""
    poll = select.poll()
    for descriptor in (1, 2):
        poll.register(descriptor, select.POLLOUT)
    for descriptor, events in poll.poll(0):
        if events & (select.POLLERR | select.POLLHUP):
            with suppress(OSError), open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), descriptor)


def _line(message: str) -> bytes:
    return f"queen-worker[{os.getpid()}]: {message}\n".encode(errors="backslashreplace")
