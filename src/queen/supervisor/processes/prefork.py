"""Which fork server, if any, starts a pool's next worker."""

import math
from collections.abc import Collection

from attrs import define, field
from twisted.application.service import Service
from twisted.internet.defer import Deferred, gatherResults
from twisted.logger import Logger

from queen.supervisor.policy.launch import ForkServerLaunch
from queen.supervisor.processes.fork_server import Fork, ForkServer
from queen.supervisor.processes.groups import Groups
from queen.supervisor.reactor import IReactor

# v2 only adds a `command` to requests, which defaults to the `queue:work` that we run. Every Laravel package
# so far accepts v1 and only the newest accept v2, so v2 is asked for when v1 is turned down.
V1, V2 = "queen.fork-server/v1", "queen.fork-server/v2"
FIRST_RETRY_SECONDS = 60
LONGEST_RETRY_SECONDS = 900

log = Logger()


@define(eq=False)
class Slot:
    launch: ForkServerLaunch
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

    def boot_next(self, launches: Collection[ForkServerLaunch]) -> Deferred[list[None]]:
        """Boot new servers for the coming `begin`. Meanwhile the old ones go on forking."""
        self._next = {launch: Slot(launch) for launch in launches}
        for slot in self._next.values():
            self._boot(slot, V1)
        return gatherResults([slot.settled for slot in self._next.values()])

    def new_boot_fault(self, launches: Collection[ForkServerLaunch]) -> str | None:
        """Why a server of `boot_next` failed, unless the one in use had failed to boot too."""
        for launch in self._next.keys() & launches:
            old, fault = self._slots.get(launch), self._next[launch].boot_fault
            if fault and not (old and old.boot_fault):
                return fault
        return None

    def begin(self, launches: Collection[ForkServerLaunch], on_trial: Collection[ForkServerLaunch]) -> bool:
        """Have a server for each of `launches`, and say whether every new one was taken.

        One that failed replaces one that works only if workers `on_trial` will show that spawning does.
        """
        self._previous, self._slots, all_taken = self._slots, {}, True
        for launch in launches:
            old, new = self._previous.get(launch), self._next.get(launch)
            if old and old.is_ready and new and not new.is_ready and launch not in on_trial:
                new, all_taken = None, False
            self._slots[launch] = new or old or Slot(launch)
            if not (new or old):
                self._boot(self._slots[launch], V1)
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
            self._boot(slot, V1)

    def stopService(self) -> Deferred[list[None]]:
        ended = [server.ended for server in self._servers]
        for server in list(self._servers):
            server.retire()
        return gatherResults(ended)

    def _retire(self, slot: Slot) -> None:
        if slot.server:
            slot.server.retire()
            slot.server = None

    def _boot(self, slot: Slot, version: str) -> None:
        server = slot.server = ForkServer(self._reactor, self._groups, slot.launch, version)
        self._servers.add(server)
        server.ended.addCallback(lambda _: self._servers.remove(server))
        server.booted.addCallback(self._booted, slot, server, version)
        server.start()

    def _booted(self, fault: str | None, slot: Slot, server: ForkServer, version: str) -> None:
        slot.boot_fault = fault
        if fault is None:
            slot.failed_boots = 0
            log.info("the fork server is ready ({version})", event="prefork_ready", version=version)
        elif slot.server is server and server.state == "dead" and version == V1 and slot.launch.laravel:
            self._boot(slot, V2)
            while server.waiting:
                self.fork(slot.launch, server.waiting.popleft())
            return
        elif server.state != "closing":
            delay = min(FIRST_RETRY_SECONDS * 2**slot.failed_boots, LONGEST_RETRY_SECONDS)
            slot.failed_boots, slot.retry_at = slot.failed_boots + 1, self._reactor.seconds() + delay
            then = "; workers are spawned instead" if self._slots.get(slot.launch) is slot else ""
            log.warn("fork server: {fault}{then}", event="prefork_failed", fault=fault, then=then)
        if not slot.settled.called:
            slot.settled.callback(None)
