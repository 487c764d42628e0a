"""Tells systemd, under `Type=notify`, that the master is ready, reloading, alive or stopping."""

import socket
import time
from collections.abc import MutableMapping

from queen.supervisor.master.loops import Loop, Trouble
from queen.supervisor.policy.explain import count
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.documents import Document

PINGS_PER_WATCHDOG = 3


class Systemd:
    def __init__(self, reactor: Reactor, environ: MutableMapping[str, str], pid: int) -> None:
        """Takes systemd's variables out of `environ`: they are not for the workers."""
        address = environ.pop("NOTIFY_SOCKET", "")
        microseconds, watched = environ.pop("WATCHDOG_USEC", ""), environ.pop("WATCHDOG_PID", str(pid))
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog = int(microseconds) / 1e6 if microseconds.isdecimal() and watched == str(pid) else 0
        self._loop = Loop(reactor, lambda: self._send("WATCHDOG=1"))
        self._trouble = Trouble("systemd", "systemd is being notified again")
        self._summary, self._stopping = "", False
        # A change of phase that systemd has yet to take. Were READY lost, it would kill a sound master.
        self._unsent = ""
        if address:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._socket.setblocking(False)

    def ready(self) -> None:
        self._enter("READY=1")
        if self._address and self._watchdog:
            self._loop.start(self._watchdog / PINGS_PER_WATCHDOG)

    def reloading(self) -> None:
        self._enter(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def published(self, status: Document) -> None:
        self._enter("STOPPING=1" if status["stopping"] else self._unsent)
        self._stopping = self._stopping or status["stopping"]
        workers = count(status["process_budget"]["active_worker_processes"], "worker")
        summary = f"STATUS={status['state']}, {workers}, {status['draining']} draining"
        if summary != self._summary and self._send(summary):
            self._summary = summary

    def _enter(self, phase: str) -> None:
        # A stop ends any reload, and the end of that reload does not make the master ready again.
        if not self._stopping:
            self._unsent = phase
        if self._unsent and self._send(self._unsent):
            self._unsent = ""

    def _send(self, message: str) -> bool:
        if not self._address:
            return True
        try:
            self._socket.sendto(message.encode(), self._address)
        except OSError as error:
            self._trouble.report(f"cannot notify systemd through NOTIFY_SOCKET ({error.strerror or error})")
            return False
        self._trouble.clear()
        return True
