"""Process groups that the watchdog follows, from before their start until they are empty."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping
from typing import Any

from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from queen.supervisor.policy.launch import ForkServerLaunch, Launch
from queen.supervisor.processes.children import Child, Children
from queen.supervisor.processes.tagged import TaggedOutput
from queen.supervisor.processes.watchdog import Watchdog
from queen.supervisor.reactor import Reactor

# Gets a pool, a queue, a pid and whole lines of that process's output.
EmitLines = Callable[[str, str, int, bytes], None]

EVENTS_FD = 3


class Groups:
    def __init__(
        self, reactor: Reactor, children: Children, environ: Mapping[str, str], emit: EmitLines, grace: int
    ) -> None:
        self.children = children
        self.watchdog = Watchdog(reactor, children, grace)
        self._reactor, self._emit, self._grace = reactor, emit, grace
        self._environ = {name: value for name, value in environ.items() if name != "QUEEN_FORK_SERVER"}

    def set_grace(self, seconds: int) -> None:
        self._grace = seconds
        self.watchdog.set_grace(seconds)

    def spawn_worker(
        self,
        protocol: ProcessProtocol,
        launch: Launch,
        changes: Mapping[str, str | None],
        mark: str,
        tag: tuple[str, str],
    ) -> Child:
        """`mark` is a word that only this worker's environment holds."""
        env = {name: value for name, value in {**self._environ, **changes}.items() if value is not None}
        self.watchdog.expect(mark)
        return self.spawn(protocol, launch.argv, launch.cwd, env, tag if launch.tagged else None)

    def spawn_server(
        self, protocol: ProcessProtocol, launch: ForkServerLaunch, version: str
    ) -> tuple[Child, int, int]:
        """Returns the server, and the master's ends of its request and event pipes."""
        for_workers = ("QUEEN_LARAVEL_", "QUEEN_SUPERVISOR_TELEMETRY_DIR", "QUEEN_SUPERVISOR_REPORT_FILE")
        env = {name: value for name, value in self._environ.items() if not name.startswith(for_workers)}
        env.update(launch.env, QUEEN_FORK_SERVER=version)
        opened: list[int] = []
        try:
            opened += os.pipe()
            opened += os.pipe()
            their_requests, requests, events, their_events = opened
            child = self.spawn(
                protocol,
                launch.argv,
                launch.cwd,
                env,
                (launch.tagged_pool, "*") if launch.tagged_pool else None,
                server=True,
                stdin=their_requests,
                pass_fds=(EVENTS_FD,),
                # Popen cannot renumber a descriptor. This one system call is safe between fork and exec.
                preexec_fn=lambda: os.dup2(their_events, EVENTS_FD),
            )
            opened = [their_requests, their_events]
        finally:
            for fd in opened:
                os.close(fd)
        os.set_blocking(requests, False)
        self.watchdog.hold(requests)
        return child, requests, events

    def close_server_input(self, requests: int) -> None:
        self.watchdog.release(requests)
        os.close(requests)

    def adopt(self, protocol: ProcessProtocol, pid: int, on_exit: Callable[[], None]) -> Child:
        """Follow a worker that a fork server started."""
        self.watchdog.add(pid)
        child = self.children.adopt(_Followed(protocol, self.watchdog, None, on_exit), pid)
        protocol.makeConnection(child)
        return child

    def dismiss(self, child: Child) -> None:
        """Stop a process that nobody is counting."""

        def force() -> None:
            if child.exited_at is None:
                child.signal_group(signal.SIGKILL)

        child.signal_group(signal.SIGTERM)
        self._reactor.callLater(self._grace, force)

    def spawn(
        self,
        protocol: ProcessProtocol,
        argv: tuple[str, ...],
        cwd: str,
        env: Mapping[str, str],
        tag: tuple[str, str] | None = None,
        server: bool = False,
        **options: Any,
    ) -> Child:
        output = TaggedOutput() if tag else None
        if output:
            tagging = output.popen_options
            options = {**options, **tagging, "pass_fds": (*options.get("pass_fds", ()), *tagging["pass_fds"])}
        if argv[0] == "queen-worker":
            # It is installed beside us, even when that directory is not on PATH, as under systemd.
            path = env.get("PATH", os.defpath) + os.pathsep + os.path.dirname(sys.executable)
            options["executable"] = shutil.which(argv[0], path=path)
        try:
            child = self.children.spawn(_Followed(protocol, self.watchdog, output), argv, cwd, env, **options)
        except OSError:
            if output:
                output.close()
            raise
        self.watchdog.add(child.pid, server=server, tagged=output is not None)
        if output and tag:
            output.follow(self._reactor, lambda lines: self._emit(*tag, child.pid, lines))
        protocol.makeConnection(child)
        return child


class _Followed(ProcessProtocol):
    def __init__(
        self,
        inner: ProcessProtocol,
        watchdog: Watchdog,
        output: TaggedOutput | None,
        on_exit: Callable[[], None] | None = None,
    ) -> None:
        self._inner, self._watchdog, self._output, self._on_exit = inner, watchdog, output, on_exit

    def processExited(self, reason: Failure) -> None:
        self._inner.processExited(reason)
        if self._on_exit:
            self._on_exit()

    def processEnded(self, reason: Failure) -> None:
        child: Any = self.transport
        self._watchdog.forget(child.pid)
        if self._output:
            self._output.close()
        self._inner.processEnded(reason)
