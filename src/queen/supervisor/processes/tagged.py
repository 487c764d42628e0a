"""A child's output, gathered into lines for `output = "tagged"`."""

import os
from collections.abc import Callable
from typing import Any

from queen.supervisor.processes.pipes import PipeReader
from queen.supervisor.reactor import Reactor

# A longer line is passed on in pieces, so memory is bounded whatever is printed.
LINE_BYTES = 16384


class TaggedOutput:
    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        self._partial = b""
        self._reader: PipeReader | None = None

    @property
    def popen_options(self) -> dict[str, Any]:
        # The child holds the reading end as well. Otherwise the master's death would break the pipe, and the
        # first line printed would end the job in hand.
        return {"stdout": self._write, "stderr": self._write, "pass_fds": (self._read,)}

    def follow(self, reactor: Reactor, emit: Callable[[bytes], None]) -> None:
        """`emit` gets one or more whole lines, without the last newline."""
        self._emit = emit
        os.close(self._write)
        self._reader = PipeReader(reactor, self._read, self._received)

    def close(self) -> None:
        if self._reader:
            self._reader.finish()
        else:
            os.close(self._read)
            os.close(self._write)

    def _received(self, data: bytes) -> None:
        lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
        if newline:
            self._emit(lines)
        if self._partial and (not data or len(self._partial) >= LINE_BYTES):
            self._emit(self._partial)
            self._partial = b""
