"""Starts every child of the master, and is the only one to reap.

Twisted's `spawnProcess` gives no process group, polls every child on each SIGCHLD and leaves orphans as
zombies under PID 1. So children are started with `Popen`, one `waitpid` loop reaps whatever has exited, and a
small transport drives an ordinary `ProcessProtocol`: `processExited` when the leader is gone, `processEnded`
when its whole group is.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from subprocess import DEVNULL, Popen
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.error import ProcessDone, ProcessTerminated
from twisted.internet.protocol import ProcessProtocol
from twisted.logger import Logger
from twisted.python.failure import Failure

from queen.supervisor.processes.descriptors import popen_with_limit, raise_limit
from queen.supervisor.reactor import SLICE_SECONDS, IReactor, Timer

# What is left of a group gets this long: Laravel's lease helper uses it to hand jobs back.
LEFTOVER_SECONDS = 10
LEFTOVER_POLL_SECONDS = 0.1
# A member that survives SIGKILL this long is a zombie of another parent, or stuck in the kernel.
UNKILLABLE_SECONDS = 5
PR_SET_CHILD_SUBREAPER = 36

log = Logger()


class Child:
    """A process that leads its own group."""

    def __init__(self, pid: int, protocol: ProcessProtocol, popen: Popen[bytes] | None) -> None:
        self.pid, self.protocol, self.popen = pid, protocol, popen
        self.exited_at: float | None = None
        # As `subprocess` gives it: negative for a signal.
        self.exit_code = 0
        # These fire when it is gone, and when its whole group is.
        self.exited: Deferred[None] = Deferred()
        self.ended: Deferred[None] = Deferred()

    def signalProcess(self, number: int) -> None:
        """Once it has been reaped its pid may be someone else's."""
        if self.exited_at is None:
            with suppress(OSError):
                os.kill(self.pid, number)

    def signal_group(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self.pid, number)
        # A forked worker may not have its own group yet.
        self.signalProcess(number)

    def kill(self) -> None:
        self.signal_group(signal.SIGKILL)

    def poll(self) -> int | None:
        """As `Popen.poll`, but it leaves the reaping to `Children`."""
        return None if self.exited_at is None else self.exit_code

    def group_is_empty(self) -> bool:
        try:
            os.killpg(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            # macOS says this of a group of zombies.
            return sys.platform == "darwin"
        return False


def is_zombie(pid: int) -> bool:
    # Imported here to keep it off the way to the first worker.
    import psutil

    with suppress(psutil.Error, OSError):
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    return False


class Children(Service):
    def __init__(self, reactor: IReactor) -> None:
        self._reactor = reactor
        self._alive: dict[int, Child] = {}
        self._leftovers: dict[Child, Failure] = {}
        self._reap_due, self._next_sweep = False, Timer(reactor, self._sweep)
        # The limit on open files that the master was started with, if it has raised its own.
        self.file_limit: int | None = None

    def startService(self) -> None:
        """Once the reactor runs, and before the first child."""
        self.file_limit = raise_limit() or self.file_limit
        if sys.platform == "linux":
            # Orphans come to us, so a dead worker's helpers are reaped even under an init that does not.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, self._on_sigchld)
        self._on_sigchld()

    def spawn(self, protocol: ProcessProtocol, argv: Sequence[str], **options: Any) -> Child:
        """Raises OSError at once for a missing program or directory. `options` go to `Popen`."""
        options.setdefault("stdin", DEVNULL)
        popen = popen_with_limit(self.file_limit, argv, start_new_session=True, **options)
        return self.adopt(protocol, popen.pid, popen)

    def adopt(self, protocol: ProcessProtocol, pid: int, popen: Popen[bytes] | None = None) -> Child:
        """Follow a process that another started, whose exit is then given to `exited`."""
        child = self._alive[pid] = Child(pid, protocol, popen)
        protocol.makeConnection(child)
        return child

    def exited(self, pid: int, status: int) -> None:
        """`status` is as `waitpid` gives it. An unknown pid is an orphan, and nobody's crash."""
        child = self._alive.pop(pid, None)
        if child is None:
            return
        child.exited_at = self._reactor.seconds()
        code = child.exit_code = os.waitstatus_to_exitcode(status)
        if child.popen:
            # Or Popen would try to reap the pid itself later, when it may belong to another child.
            child.popen.returncode = code
        ended = ProcessTerminated(None if code < 0 else code, -code if code < 0 else None, status)
        reason = Failure(ended if code else ProcessDone(status))
        with log.failuresHandled("while handling the exit of process {pid}", pid=pid):
            child.protocol.processExited(reason)
        child.exited.callback(None)
        if child.group_is_empty():
            self._end(child, reason)
        else:
            self._leftovers[child] = reason
            self._next_sweep.within(LEFTOVER_POLL_SECONDS)

    def _on_sigchld(self, *_: object) -> None:
        if not self._reap_due:
            self._reap_due = True
            self._reactor.callFromThread(self._reap)

    def _reap(self) -> None:
        self._reap_due = False
        until = self._reactor.seconds() + SLICE_SECONDS
        while self._reactor.seconds() < until:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            self.exited(pid, status)
        self._on_sigchld()

    def _sweep(self) -> None:
        now = self._reactor.seconds()
        for child in list(self._leftovers):
            age = now - (child.exited_at or now)
            if child.group_is_empty() or age > LEFTOVER_SECONDS + UNKILLABLE_SECONDS:
                self._end(child, self._leftovers.pop(child))
            elif age >= LEFTOVER_SECONDS:
                child.kill()
        if self._leftovers:
            self._next_sweep.within(LEFTOVER_POLL_SECONDS)

    def _end(self, child: Child, reason: Failure) -> None:
        with log.failuresHandled("while handling the end of process group {pid}", pid=child.pid):
            child.ended.callback(None)
            child.protocol.processEnded(reason)
