"""The request to leave after the jobs in hand, which SIGTERM and SIGINT make."""

import os
import signal
import threading
from contextlib import suppress
from typing import Any

from queen.supervisor.worker.log import log

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_set_handler = signal.signal


class _Stop:
    requested = _has_warned = False

    def __init__(self) -> None:
        # Not an Event: a handler that set one could deadlock with the wait that it interrupts.
        self._unrequested = threading.Lock()
        self._unrequested.acquire()

    def listen(self) -> None:
        """Take the signals, and keep them.

        Libraries set handlers that exit in the middle of a job, or raise outside the main thread. The
        queen-mq SDK does both, for each client.
        """
        self._pid = os.getpid()
        os.register_at_fork(after_in_child=self._leave_children_killable)
        for number in STOP_SIGNALS:
            _set_handler(number, self.request)
        vars(signal)["signal"] = self._set_other_handler
        # A fork server's child is born with them blocked.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def ignore(self) -> None:
        """For the way out: the interpreter's shutdown drops handlers, and a repeat would then kill us."""
        for number in STOP_SIGNALS:
            _set_handler(number, signal.SIG_IGN)

    def request(self, *signal_details: object) -> None:
        if not self.requested:
            self.requested = True
            self._wake_next()

    def sleep(self, seconds: float) -> None:
        """Ends early on a request."""
        if seconds > 0 and not self.requested and self._unrequested.acquire(timeout=min(seconds, 1e9)):
            self._wake_next()

    def _wake_next(self) -> None:
        with suppress(RuntimeError):  # Two requests came at once.
            self._unrequested.release()

    def _set_other_handler(self, signalnum: int, handler: Any) -> Any:
        if signalnum in STOP_SIGNALS and os.getpid() == self._pid:
            module = str(getattr(handler, "__module__", ""))
            if callable(handler) and not (self._has_warned or module.startswith(("queen.", "asyncio."))):
                self._has_warned = True
                log("the application's handler for a stop signal is not used: check current_job().stopping")
            return signal.getsignal(signalnum)
        return _set_handler(signalnum, handler)

    def _leave_children_killable(self) -> None:
        # multiprocessing ends the processes of a job with SIGTERM, and waits for them.
        for number in STOP_SIGNALS:
            if signal.getsignal(number) == self.request:
                _set_handler(number, signal.SIG_DFL)


# Of the whole process, as signals are.
stop = _Stop()
