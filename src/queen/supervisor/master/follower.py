"""Deploys unasked: when a worker is to start after the link has moved, or the running release is deleted.

A plain process monitor would start that worker from the new release, and `queue:restart` counts on it.
"""

import math
from collections.abc import Callable

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from queen.supervisor.config.links import Targets
from queen.supervisor.master.commands import Commands
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.lineage import names_of
from queen.supervisor.master.releases import Releases
from queen.supervisor.master.tree import Part
from queen.supervisor.reactor import Timer

# An export or a fork server that takes longer to boot no longer keeps a queue waiting.
HOLD_SECONDS = 30
LOOK_SECONDS = 2
# Each further try of a refused release may cost jobs, so they grow rarer.
FIRST_RETRY_SECONDS = 10
LONGEST_RETRY_SECONDS = 600

log = Logger()


class Follower(Part):
    def __init__(self, clock: IReactorTime, policy: IView, releases: Releases, commands: Commands) -> None:
        self._policy, self._releases, self._commands = policy, releases, commands
        # Starts that wait for a deploy to begin, so that they do not bring up the release that it replaces.
        self._held: list[Callable[[bool], None]] = []
        self._soon, self._hold_ends = Timer(clock, self._follow), Timer(clock, self._stop_holding)
        # What a start has found the links to point to, until that has been tried.
        self._awaited: Targets | None = None
        self._holding = self._asked = False
        self.next_tick, self._retry_seconds = -math.inf, FIRST_RETRY_SECONDS

    def admit(self, start: Callable[[bool], None]) -> None:
        """`start` is told whether to go ahead. If not, the policy decides on it afresh."""
        untried = self._releases.untried()
        if untried and untried != self._awaited:
            self._awaited, self._holding, self._asked = untried, True, False
            self._hold_ends.within(HOLD_SECONDS)
            self._soon.within(0)
        # A roll that is under way needs its starts to end.
        if untried and self._holding and self._releases.on_trial is None:
            self._held.append(start)
        else:
            start(True)

    def on_roll(self) -> None:
        self._release(go_ahead=False)

    def on_deploy(self, under_way: bool) -> None:
        if not under_way and self._awaited:
            self._soon.within(0)

    def on_tick(self, now: float) -> None:
        if not self._may_deploy():
            return
        if not (gone := self._releases.deleted()):
            self.next_tick, self._retry_seconds = now + LOOK_SECONDS, FIRST_RETRY_SECONDS
            return
        self.next_tick = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
        log.warn("{gone} is gone; deploying what is there now", event="release_gone", gone=gone)
        # Its workers have no code left to load, so a gap is better than keeping them.
        self._commands.follow(force=True)

    def _may_deploy(self) -> bool:
        return not self._commands.deploying.locked and self._policy.state != "terminating"

    def _follow(self) -> None:
        if not self._may_deploy():
            return
        untried = self._releases.untried()
        # Only once, so that a deploy which ends with no verdict does not repeat without end.
        if untried and not (self._asked and untried == self._awaited):
            self._awaited, self._asked, names = untried, True, names_of(untried.values())
            log.info("the link has moved to release {names}; deploying it", event="link_moved", names=names)
            self._commands.follow(force=False)
        else:
            self._awaited, self._holding = untried, False
            self._hold_ends.cancel()
            self._release(go_ahead=True)

    def _stop_holding(self) -> None:
        self._holding = False
        if self._releases.untried():
            then = "until it does, workers start from the old release"
            log.warn(f"the deploy has not begun in {HOLD_SECONDS} s; {then}", event="hold_ended")
        self._release(go_ahead=True)

    def _release(self, go_ahead: bool) -> None:
        held, self._held = self._held, []
        for start in held:
            start(go_ahead)
