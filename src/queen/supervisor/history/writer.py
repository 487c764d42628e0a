"""Writes the history from a thread of its own, so that no disk or lock can stall the master."""

import threading
import time
from collections import deque
from collections.abc import Iterable

from queen.supervisor.history.values import NAME, Event, HistoryError, Step
from queen.supervisor.state.directory import StateDirectory, StateError

# What could not be written is tried again with the next write. Beyond this much, the oldest is lost.
WAITING_STEPS = 30
WAITING_EVENTS = 500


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
        self._changed = threading.Condition()
        self._steps: deque[Step] = deque(maxlen=WAITING_STEPS)
        self._events: dict[object, Event] = {}
        self._asked = self._tried = 0
        self._thread: threading.Thread | None = None

    def write(self, step: Step | None, events: Iterable[Event]) -> None:
        """`events` must have all that go on."""
        with self._changed:
            self._steps.extend([step] if step else [])
            self._events.update({event.key: event for event in events})
            for key in list(self._events)[:-WAITING_EVENTS]:
                del self._events[key]
            self._asked += 1
            self._changed.notify_all()
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="history", daemon=True)
            thread.start()
            self._thread = thread

    def flush(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._tried == self._asked, seconds)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._tried != self._asked)
                asked, steps, events = self._asked, list(self._steps), list(self._events.values())
            written = self._store(steps, events)
            with self._changed:
                for step in steps if written else ():
                    if self._steps and self._steps[0] is step:
                        self._steps.popleft()
                for event in events if written else ():
                    if self._events.get(event.key) is event:
                        del self._events[event.key]
                self._tried = asked
                self._changed.notify_all()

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
