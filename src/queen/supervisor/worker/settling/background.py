"""Makes calls that may be slow on threads of their own, which exist only while there are calls to make."""

import threading
from collections import deque
from collections.abc import Callable

from queen.supervisor.worker.log import log

MOST_THREADS = 32


class Background:
    def __init__(self) -> None:
        self._calls: deque[tuple[object, Callable[[], object]]] = deque()
        self._threads: list[threading.Thread] = []
        self.unfinished: set[object] = set()

    def add(self, subject: object, call: Callable[[], object]) -> None:
        """Unless a call on that subject is unfinished."""
        if subject not in self.unfinished:
            self.unfinished.add(subject)
            self._calls.append((subject, call))

    def start(self) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        for _ in range(min(len(self._calls), MOST_THREADS - len(self._threads))):
            thread = threading.Thread(target=self._work, name="queen-leases", daemon=True)
            try:
                thread.start()
                self._threads.append(thread)
            except RuntimeError:  # The host has no thread to spare.
                self._work()

    def _work(self) -> None:
        while True:
            try:
                subject, call = self._calls.popleft()
            except IndexError:
                return
            try:
                call()
            except Exception as fault:
                log(f"a fault in the care of a lease: {fault!r}")
            self.unfinished.discard(subject)
