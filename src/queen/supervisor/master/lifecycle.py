"""The root of the service tree: signals, start, drain, and the exit status."""

import gc
import os
import signal

from twisted.internet.defer import Deferred
from twisted.logger import Logger, globalLogBeginner

from queen.supervisor.master.commands import Commands
from queen.supervisor.master.logs import FLUSH_SECONDS, LOGS
from queen.supervisor.master.options import STOP_SIGNALS
from queen.supervisor.master.tree import Tree
from queen.supervisor.reactor import IReactor

log = Logger()


class Master(Tree):
    def __init__(self, reactor: IReactor, commands: Commands) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._reactor, self._commands, self._finished = reactor, commands, False

    def run(self) -> None:
        """What twistd would do."""
        globalLogBeginner.beginLoggingTo([LOGS])
        self.startService()
        self._reactor.addSystemEventTrigger("before", "shutdown", self.stopService)
        self._reactor.run()
        self.exit()

    def startService(self) -> None:
        # From here a stop must drain. The reactor installs its own handlers, so ours go in again after them.
        self._take_signals()
        self._reactor.callWhenRunning(self._start)

    def stopService(self) -> Deferred[None]:
        self._commands.shut_down("as the reactor stops")
        return super().stopService().addCallback(self._stopped)

    def exit(self) -> None:
        """End the process, and with it the lock. Tearing down the interpreter would only take time."""
        if self._finished:
            LOGS.writer.flush(FLUSH_SECONDS)
            os._exit(self._commands.exit_status)

    def _start(self) -> None:
        self._take_signals()
        # Any that came during an upgrade arrive now.
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        # What has been imported lives for ever, so the collector need not spend 30 ms on it each time.
        gc.freeze()
        # By default, starting a few thousand workers would set off a full collection.
        gc.set_threshold(2000, 10, 100)
        try:
            super().startService()  # type: ignore[no-untyped-call]
        except Exception:
            log.failure("the master could not start")
            self._commands.shut_down("after that fault", exit_status=1)

    def _stopped(self, _: None) -> None:
        log.info("stopped", event="stopped")
        self._finished = True

    def _take_signals(self) -> None:
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda *_: None)
        for number in (*STOP_SIGNALS, signal.SIGHUP):
            signal.signal(number, self._catch)

    def _catch(self, number: int, _: object) -> None:
        self.unheard_signals += (number,)
        self._reactor.callFromThread(self._on_signal, number)

    def _on_signal(self, number: int) -> None:
        self.unheard_signals = self.unheard_signals[1:]
        if number == signal.SIGHUP:
            self._commands.reload_unattended()
        else:
            self._commands.shut_down(f"on {signal.Signals(number).name}")
