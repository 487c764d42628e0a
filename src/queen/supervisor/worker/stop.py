"""SIGTERM and SIGINT, as a request to leave after the job in hand."""

import os
import signal
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stop:
    def __init__(self) -> None:
        self.requested = False
        self.on_request: Callable[[], object] = lambda: None
        os.register_at_fork(after_in_child=self._leave_children_killable)

    def listen(self) -> None:
        """Take the signals, or take them back from an application that set its own handlers."""
        for number in STOP_SIGNALS:
            signal.signal(number, self._request)
        # A fork server's child is born with them blocked.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def ignore(self) -> None:
        """For the way out: the interpreter's shutdown drops handlers, and a repeat would then kill us."""
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _request(self, number: int, frame: object) -> None:
        if not self.requested:
            self.requested = True
            self.on_request()

    def _leave_children_killable(self) -> None:
        # multiprocessing ends the processes of a job with SIGTERM, and waits for them.
        for number in STOP_SIGNALS:
            if signal.getsignal(number) == self._request:
                signal.signal(number, signal.SIG_DFL)
