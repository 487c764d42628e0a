"""Process groups that the watchdog follows, from before their start until they are empty."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from twisted.internet.protocol import ProcessProtocol

from queen.supervisor.policy.launch import ForkServerLaunch, Launch
from queen.supervisor.processes.children import Child, Children
from queen.supervisor.processes.pipes import Lines, PipeReader
from queen.supervisor.processes.watchdog import Watchdog
from queen.supervisor.reactor import IReactor, Timer
from queen.supervisor.state.handover import Handover, HeldOutput

# Gets a pool, a queue, a pid and whole lines of that process's output.
EmitLines = Callable[[str, str, int, bytes], None]

EVENTS_FD = 3


class Groups:
    def __init__(self, reactor: IReactor, environ: Mapping[str, str], emit: EmitLines, grace: int) -> None:
        self.children = Children(reactor)
        self.watchdog = Watchdog(reactor, self.children, grace)
        self._reactor, self._emit = reactor, emit
        self._environ = {name: value for name, value in environ.items() if name != "QUEEN_FORK_SERVER"}
        # By the pid whose tag they bear.
        self._outputs: dict[int, tuple[PipeReader, Lines, tuple[str, str]]] = {}

    def hand_over(self, handover: Handover) -> None:
        handover.file_limit = self.children.file_limit
        for pid, (pipe, lines, tag) in self._outputs.items():
            handover.outputs.append(HeldOutput(handover.keep(pipe.fileno()), pid, tag, lines.partial))
        self.watchdog.hand_over(handover)

    def take_over(self, handover: Handover) -> None:
        """Before any of its processes is adopted."""
        self.children.file_limit = handover.file_limit
        for each in handover.outputs:
            self._read_output(each.fd, each.pid, each.tag, each.partial)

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

    def adopt(self, protocol: ProcessProtocol, pid: int, *, server: bool = False) -> Child:
        """Follow a process that a fork server started, or the master before its upgrade."""
        return self._watch(self.children.adopt(protocol, pid), server)

    def dismiss(self, child: Child) -> None:
        """Stop a worker that was forked after its request had timed out."""
        child.signal_group(signal.SIGTERM)
        force = Timer(self._reactor, child.kill)
        force.within(self.watchdog.grace)
        child.exited.addCallback(lambda _: force.cancel())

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
        pipe = os.pipe() if tag else ()
        if pipe:
            # The child holds the reading end as well. Otherwise the master's death would break the pipe, and
            # the first line printed would end the job in hand.
            options.update(stdout=pipe[1], stderr=pipe[1], pass_fds=(*options.get("pass_fds", ()), pipe[0]))
        if argv[0] == "queen-worker":
            # It is installed beside us, even when that directory is not on PATH, as under systemd.
            path = env.get("PATH", os.defpath) + os.pathsep + os.path.dirname(sys.executable)
            options["executable"] = shutil.which(argv[0], path=path)
        try:
            child = self.children.spawn(protocol, argv, cwd=cwd, env=env, **options)
        except OSError:
            for fd in pipe:
                os.close(fd)
            raise
        if pipe and tag:
            os.close(pipe[1])
            self._read_output(pipe[0], child.pid, tag)
        return self._watch(child, server)

    def _read_output(self, fd: int, pid: int, tag: tuple[str, str], begun: bytes = b"") -> None:
        def received(data: bytes) -> None:
            lines.received(data)
            if not data:
                self._outputs.pop(pid, None)

        lines = Lines(partial(self._emit, *tag, pid), begun)
        self._outputs[pid] = PipeReader(self._reactor, fd, received), lines, tag

    def _watch(self, child: Child, server: bool) -> Child:
        if tagged := child.pid in self._outputs:
            output = self._outputs[child.pid][0]
            # A server's workers print to its pipe and may outlive it, so that pipe is read to its end.
            child.ended.addCallback(lambda _: output.catch_up() if server else output.finish())
        self.watchdog.add(child.pid, server=server, tagged=tagged)
        child.ended.addCallback(lambda _: self.watchdog.forget(child.pid))
        return child
