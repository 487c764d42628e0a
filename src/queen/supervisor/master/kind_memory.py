"""Keeps what is known of each kind of job for the next master, so that it does not pay to learn it again."""

import math
import time

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.notebook import Notebook
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import Note, RollEnded
from queen.supervisor.policy.recollection import Recollection
from queen.supervisor.state.handover import Handover

SECTION = "kinds"
# The usual shares move all the time, and slowly. These events are written at once.
SAVE_SECONDS = 60
URGENT = ("brake_engaged", "brake_lifted", "release_blamed", "release_proven", "bottleneck")


class KindMemory(Part):
    actions = (Note, RollEnded)

    def __init__(self, clock: IReactorTime, engine: Engine, notebook: Notebook) -> None:
        self._clock, self._engine, self._notebook = clock, engine, notebook
        self.next_tick = clock.seconds() + SAVE_SECONDS

    def startService(self) -> None:
        now = self._clock.seconds()
        self._engine.policy.recall(self._notebook.read(SECTION, Recollection), time.time() - now, now)

    def stopService(self) -> None:
        self._notebook.write(SECTION, self._engine.recollection())

    def hand_over(self, handover: Handover) -> None:
        self.stopService()

    def on_action(self, action: Note | RollEnded) -> None:
        if isinstance(action, RollEnded) or action.event in URGENT:
            self.next_tick = -math.inf

    def on_tick(self, now: float) -> None:
        self.next_tick = now + SAVE_SECONDS
        self._notebook.write(SECTION, self._engine.recollection())
