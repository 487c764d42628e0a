"""The master's end of one fork server: requests on its stdin, answers and exits on its descriptor 3."""

import json
import os
import random
import signal
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, get_args

from attrs import define
from twisted.internet.defer import Deferred
from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.launch import ForkServerLaunch
from queen.supervisor.policy.observations import Exit
from queen.supervisor.processes.children import Child, is_zombie
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.pipes import PipeReader
from queen.supervisor.reactor import IReactor, Timer
from queen.supervisor.state.handover import Handover, HeldServer

V1, V2 = "queen.fork-server/v1", "queen.fork-server/v2"
# What a Laravel server runs unless a request names another command, which only v2 allows.
DEFAULT_COMMAND = "queue:work"

BOOT_SECONDS = 60
FORK_SECONDS = 5
CLOSE_SECONDS = 5
LINE_BYTES = 2**20
# More would risk filling the pipe, and a request would spend `FORK_SECONDS` waiting for its turn.
MOST_IN_FLIGHT = 8
ORPHAN_POLL_SECONDS = 0.5
# A server that leaves a dead worker unreaped this long is frozen. Each check samples this many.
REAP_SECONDS = 3
REAP_SAMPLE = 24

# A broken server takes no requests, but still reports its workers' exits. A closing one has no stdin.
State = Literal["booting", "ready", "broken", "closing", "dead"]
# "requests": some are waiting. "unneeded": it is retired, and its last worker has gone.
Event = Literal["requests", "ready", "fault", "unneeded", "exit"]
EVENTS = get_args(Event)


@define(eq=False)
class Fork:
    argv: Sequence[str]
    env: Mapping[str, str | None]
    protocol: ProcessProtocol
    # Called in place of `protocol.makeConnection` when the worker has to be spawned after all.
    fall_back: Callable[[], None]
    # Artisan's, for a Laravel worker.
    command: str | None = None
    timer: Any = None

    def line(self, number: int) -> bytes:
        named = {"command": self.command} if needs_v2(self.command) else {}
        return (
            json.dumps({"fork": {"id": number, **named, "argv": self.argv, "env": self.env}}).encode() + b"\n"
        )


def needs_v2(command: str | None) -> bool:
    return command not in (None, DEFAULT_COMMAND)


