"""Scans workers' telemetry for runtimes and failures, in short slices."""

import math
import time
from collections.abc import Iterator

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import Cooperator

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.launch import uses_telemetry
from queen.supervisor.state.telemetry import TelemetryFiles

# In place of `poll_interval`, while a fault could burn through a backlog unseen.
URGENT_SECONDS = 0.5


class TelemetryScans(Part):
    def __init__(self, clock: IReactorTime, policy: Engine, files: TelemetryFiles) -> None:
        self._policy, self._files = policy, files
        self._cooperator = Cooperator(scheduler=lambda work: clock.callLater(0, work))
        self._trouble = Trouble("telemetry", "telemetry can be read again")
        self._scanning, self._began_at, self.next_tick = False, -math.inf, -math.inf

    def stopService(self) -> None:
        self._files.remove_departed()

    def on_tick(self, now: float) -> None:
        if self._scanning:
            return
        config, self.next_tick = self._policy.config, now + URGENT_SECONDS
        if not any(map(uses_telemetry, config.pools.values())):
            self.next_tick = now + config.poll_interval
            self._files.remove_departed()
        elif now - self._began_at >= config.poll_interval or self._policy.lacks_outcomes():
            self._scanning, self._began_at = True, now
            self._cooperator.cooperate(self._scan())

    def _scan(self) -> Iterator[None]:
        try:
            yield from self._files.scan(self._policy.config.telemetry_ttl, time.time())
            for name, pool in self._policy.config.pools.items():
                if uses_telemetry(pool):
                    self._policy.telemetry_read(name, self._files.readings(pool))
                    yield
            self._trouble.clear()
        except OSError as error:
            self._trouble.report(f"cannot read telemetry ({error.strerror}); the last runtimes are used")
        finally:
            self._scanning = False
