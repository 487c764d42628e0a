"""Tells systemd, under `Type=notify`, that the master is ready, reloading, alive or stopping."""

import socket
import time
from collections.abc import MutableMapping

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.loops import Loop, Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.words import count
from queen.supervisor.state.documents import Document

PINGS_PER_WATCHDOG = 3


class Systemd(Part):
    def __init__(
        self, clock: IReactorTime, policy: IView, environ: MutableMapping[str, str], pid: int
    ) -> None:
        """Takes systemd's variables out of `environ`: they are not for the workers."""
        address = environ.pop("NOTIFY_SOCKET", "")
        microseconds, watched = environ.pop("WATCHDOG_USEC", ""), environ.pop("WATCHDOG_PID", str(pid))
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog = int(microseconds) / 1e6 if microseconds.isdecimal() and watched == str(pid) else 0
        self._loop = Loop(clock, self._ping)
        self._trouble = Trouble("systemd", "systemd is being notified again")
        self._policy, self._summary, self._stopping = policy, "", False
        # A change of phase that systemd has yet to take. Were READY lost, it would kill a sound master.
        self._unsent = ""
        if address:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._socket.setblocking(False)

    def startService(self) -> None:
        self._enter("READY=1")
        if self._address and self._watchdog:
            self._loop.start(self._watchdog / PINGS_PER_WATCHDOG)

    def on_deploy(self, under_way: bool) -> None:
        self._enter(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}" if under_way else "READY=1")

    def on_status(self, status: Document) -> None:
        self._enter("STOPPING=1" if status["stopping"] else self._unsent)
        self._stopping = self._stopping or status["stopping"]
        workers = count(status["process_budget"]["active_worker_processes"], "worker")
        summary = f"STATUS={status['state']}, {workers}, {status['draining']} draining"
        if summary != self._summary and self._send(summary):
            self._summary = summary

    def _ping(self) -> None:
        if self._policy.stalled_seconds < self._watchdog / PINGS_PER_WATCHDOG:
            self._send("WATCHDOG=1")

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