def parse_event(line: bytes) -> tuple[str, Any, Any] | None:
    """("ready", version, None), ("forked", id, pid), ("failed", id, error) or ("exited", pid, status)."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match event:
        case {"ready": str(version)}:
            return "ready", version, None
        case {"forked": int(number), "pid": int(pid)} if 1 < pid < 2**31:
            return "forked", number, pid
        case {"failed": int(number)}:
            return "failed", number, str(event.get("error"))[:200]
        case {"exited": int(pid), "status": int(status)} if 0 <= status < 2**16 and status & 0x7F != 0x7F:
            return "exited", pid, status
    return None


class ForkServer(ProcessProtocol):
    def __init__(self, reactor: IReactor, groups: Groups, launch: ForkServerLaunch, version: str) -> None:
        self.state: State = "booting"
        # Fires with None once ready, or with what went wrong.
        self.booted: Deferred[str | None] = Deferred()
        self.ended: Deferred[None] = Deferred()
        self.waiting: deque[Fork] = deque()
        self.workers: dict[int, Child] = {}
        self._reactor, self._groups, self._launch, self._version = reactor, groups, launch, version
        self._sent: dict[int, Fork] = {}
        self._overdue: set[int] = set()
        self._last_id, self._partial = 0, b""
        self._retired, self._requests, self._fault = False, -1, ""
        self._deadline = Timer(reactor, self._deadline_passed)

    def start(self) -> None:
        try:
            self._child, self._requests, events = self._groups.spawn_server(self, self._launch, self._version)
        except OSError as error:
            self._fail(f"it could not be started ({error.strerror})")
            self._handle("exit")
            self.ended.callback(None)
            return
        self._events = PipeReader(self._reactor, events, self._received)
        self._deadline.within(BOOT_SECONDS)

    @property
    def is_answering(self) -> bool:
        """Whether it may have forked a worker that we do not know of, or told us half of something."""
        return bool(self._sent or self._partial)

    def hand_over(self, handover: Handover) -> None:
        if self._requests >= 0 and self._events.fileno() >= 0:
            pipes = handover.keep(self._requests), handover.keep(self._events.fileno())
            handover.servers.append(
                HeldServer(self._child.pid, *pipes, self._launch.tagged_pool, [*self.workers])
            )

    def take_over(self, held: HeldServer, workers: Mapping[int, Child]) -> None:
        """It forks no more, and only tells of its workers' exits."""
        self.state, self._requests, self._retired = "ready", held.requests, True
        self._child = self._groups.adopt(self, held.pid, server=True)
        self._groups.watchdog.hold(held.requests)
        self._events = PipeReader(self._reactor, held.events, self._received)
        for pid in workers.keys() & held.workers:
            self._follow(workers[pid])
        self._reactor.callLater(0, self.advance)
        self._reactor.callLater(REAP_SECONDS, self._check_reaping, set())

    def fork(self, request: Fork) -> None:
        self.waiting.append(request)
        self.advance()

    def retire(self) -> None:
        """It closes once its last worker has gone, because closing it kills them."""
        self._retired = True
        self.advance()

    def advance(self) -> None:
        if self.waiting:
            self._handle("requests")
        if self._retired and not (self.workers or self._sent or self.waiting):
            self._handle("unneeded")

    def processExited(self, reason: Failure) -> None:
        self._events.finish()
        self._close_requests()
        self._fail(f"it exited with {Exit(self._child.exit_code)}", "exit")
        for number in list(self._sent):
            self._answered(number).fall_back()
        # Should the master die too, the watchdog must now find their output through them.
        for pid in self.workers if self._launch.tagged_pool else ():
            self._groups.watchdog.add(pid, tagged=True)
        self._poll_orphans()

    def processEnded(self, reason: Failure) -> None:
        self.ended.callback(None)

    def _received(self, data: bytes) -> None:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[: LINE_BYTES + 1]
        for line in lines:
            match parse_event(line) if len(line) <= LINE_BYTES else None:
                case ("ready", version, _) if version == self._version:
                    self._handle("ready")
                case ("forked", number, pid) if number in self._sent:
                    self._adopt(self._answered(number).protocol, pid)
                case ("forked", number, pid) if number in self._overdue:
                    self._overdue.remove(number)
                    self._groups.dismiss(self._adopt(ProcessProtocol(), pid))
                case ("failed", number, error) if number in self._sent:
                    request = self._answered(number)
                    self._fail(f"a fork failed ({error})")
                    request.fall_back()
                case ("exited", pid, status) if pid in self.workers:
                    self._groups.children.exited(pid, status)
        self.advance()

    def _handle(self, event: Event) -> None:
        column = EVENTS.index(event)
        self.state, effect = self.NEXT_STATE[self.state][column], self.EFFECT[self.state][column]
        if effect:
            effect(self)

    def _fail(self, fault: str, event: Event = "fault") -> None:
        self._fault = fault
        self._handle(event)
        self.advance()

    def _adopt(self, protocol: ProcessProtocol, pid: int) -> Child:
        return self._follow(self._groups.adopt(protocol, pid))

    def _follow(self, worker: Child) -> Child:
        self.workers[worker.pid] = worker
        worker.exited.addCallback(lambda _: self._worker_left(worker.pid))
        return worker

    def _worker_left(self, pid: int) -> None:
        del self.workers[pid]
        self.advance()

    def _send(self) -> None:
        while self.waiting and len(self._sent) < MOST_IN_FLIGHT:
            request = self.waiting[0]
            if needs_v2(request.command) and self._version == V1:
                self.waiting.popleft().fall_back()
                continue
            self._last_id += 1
            line = request.line(self._last_id)
            try:
                complete = os.write(self._requests, line) == len(line)
            except OSError:
                complete = False
            if not complete:
                self._fail("it does not read its requests")
                return
            self._sent[self._last_id] = self.waiting.popleft()
            request.timer = self._reactor.callLater(FORK_SECONDS, self._fork_timed_out, self._last_id)

    def _answered(self, number: int) -> Fork:
        request = self._sent.pop(number)
        if request.timer.active():
            request.timer.cancel()
        return request

    def _fork_timed_out(self, number: int) -> None:
        request = self._answered(number)
        self._overdue.add(number)
        self._fail(f"a fork was not answered within {FORK_SECONDS} s")
        request.fall_back()

    def _deadline_passed(self) -> None:
        """For its boot or for its close. A closing server has no faults."""
        self._fail(f"it was not ready within {BOOT_SECONDS} s")
        self._child.kill()

    def _check_reaping(self, suspects: set[int]) -> None:
        """Only the server reports exits, so a frozen one is killed and the master reaps its workers."""
        if self.state == "dead":
            return
        sample = random.sample(list(self.workers), min(REAP_SAMPLE, len(self.workers)))
        zombies = set(filter(is_zombie, {*sample, *(suspects & self.workers.keys())}))
        # An unanswered fork has a time limit of its own.
        if zombies & suspects and not self._sent:
            self._fail("it does not reap its workers, and is killed")
            self._child.signalProcess(signal.SIGKILL)
        else:
            self._reactor.callLater(REAP_SECONDS, self._check_reaping, zombies)

    def _boot_succeeded(self) -> None:
        self._deadline.cancel()
        self._check_reaping(set())
        self.booted.callback(None)

    def _boot_failed(self) -> None:
        self.booted.callback(self._fault)

    def _warn(self) -> None:
        say(Note("warn", "prefork_failed", f"fork server: {self._fault}; workers are spawned from now on"))

    def _turn_away(self) -> None:
        while self.waiting:
            self.waiting.popleft().fall_back()

    def _close(self) -> None:
        self._close_requests()
        self._deadline.within(CLOSE_SECONDS)

    def _abort_boot(self) -> None:
        """It is not yet reading its stdin, and has no workers to lose."""
        self._child.kill()
        self.booted.callback("it was stopped")

    def _close_requests(self) -> None:
        self._deadline.cancel()
        if self._requests >= 0:
            self._groups.close_server_input(self._requests)
            self._requests = -1

    def _poll_orphans(self) -> None:
        """On Linux they are now ours to reap. One that vanishes unreaped counts as exit 0."""
        for pid in list(self.workers):
            try:
                os.kill(pid, 0)
            except OSError:
                self._groups.children.exited(pid, 0)
        if self.workers:
            self._reactor.callLater(ORPHAN_POLL_SECONDS, self._poll_orphans)

    # fmt: off
    NEXT_STATE: ClassVar[Mapping[State, Sequence[State]]] = {
        #           requests    ready            fault         unneeded     exit
        "booting": ("booting",  "ready",         "broken",     "closing",   "dead"),
        "ready":   ("ready",    "ready",         "broken",     "closing",   "dead"),
        "broken":  ("broken",   "broken",        "broken",     "closing",   "dead"),
        "closing": ("closing",  "closing",       "closing",    "closing",   "dead"),
        "dead":    ("dead",     "dead",          "dead",       "dead",      "dead"),
    }
    # What is done, once the state has changed.
    EFFECT: ClassVar[Mapping[State, Sequence[Callable[[Any], None] | None]]] = {
        "booting": (None,       _boot_succeeded, _boot_failed, _abort_boot, _boot_failed),
        "ready":   (_send,      None,            _warn,        _close,      _warn),
        "broken":  (_turn_away, None,            None,         _close,      None),
        "closing": (_turn_away, None,            None,         None,        None),
        "dead":    (_turn_away, None,            None,         None,        None),
    }
    # fmt: on
