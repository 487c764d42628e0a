"""Writes the log from a thread of its own, so that a reader who stalls cannot stall the master."""

import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable

# Workers' output may fill only half of it, which leaves room for the master's own lines.
QUEUE_BYTES = 2 * 2**20
# A write of this much is not interleaved with what workers write to the same pipe.
ATOMIC_BYTES = select.PIPE_BUF
# Waking for each line of a burst would take the interpreter from the reactor each time.
GATHER_SECONDS = 0.003


class LogWriter:
    def __init__(self, fd: int, describe_loss: Callable[[int], bytes]) -> None:
        self.dropped = 0
        self._fd, self._describe_loss = fd, describe_loss
        self._queue: deque[bytes] = deque()
        self._queued = self._admitted = 0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def has_room(self, *, from_worker: bool) -> bool:
        return self._queued < QUEUE_BYTES // (2 if from_worker else 1)

    def drop(self, lines: int) -> None:
        with self._changed:
            self.dropped += lines

    def write(self, lines: bytes) -> None:
        if not self.has_room(from_worker=False):
            self.drop(lines.count(b"\n"))
            return
        with self._changed:
            self._queue.append(lines)
            self._queued += len(lines)
            self._changed.notify_all()
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="log", daemon=True)
            self._thread.start()

    def flush(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._queued, seconds)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                batch = b"".join(self._queue)
                self._queue.clear()
            lost = self._send(batch)
            if not lost and self.dropped > self._admitted:
                unreported, self._admitted = self.dropped - self._admitted, self.dropped
                self._send(self._describe_loss(unreported))
            with self._changed:
                self.dropped += lost
                self._queued -= len(batch)
                self._changed.notify_all()
            time.sleep(GATHER_SECONDS)

    def _send(self, batch: bytes) -> int:
        """Returns the number of lines that could not be written."""
        start = 0
        while start < len(batch):
            end = batch.rfind(b"\n", start, start + ATOMIC_BYTES) + 1 or batch.index(b"\n", start) + 1
            try:
                start += os.write(self._fd, batch[start:end])
            except BlockingIOError:
                # A worker may have made the shared descriptor non-blocking.
                select.select([], [self._fd], [])
            except OSError:
                return batch.count(b"\n", start)
        return 0
