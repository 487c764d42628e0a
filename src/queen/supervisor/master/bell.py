"""The pipe on which a worker asks that its report be read now, since one of its jobs has just missed."""

import math
from contextlib import suppress

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.tree import Part
from queen.supervisor.processes.pipes import PipeReader
from queen.supervisor.reactor import IReactor, Timer
from queen.supervisor.state.worker_files import WorkerFiles

# However often they ring, it is answered no more often than this.
GAP_SECONDS = 0.02
MEND_SECONDS = 10
MOST_VERSIONS = 1024


class Bell(Part):
    def __init__(self, reactor: IReactor, engine: Engine, files: WorkerFiles) -> None:
        self._reactor, self._engine, self._files = reactor, engine, files
        self._pipe: PipeReader | None = None
        self._rung: set[str] = set()
        self._answer, self._answered_at = Timer(reactor, self._hear), -math.inf

    def startService(self) -> None:
        self.on_tick(self._reactor.seconds())

    def stopService(self) -> None:
        self._answer.cancel()
        self._close()

    def on_tick(self, now: float) -> None:
        self.next_tick = now + MEND_SECONDS
        if self._pipe is None or not self._files.has_bell():
            self._close()
            # Without it, a run of misses is noticed at the next round of reports.
            with suppress(OSError):
                self._pipe = PipeReader(self._reactor, self._files.open_bell(), self._rang)

    def _rang(self, data: bytes) -> None:
        if data and len(self._rung) < MOST_VERSIONS:
            self._rung.update(data.decode(errors="replace").split())
            self._answer.within(max(0, self._answered_at + GAP_SECONDS - self._reactor.seconds()))

    def _hear(self) -> None:
        rung, self._rung, self._answered_at = self._rung, set(), self._reactor.seconds()
        for version in rung:
            self._engine.policy.rang(version, self._answered_at)
        self._engine.settle()

    def _close(self) -> None:
        if self._pipe:
            self._pipe.finish()
        self._pipe = None
