"""The master's life from top to bottom: signals, start, drain, and the exit status."""

import os
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from attrs import frozen
from twisted.application.service import Service
from twisted.internet.defer import Deferred, TimeoutError
from twisted.logger import Logger

from queen.supervisor.master.commands import Commands
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.logs import LOGS
from queen.supervisor.master.signals import STOP_SIGNALS

FLUSH_SECONDS = 1

log = Logger()


@frozen
class Step:
    """One step of a shutdown. With a time limit, it is abandoned when that passes."""

    run: Callable[[], Awaitable[object] | None]
    seconds: float | None = None


class Master(Service):
    def __init__(
        self,
        engine: Engine,
        commands: Commands,
        starting: Sequence[Callable[[], object]],
        stopping: Sequence[Step],
        failed: Callable[[], bool],
    ) -> None:
        self._engine, self._reactor, self._commands = engine, engine.reactor, commands
        self._starting, self._stopping, self._failed = starting, stopping, failed
        self._stop_asked = self._crashed = self._finished = False
        commands.on_state.append(self._stop_if_terminating)

    def startService(self) -> None:
        self.running = True
        # From here a stop must drain. The reactor installs its own handlers, so ours go in again after them.
        self._take_signals()
        self._reactor.callWhenRunning(self._start)

    def stopService(self) -> Deferred[None]:
        self._stop_asked = True
        return Deferred.fromCoroutine(self._stop())

    def exit(self) -> None:
        """End the process. Tearing down the interpreter would only make the outer monitor wait."""
        if self._finished:
            LOGS.writer.flush(FLUSH_SECONDS)
            os._exit(1 if self._crashed or self._failed() else 0)

    def _start(self) -> None:
        self._take_signals()
        try:
            for start in self._starting:
                start()
        except Exception:
            log.failure("the master could not start")
            self._crashed = True
            self._terminate("after that fault")

    async def _stop(self) -> None:
        self._terminate("as the reactor stops")
        for step in self._stopping:
            try:
                await self._take(step)
            except Exception:
                log.failure("a fault while stopping")
        log.info("stopped", event="stopped")
        self.running, self._finished = False, True

    async def _take(self, step: Step) -> None:
        async def run() -> None:
            if (waiting := step.run()) is not None:
                await waiting

        running = Deferred.fromCoroutine(run())
        with suppress(TimeoutError):
            await (running.addTimeout(step.seconds, self._reactor) if step.seconds else running)

    def _take_signals(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        signal.signal(
            signal.SIGHUP, lambda *_: self._reactor.callFromThread(self._commands.reload_unattended)
        )

    def _on_signal(self, number: int, _: object) -> None:
        self._reactor.callFromThread(self._terminate, f"on {signal.Signals(number).name}")

    def _terminate(self, cause: str) -> None:
        """A second signal changes nothing."""
        if self._engine.policy.state != "terminating":
            self._commands.terminate(cause)

    def _stop_if_terminating(self) -> None:
        if self._engine.policy.state == "terminating" and not self._stop_asked:
            self._stop_asked = True
            self._reactor.stop()
