"""Tells systemd, under `Type=notify`, that the master is ready, reloading, alive or stopping."""

import socket
import time
from collections.abc import MutableMapping
from contextlib import suppress

from queen.supervisor.master.loops import Loop
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.documents import Document


class Systemd:
    def __init__(self, reactor: Reactor, environ: MutableMapping[str, str], pid: int) -> None:
        """Takes systemd's variables out of `environ`: they are not for the workers."""
        address = environ.pop("NOTIFY_SOCKET", "")
        microseconds, watched = environ.pop("WATCHDOG_USEC", ""), environ.pop("WATCHDOG_PID", str(pid))
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog = int(microseconds) / 1e6 if microseconds.isdigit() and watched == str(pid) else 0
        self._loop = Loop(reactor, lambda: self._send("WATCHDOG=1"))
        self._summary = ""
        if address:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._socket.setblocking(False)

    def ready(self) -> None:
        self._send("READY=1")
        if self._address and self._watchdog:
            self._loop.start(self._watchdog / 3)

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def published(self, status: Document) -> None:
        running = status["process_budget"]["active_worker_processes"]
        summary = f"STATUS={status['state']}, {running} workers, {status['draining']} draining"
        if summary != self._summary:
            self._summary = summary
            self._send(summary + ("\nSTOPPING=1" if status["stopping"] else ""))

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError):
                self._socket.sendto(message.encode(), self._address)
