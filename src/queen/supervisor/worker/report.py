"""Writes the one-line report of docs/reports.md."""

import os
import time
from contextlib import suppress


class Report:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._descriptor: int | None = None
        self.jobs = 0
        self._worked = 0.0

    def starting(self) -> None:
        self._write("starting")

    def idle(self) -> None:
        self._write("idle")

    def busy(self, timeout: float) -> None:
        self._write("busy", f" {timeout:.10g}")

    def stopping(self) -> None:
        self._write("stopping")

    def count_job(self, runtime: float) -> None:
        """Add a finished job to the totals, which go out with the next state."""
        self.jobs += 1
        self._worked += runtime

    def _write(self, state: str, suffix: str = "") -> None:
        if not self._path:
            return
        line = f"{state} {time.monotonic():.3f} {self.jobs} {self._worked:.6f}{suffix}\n"
        with suppress(OSError):
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                os.fchmod(self._descriptor, 0o600)
            os.pwrite(self._descriptor, line.encode(), 0)
