"""Keeps one small shell alive that stops the workers if the master dies. See watchdog.sh."""

import os
import signal
from importlib.resources import files

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ProcessProtocol
from twisted.logger import Logger
from twisted.python.failure import Failure

from queen.supervisor.processes.children import Child, Children
from queen.supervisor.reactor import Reactor

# Read now, because an upgrade may remove the file under a running master.
SCRIPT = files(__package__).joinpath("watchdog.sh").read_text()
RETRY_SECONDS = 1

log = Logger()


class Watchdog:
    def __init__(self, reactor: Reactor, children: Children, grace: int) -> None:
        self._reactor, self._children = reactor, children
        self._grace = f"grace {grace}\n"
        self._groups: dict[int, str] = {}
        # A fork server kills its workers when its stdin closes, so the shell holds each one open.
        self._held: set[int] = set()
        self._shell: Child | None = None
        self._pipe = -1
        self._shells = 0
        self._failing = False
        self._stopped: Deferred[None] | None = None

    def start(self) -> None:
        self._replace()

    def stop(self) -> Deferred[None]:
        self._stopped = stopped = Deferred[None]()
        if self._shell:
            os.close(self._pipe)
            self._shell.signalProcess(signal.SIGKILL if not self._groups else signal.SIGCONT)
            self._shell = None
        if not self._shells:
            stopped.callback(None)
        return stopped

    def set_grace(self, seconds: int) -> None:
        self._grace = f"grace {seconds}\n"
        self._tell(self._grace)

    def expect(self, mark: str) -> None:
        """A process is about to start with `mark`, a word unique to it, in its environment."""
        self._tell(f"starting {mark}\n")

    def add(self, pid: int, *, server: bool = False, tagged: bool = False) -> None:
        self._groups[pid] = f"{'server' if server else 'worker'} {pid}\n" + (
            f"tagged {pid}\n" if tagged else ""
        )
        self._tell(self._groups[pid])

    def forget(self, pid: int) -> None:
        if self._groups.pop(pid, None):
            self._tell(f"forget {pid}\n")

    def hold(self, fd: int) -> None:
        self._held.add(fd)
        self._replace()

    def release(self, fd: int) -> None:
        self._held.discard(fd)
        self._replace()

    def _tell(self, lines: str) -> None:
        if self._shell and not self._write(lines):
            self._replace()

    def _write(self, lines: str) -> bool:
        try:
            return os.write(self._pipe, lines.encode()) == len(lines)
        except OSError:
            return False

    def _replace(self) -> None:
        """Start a shell that knows everything, and only then remove the old one."""
        if self._stopped:
            return
        old, old_pipe = self._shell, self._pipe
        try:
            self._spawn()
        except OSError as error:
            if not self._failing:
                message = "cannot start the watchdog ({error}): if the master is killed, its workers run on"
                log.error(message, event="watchdog_failed", error=error.strerror)
            self._failing = True
            self._reactor.callLater(RETRY_SECONDS, self._retry)
            return
        if self._failing:
            log.info("the watchdog is running again", event="watchdog_recovered")
        self._failing = False
        if old:
            old.signalProcess(signal.SIGKILL)
            os.close(old_pipe)

    def _retry(self) -> None:
        if self._failing:
            self._replace()

    def _spawn(self) -> None:
        read, write = os.pipe()
        try:
            self._shell = self._children.spawn(
                _Shell(self),
                # Through the environment, so that `ps` shows one short line.
                ["/bin/sh", "-c", 'script=$SCRIPT; unset SCRIPT; eval "$script"', "queen-watchdog"],
                "/",
                {"PATH": f"/usr/bin:/bin:{os.environ.get('PATH', '')}", "SCRIPT": SCRIPT},
                stdin=read,
                pass_fds=tuple(self._held),
            )
        except OSError:
            os.close(write)
            raise
        finally:
            os.close(read)
        self._shells += 1
        self._pipe = write
        os.set_blocking(write, False)
        self._write(self._grace + "".join(self._groups.values()))

    def shell_exited(self, shell: object) -> None:
        self._shells -= 1
        if shell is self._shell:
            os.close(self._pipe)
            self._shell = None
            # Not in a tight loop, should the shell be unable to run at all.
            self._reactor.callLater(0.05, self._replace)
        if self._stopped and not self._shells:
            self._stopped.callback(None)


class _Shell(ProcessProtocol):
    def __init__(self, watchdog: Watchdog) -> None:
        self._watchdog = watchdog

    def processExited(self, reason: Failure) -> None:
        self._watchdog.shell_exited(self.transport)
