"""Forks workers for the master: requests come on stdin, and answers and exits go to descriptor 3."""

import json
import os
import random
import select
import signal
import stat
import sys
import warnings
from contextlib import suppress

from queen.supervisor.worker.log import Fatal
from queen.supervisor.worker.prefork.fork_protocol import PROTOCOLS, ForkRequest, Refusal, RequestReader
from queen.supervisor.worker.stop import STOP_SIGNALS

REQUESTS = 0
ANSWERS = 3


class ForkServer:
    def __init__(self, protocol: str) -> None:
        """Make this before the application is imported, while descriptor 3 can only be the master's."""
        if protocol not in PROTOCOLS:
            raise Fatal(f"QUEEN_FORK_SERVER is {protocol!r}, and must be {' or '.join(PROTOCOLS)}")
        if not _is_channel(ANSWERS):
            raise Fatal("QUEEN_FORK_SERVER is set, but descriptor 3 is not a pipe to a master")
        os.set_inheritable(ANSWERS, False)
        self._protocol = protocol
        self._master = os.getppid()
        self._workers: set[int] = set()
        self._woken, self._wake = os.pipe()

    def serve(self) -> ForkRequest | None:
        """Returns in each child, with its request, and at the end in the server, with None."""
        self._listen_for_signals()
        self._send(ready=self._protocol, pid=os.getpid())
        reader = RequestReader()
        while True:
            readable, _, _ = select.select([REQUESTS, self._woken], [], [])
            if self._woken in readable:
                signals = os.read(self._woken, 4096)
                self._report_exits()
                # While the master lives, a SIGTERM was meant for the whole unit, and the master drains.
                if signal.SIGTERM in signals and os.getppid() != self._master:
                    break
            if REQUESTS in readable:
                if not (data := os.read(REQUESTS, 65536)):
                    break
                for request in reader.feed(data):
                    if isinstance(request, Refusal):
                        self._send(failed=request.id, error=request.error)
                    elif self._fork(request):
                        return request
        self._kill_workers()
        return None

    def _listen_for_signals(self) -> None:
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *STOP_SIGNALS):
            signal.signal(number, lambda number, frame: None)

    def _fork(self, request: ForkRequest) -> bool:
        """True in the child."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()  # Or every child would print it again.
        # The child unblocks them once it has its own handlers, so an early SIGTERM waits for those.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            # Any thread that is left is known to be safe.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
        except OSError as error:
            self._send(failed=request.id, error=f"cannot fork: {error.strerror}")
        else:
            if pid == 0:
                self._become_worker(request)
                return True
            self._workers.add(pid)
            self._send(forked=request.id, pid=pid)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return False

    def _become_worker(self, request: ForkRequest) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, REQUESTS)
        for descriptor in (null, ANSWERS, self._woken, self._wake):
            os.close(descriptor)
        for name, value in request.env.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()

    def _report_exits(self) -> None:
        # By pid: any other child is the application's to reap.
        for pid in list(self._workers):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                self._workers.remove(pid)
                self._send(exited=pid, status=status)

    def _kill_workers(self) -> None:
        for pid in self._workers:
            for target in (pid, -pid):  # A newborn has no group yet.
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, signal.SIGKILL)
        for pid in self._workers:
            os.waitpid(pid, 0)

    def _send(self, **message: object) -> None:
        # A dead master's workers are still finishing their jobs: only the end of stdin ends us.
        with suppress(OSError):
            os.write(ANSWERS, json.dumps(message).encode() + b"\n")


def _is_channel(descriptor: int) -> bool:
    try:
        mode = os.fstat(descriptor).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
