"""Reads a child's pipe from the reactor, and gathers what it prints into lines."""

import os
from collections.abc import Callable

from twisted.internet.interfaces import IReadDescriptor
from twisted.python.failure import Failure
from zope.interface import implementer

from queen.supervisor.reactor import IReactor

# Small, so that a flood from one child is handled in short turns.
CHUNK_BYTES = 8192
# Enough reads to empty a full pipe.
LAST_READS = 128
# A longer line is passed on in pieces, so memory is bounded whatever is printed.
LINE_BYTES = 16384


@implementer(IReadDescriptor)
class PipeReader:
    """Gives `receive` what arrives, then b"" once. It owns the descriptor."""

    def __init__(self, reactor: IReactor, fd: int, receive: Callable[[bytes], None]) -> None:
        self._reactor, self._fd, self._receive = reactor, fd, receive
        os.set_blocking(fd, False)
        reactor.addReader(self)

    def fileno(self) -> int:
        return self._fd

    def logPrefix(self) -> str:
        return "pipe"

    def doRead(self) -> None:
        self._read()

    def connectionLost(self, reason: Failure) -> None:
        self.finish()

    def finish(self) -> None:
        """Take what is left, and close: a grandchild may hold the other end for ever."""
        self.catch_up()
        self._close()

    def catch_up(self) -> None:
        for _ in range(LAST_READS):
            if not self._read():
                break

    def _read(self) -> bool:
        if self._fd < 0:
            return False
        try:
            data = os.read(self._fd, CHUNK_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._receive(data)
        else:
            self._close()
        return bool(data)

    def _close(self) -> None:
        if self._fd >= 0:
            self._reactor.removeReader(self)
            os.close(self._fd)
            self._fd = -1
            self._receive(b"")


class Lines:
    """Gives `emit` one or more whole lines at a time, without the last newline."""

    def __init__(self, emit: Callable[[bytes], None], partial: bytes = b"") -> None:
        self._emit, self.partial = emit, partial

    def received(self, data: bytes) -> None:
        lines, newline, self.partial = (self.partial + data).rpartition(b"\n")
        if newline:
            self._emit(lines)
        if self.partial and (not data or len(self.partial) >= LINE_BYTES):
            self._emit(self.partial)
            self.partial = b""
