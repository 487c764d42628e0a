"""Scans workers' telemetry for runtimes and failures, in short slices."""

import math
import time
from collections.abc import Iterator

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import Cooperator

from queen.supervisor.config.model import Pool
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.launch import uses_telemetry
from queen.supervisor.state.telemetry import TelemetryFiles

# In place of `poll_interval`, while a fault could burn through a backlog unseen.
URGENT_SECONDS = 0.5


class TelemetryScans(Part):
    def __init__(self, clock: IReactorTime, engine: Engine, files: TelemetryFiles) -> None:
        self._clock, self._engine, self._policy, self._files = clock, engine, engine.policy, files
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
        elif now - self._began_at >= config.poll_interval or self._lacks_outcomes():
            self._scanning, self._began_at = True, now
            self._cooperator.cooperate(self._scan())

    def _lacks_outcomes(self) -> bool:
        """Whether jobs wait for workers of whose failures only telemetry can tell."""
        return any(
            crew.version.launch.laravel and not crew.version.program.detailed and crew.has_backlog
            for crew in self._policy.layout.crews.values()
        )

    def _pass_on(self, pool: Pool) -> None:
        readings, crews = self._files.readings(pool), self._policy.pool_named(pool.name).crews
        # Until a first report is read, a program that counts its own tries would be counted twice.
        if any(each.tries for each in readings.values()) and not all(c.version.program.booted for c in crews):
            self._engine.read_all_reports()
        self._policy.telemetry_read(pool.name, readings, self._clock.seconds())

    def _scan(self) -> Iterator[None]:
        try:
            yield from self._files.scan(self._policy.config.telemetry_ttl, time.time())
            for pool in filter(uses_telemetry, self._policy.config.pools.values()):
                # A reload may have come since the last slice.
                if pool.name in self._policy.config.pools:
                    self._pass_on(pool)
                    yield
            self._trouble.clear()
        except OSError as error:
            self._trouble.report(f"cannot read telemetry ({error.strerror}); the last runtimes are used")
        finally:
            self._scanning = False
