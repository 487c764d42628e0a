"""The worker's output, and its jobs'. A log that is gone, full or not being read must never fail a job."""

import io
import os
import select
import stat
import sys
import traceback
from contextlib import suppress
from typing import Any

# How long a reader may take nothing before output is dropped.
READER_SECONDS = 1.0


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

    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self._descriptor = descriptor
        self._dropped = 0

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        whole = rest = bytes(data)
        try:
            while rest and select.select([], [self], [], 0 if self._dropped else READER_SECONDS)[1]:
                if self._dropped:
                    os.write(self._descriptor, _line(f"{self._dropped} bytes of output could not be written"))
                    self._dropped = 0
                else:
                    rest = rest[os.write(self._descriptor, self._portion(rest)) :]
        except OSError:
            discard_unread_output()
        self._dropped += len(rest)
        return len(whole)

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
