"""Writes the history from a thread of its own, so that no disk or lock can stall the master."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from queue import Full, Queue

from queen.supervisor.history.values import NAME, Event, HistoryError, Step
from queen.supervisor.state.directory import StateDirectory, StateError

# What could not be written is tried again with the next write. Beyond this much, the oldest is lost.
WAITING_STEPS = 30
WAITING_EVENTS = 500
# Only a disk that hangs keeps this many writes from being tried.
UNTRIED_WRITES = 60


def left_unsettled(directory: StateDirectory) -> list[Event]:
    """It blocks. A first master does not even load SQLite for it."""
    if not directory.exists(NAME):
        return []
    from queen.supervisor.history.reader import unsettled

    return unsettled(directory)


class Writer:
    def __init__(self, directory: StateDirectory) -> None:
        # Why the last write failed.
        self.fault: str | None = None
        self._directory = directory
        self._untried: Queue[tuple[Step | None, list[Event], threading.Event]] = Queue(UNTRIED_WRITES)
        self._last_tried: threading.Event | None = None

    def write(self, step: Step | None, events: Iterable[Event]) -> None:
        """`events` must have all that go on."""
        if self._last_tried is None:
            threading.Thread(target=self._run, name="history", daemon=True).start()
        self._last_tried = threading.Event()
        with suppress(Full):
            self._untried.put_nowait((step, list(events), self._last_tried))

    def flush(self, seconds: float) -> None:
        if self._last_tried:
            self._last_tried.wait(seconds)

    def _run(self) -> None:
        steps, events = deque[Step](maxlen=WAITING_STEPS), dict[object, Event]()
        while True:
            step, changed, tried = self._untried.get()
            steps.extend([step] if step else [])
            events |= {event.key: event for event in changed}
            events = dict(list(events.items())[-WAITING_EVENTS:])
            if self._untried.empty() and self._store(list(steps), list(events.values())):
                steps.clear()
                events.clear()
            tried.set()

    def _store(self, steps: list[Step], events: list[Event]) -> bool:
        try:
            # The master's start does not wait for SQLite to load, and some builds of Python lack it.
            from queen.supervisor.history import database, store

            try:
                store.write(self._directory, steps, events, time.time())
            except database.Damaged as damage:
                store.set_aside(self._directory)
                raise HistoryError(f"{damage}; it is now {store.SET_ASIDE}, and a new file begins") from None
        except Exception as error:
            self.fault = str(error) if isinstance(error, StateError) else repr(error)
            return False
        self.fault = None
        return True
