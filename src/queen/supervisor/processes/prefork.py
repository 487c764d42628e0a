"""Which fork server, if any, starts a pool's next worker."""

import math
from collections.abc import Collection, Mapping, Sequence

from attrs import define, field
from twisted.application.service import Service
from twisted.internet.defer import Deferred, gatherResults
from twisted.logger import Logger

from queen.supervisor.config.model import Config
from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.launch import ForkServerLaunch, launch_of
from queen.supervisor.processes.children import Child
from queen.supervisor.processes.fork_server import V1, V2, Fork, ForkServer, needs_v2
from queen.supervisor.processes.groups import Groups
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.handover import Handover

FIRST_RETRY_SECONDS = 60
LONGEST_RETRY_SECONDS = 900

# For each server, the versions of the protocol to ask it for, in turn.
Servers = Mapping[ForkServerLaunch, Sequence[str]]

log = Logger()


def servers_of(config: Config, names: Collection[str] | None = None) -> Servers:
    """Those of the named pools, or of all.

    Every Laravel package accepts v1 and only the newest accept v2, so v2 comes first only where it is needed.
    """
    launches = {name: launch_of(config, pool, pool.queues) for name, pool in config.pools.items()}
    newer = {launch.fork_server for launch in launches.values() if needs_v2(launch.artisan_command)}
    return {
        server: (V2, V1) if server in newer else (V1, V2) if server.laravel else (V1,)
        for name, launch in launches.items()
        if (server := launch.fork_server) and (names is None or name in names)
    }


@define(eq=False)
class Slot:
    launch: ForkServerLaunch
    versions: Sequence[str]
    server: ForkServer | None = None
    failed_boots: int = 0
    boot_fault: str | None = None
    retry_at: float = -math.inf
    # Fires once its first server is ready or has failed.
    settled: Deferred[None] = field(factory=Deferred)

    @property
    def is_ready(self) -> bool:
        return self.server is not None and self.server.state == "ready"


class Prefork(Service):
    def __init__(self, reactor: IReactor, groups: Groups) -> None:
        self._reactor, self._groups = reactor, groups
        self._slots: dict[ForkServerLaunch, Slot] = {}
        # From before a roll. Their servers still hold the code to go back to.
        self._previous: dict[ForkServerLaunch, Slot] = {}
        # Booted for a roll that has not begun.
        self._next: dict[ForkServerLaunch, Slot] = {}
        self._servers: set[ForkServer] = set()

    def boot_next(self, launches: Servers) -> Deferred[list[None]]:
        """Boot new servers for the coming `begin`. Meanwhile the old ones go on forking."""
        self._next = {launch: Slot(launch, versions) for launch, versions in launches.items()}
        for slot in self._next.values():
            self._boot(slot)
        return gatherResults([slot.settled for slot in self._next.values()])

    def new_boot_fault(self, launches: Collection[ForkServerLaunch]) -> str | None:
        """Why a server of `boot_next` failed, unless the one in use had failed to boot too."""
        for launch in self._next.keys() & launches:
            old, fault = self._slots.get(launch), self._next[launch].boot_fault
            if fault and not (old and old.boot_fault):
                return fault
        return None

    def begin(self, launches: Servers, on_trial: Collection[ForkServerLaunch]) -> bool:
        """Have a server for each of `launches`, and say whether every new one was taken.

        One that failed replaces one that works only if workers `on_trial` will show that spawning does.
        """
        self._previous, self._slots, all_taken = self._slots, {}, True
        for launch, versions in launches.items():
            old, new = self._previous.get(launch), self._next.get(launch)
            if old and old.is_ready and new and not new.is_ready and launch not in on_trial:
                new, all_taken = None, False
            self._slots[launch] = new or old or Slot(launch, versions)
            if not (new or old):
                self._boot(self._slots[launch])
        return all_taken

    def end(self, keep_new: bool) -> None:
        if not keep_new:
            self._slots, self._previous = self._previous, self._slots
        for slot in {*self._previous.values(), *self._next.values()} - set(self._slots.values()):
            self._retire(slot)
        self._previous, self._next = {}, {}

    def fork(self, launch: ForkServerLaunch, request: Fork) -> None:
        slot = self._slots.get(launch)
        if slot and slot.server:
            slot.server.fork(request)
        else:
            request.fall_back()

    def cancel(self, request: Fork) -> bool:
        """True if the request had not been sent, and now will not be."""
        for server in self._servers:
            if request in server.waiting:
                server.waiting.remove(request)
                server.advance()
                return True
        return False

    def restart_was_asked(self, launch: ForkServerLaunch, pid: int) -> None:
        """A worker left for `queue:restart`, so the code that its server holds is old."""
        slot = self._slots.get(launch)
        if slot is None or slot.server is None:
            return
        unusable = slot.server.state not in ("booting", "ready") and self._reactor.seconds() >= slot.retry_at
        if unusable or (pid in slot.server.workers and slot.is_ready):
            self._retire(slot)
            self._boot(slot)

    @property
    def is_forking(self) -> bool:
        return any(server.is_answering for server in self._servers)

    def hand_over(self, handover: Handover) -> None:
        for server in self._servers:
            server.hand_over(handover)

    def take_over(self, handover: Handover, workers: Mapping[int, Child]) -> None:
        for held in handover.servers:
            launch = ForkServerLaunch(argv=(), cwd="", env=(), laravel=False, tagged_pool=held.tagged_pool)
            self._new_server(launch, V1).take_over(held, workers)

    def stopService(self) -> Deferred[list[None]]:
        ended = [server.ended for server in self._servers]
        for server in list(self._servers):
            server.retire()
        return gatherResults(ended)

    def _retire(self, slot: Slot) -> None:
        if slot.server:
            slot.server.retire()
            slot.server = None

    def _new_server(self, launch: ForkServerLaunch, version: str) -> ForkServer:
        server = ForkServer(self._reactor, self._groups, launch, version)
        self._servers.add(server)
        server.ended.addCallback(lambda _: self._servers.remove(server))
        return server

    def _boot(self, slot: Slot, turn: int = 0) -> None:
        server = slot.server = self._new_server(slot.launch, slot.versions[turn])
        server.booted.addCallback(self._booted, slot, server, turn)
        server.start()

    def _booted(self, fault: str | None, slot: Slot, server: ForkServer, turn: int) -> None:
        slot.boot_fault = fault
        if fault is None:
            slot.failed_boots = 0
            version = slot.versions[turn]
            log.info("the fork server is ready ({version})", event="prefork_ready", version=version)
            if turn and version == V1:
                message = "fork server: this Laravel package cannot fork handlers, so they are spawned"
                say(Note("warn", "prefork_failed", message))
        elif slot.server is server and server.state == "dead" and turn + 1 < len(slot.versions):
            self._boot(slot, turn + 1)
            while server.waiting:
                self.fork(slot.launch, server.waiting.popleft())
            return
        elif server.state != "closing":
            delay = min(FIRST_RETRY_SECONDS * 2**slot.failed_boots, LONGEST_RETRY_SECONDS)
            slot.failed_boots, slot.retry_at = slot.failed_boots + 1, self._reactor.seconds() + delay
            then = "; workers are spawned instead" if self._slots.get(slot.launch) is slot else ""
            say(Note("warn", "prefork_failed", f"fork server: {fault}{then}"))
        if not slot.settled.called:
            slot.settled.callback(None)
