"""Keeps one small shell alive that stops the workers if the master dies. See watchdog.sh."""

import os
import signal
from importlib.resources import files

from twisted.application.service import Service
from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.protocol import ProcessProtocol
from twisted.logger import Logger

from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.processes.children import Child, Children
from queen.supervisor.reactor import IReactor, Timer
from queen.supervisor.state.handover import Handover

# Read now, because an upgrade may remove the file under a running master.
SCRIPT = files(__package__).joinpath("watchdog.sh").read_text()
RETRY_SECONDS = 1
STOP_SECONDS = 1

log = Logger()


class Watchdog(Service):
    def __init__(self, reactor: IReactor, children: Children, grace: int) -> None:
        self.grace = grace
        self._reactor, self._children, self._retry = reactor, children, Timer(reactor, self._replace)
        # By pid, the variables that tell a new shell of each group.
        self._groups: dict[int, dict[str, str]] = {}
        # A fork server kills its workers when its stdin closes, so the shell holds each one open.
        self._held: set[int] = set()
        self._shell: Child | None = None
        self._unreaped: set[Child] = set()
        self._pipe, self._failing = -1, False

    def startService(self) -> None:
        self.running = True
        self._replace()

    def stopService(self) -> Deferred[list[None]]:
        self.running = False
        if self._shell:
            os.close(self._pipe)
            self._shell.signalProcess(signal.SIGCONT if self._groups else signal.SIGKILL)
            self._shell = None
        exits = gatherResults([shell.exited for shell in self._unreaped], consumeErrors=True)
        return exits.addTimeout(STOP_SECONDS, self._reactor, lambda *_: [])

    def hand_over(self, handover: Handover) -> None:
        """The shell stays on guard until the new master has started its own."""
        handover.watchdog = (self._shell.pid, handover.keep(self._pipe)) if self._shell else None

    def take_over(self, handover: Handover) -> None:
        if handover.watchdog:
            pid, pipe = handover.watchdog
            self._follow(self._children.adopt(ProcessProtocol(), pid), pipe)

    def set_grace(self, seconds: int) -> None:
        self.grace = seconds
        self._tell(f"grace {seconds}\n")

    def expect(self, mark: str) -> None:
        """A process is about to start with `mark`, a word unique to it, in its environment."""
        self._tell(f"starting {mark}\n")

    def add(self, pid: int, *, server: bool = False, tagged: bool = False) -> None:
        kind = "server" if server else "worker"
        self._groups[pid] = {f"kind_{pid}": kind} | ({f"tagged_{pid}": "1"} if tagged else {})
        self._tell(f"{kind} {pid}\n" + (f"tagged {pid}\n" if tagged else ""))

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
        """These are short enough to be written whole or not at all."""
        try:
            if self._shell:
                os.write(self._pipe, lines.encode())
        except OSError:
            self._replace()

    def _replace(self) -> None:
        """Start a shell that knows every group, and only then remove the old one."""
        if not self.running:
            return
        self._retry.cancel()
        old, old_pipe = self._shell, self._pipe
        try:
            self._spawn()
        except OSError as error:
            if not self._failing:
                risk = "if the master is killed, its workers run on"
                say(Note("error", "watchdog_failed", f"cannot start the watchdog ({error.strerror}): {risk}"))
            self._failing = True
            self._retry.within(RETRY_SECONDS)
            return
        if self._failing:
            log.info("the watchdog is running again", event="watchdog_recovered")
        self._failing = False
        if old:
            old.signalProcess(signal.SIGKILL)
            os.close(old_pipe)

    def _spawn(self) -> None:
        # Thousands of groups would not fit in the pipe, and the environment arrives whole.
        env = {name: value for group in self._groups.values() for name, value in group.items()}
        env.update(known=" ".join(map(str, self._groups)), grace=str(self.grace))
        read, write = os.pipe()
        try:
            shell = self._children.spawn(
                ProcessProtocol(),
                # Through the environment, so that `ps` shows one short line.
                ["/bin/sh", "-c", 'script=$SCRIPT; unset SCRIPT; eval "$script"', "queen-watchdog"],
                cwd="/",
                env={**env, "PATH": f"/usr/bin:/bin:{os.environ.get('PATH', '')}", "SCRIPT": SCRIPT},
                stdin=read,
                pass_fds=tuple(self._held),
            )
        except OSError:
            os.close(write)
            raise
        finally:
            os.close(read)
        os.set_blocking(write, False)
        self._follow(shell, write)

    def _follow(self, shell: Child, pipe: int) -> None:
        self._shell, self._pipe = shell, pipe
        self._unreaped.add(shell)
        shell.exited.addCallback(self._shell_exited, shell)

    def _shell_exited(self, _: None, shell: Child) -> None:
        self._unreaped.remove(shell)
        if shell is self._shell:
            os.close(self._pipe)
            self._shell = None
            # Not in a tight loop, should the shell be unable to run at all.
            self._retry.within(0.05)
