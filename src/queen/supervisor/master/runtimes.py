"""Scans workers' telemetry for job runtimes, in short slices."""

import time
from collections.abc import Iterator

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import Cooperator

from queen.supervisor.master.interfaces import IRuntimes
from queen.supervisor.master.loops import Loop, Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.launch import uses_telemetry
from queen.supervisor.state.telemetry import TelemetryFiles, runtimes


class Runtimes(Part):
    def __init__(self, clock: IReactorTime, policy: IRuntimes, files: TelemetryFiles) -> None:
        self._policy, self._files = policy, files
        self._cooperator = Cooperator(scheduler=lambda work: clock.callLater(0, work))
        self._loop = Loop(clock, self._begin)
        self._trouble = Trouble("telemetry", "telemetry can be read again")
        self._scanning = False

    def on_change(self) -> None:
        self._loop.start(self._policy.config.poll_interval)

    startService = on_change

    def stopService(self) -> None:
        self._loop.stop()
        self._files.remove_departed()

    def _begin(self) -> None:
        if not any(map(uses_telemetry, self._policy.config.pools.values())):
            self._files.remove_departed()
        elif not self._scanning:
            self._scanning = True
            self._cooperator.cooperate(self._scan())

    def _scan(self) -> Iterator[None]:
        try:
            yield from self._files.scan(self._policy.config.telemetry_ttl, time.time())
            files = self._files.files
            for name, pool in self._policy.config.pools.items():
                if uses_telemetry(pool):
                    self._policy.runtimes_read(name, runtimes(files, pool))
                    yield
            self._trouble.clear()
        except OSError as error:
            self._trouble.report(f"cannot read telemetry ({error.strerror}); the last runtimes are used")
        finally:
            self._scanning = False
