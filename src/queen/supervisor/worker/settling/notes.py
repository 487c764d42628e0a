"""Keeps a job's record in the broker's key/value store, for whichever worker gets the job next.

A job that succeeds at once has no note, and none is looked for. Where the broker counts deliveries, only
a later one is looked up. Where it does not, a queue's notes are listed now and then, and nobody gives a
job back until its note is old enough to be in every worker's list.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker.client import Broker, BrokerError
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.record import Record, guess_from_deliveries

NAMESPACE = "queen-worker"
KEEP_SECONDS = 24 * 3600
LIST_SECONDS = 2.0
MOST_ROWS = 1000
READ_AHEAD = 100
MOST_READ_AHEAD = 20_000
MOST_OPERATIONS = 256
PASSING_FAILURES = 3


class Note(msgspec.Struct, rename="camel", gc=False):
    key: str
    # The number of the delivery whose end it tells of, or 0, and the record.
    value: tuple[int, Record]
    ttl_seconds: int


class _List(NamedTuple):
    asked_at: float
    rows: dict[str, Any]
    # The last key, if there are more.
    cut_at: str | None


def note_on(delivery: Delivery, record: Record, is_final: bool = True) -> Note:
    seconds = KEEP_SECONDS + (max(0, math.ceil(record.due_at - time.time())) if record.due_at else 0)
    return Note(delivery.key, ((delivery.number or 0) * is_final, record), seconds)


class Notes:
    def __init__(self, broker: Broker, settings: Settings, complain: Callable[[str], None]) -> None:
        self._broker, self._tries, self._complain = broker, settings.tries, complain
        # A job also comes back when its lease ends.
        self._list_seconds = min(LIST_SECONDS, settings.retry_after / 4)
        self._read_ahead: dict[str, Any] = {}
        self._lists: dict[str, _List] = {}
        self._listing, self._writing = threading.Lock(), threading.Lock()
        # None stands for a deletion.
        self.unwritten: dict[str, Note | None] = {}
        self.is_refused = False

    def read(self, delivery: Delivery) -> tuple[Record | None, bool]:
        """The job's record if it has one, and whether that accounts for all its earlier deliveries."""
        number = delivery.number
        if number == 1:
            return None, True
        try:
            value = self._find_by_number(delivery.key, number) if number else self._find_in_list(delivery)
            noted, record = (0, None) if value is None else msgspec.convert(value, tuple[int, Record])
        except BrokerError as error:
            if number and not error.is_passing:
                return guess_from_deliveries(number, self._tries), True
            noted, record = 0, None
        except (LookupError, TypeError, ValueError):
            noted, record = 0, None
        return record, not number or noted + 1 >= number

    def write(self, notes: Iterable[Note] = ()) -> bool:
        """Threads that write together share a call. With no notes, it makes the deletions that wait."""
        mine = {note.key: note for note in notes}
        self.unwritten.update(mine)
        with self._writing:
            wanted = mine.keys() or {key for key, note in self.unwritten.copy().items() if note is None}
            while waiting := [key for key in wanted if key in self.unwritten]:
                keys = list(dict.fromkeys([*waiting, *self.unwritten.copy()]))[:MOST_OPERATIONS]
                batch = {key: self.unwritten.pop(key) for key in keys}
                try:
                    self._call([_operation(key, note) for key, note in batch.items()])
                except BrokerError:
                    self.unwritten.update({key: batch[key] for key in batch.keys() - wanted})
                    for key in wanted:
                        self.unwritten.pop(key, None)
                    return False
        return True

    def forget(self, delivery: Delivery) -> None:
        """The job has ended. Only a list is the worse for a note that is left to expire."""
        if not delivery.number:
            self.unwritten[delivery.key] = None

    def _find_by_number(self, key: str, number: int) -> Any:
        """A leaving worker may give back thousands. A final note cannot change, so those are read ahead."""
        if (value := self._read_ahead.pop(key, None)) and value[0] == number - 1:
            return value
        if len(self._read_ahead) > MOST_READ_AHEAD:
            self._read_ahead.clear()
        rows = self._rows(key.partition("/")[0], READ_AHEAD, PASSING_FAILURES, after=key[:-1])
        self._read_ahead |= rows
        return rows.get(key)

    def _find_in_list(self, delivery: Delivery) -> Any:
        if (age := delivery.job.age) is not None and 0 < age < self._list_seconds:
            return None
        prefix, came_at = delivery.key.partition("/")[0] + "/", time.monotonic()
        with self._listing:
            known = self._lists.get(prefix, _List(-math.inf, {}, None))
            if came_at - known.asked_at >= self._list_seconds:
                # If it cannot be had, jobs go on by the old one.
                self._lists[prefix] = known._replace(asked_at=(now := time.monotonic()), cut_at=None)
                rows = self._rows(prefix, MOST_ROWS, 0)
                known = self._lists[prefix] = _List(now, rows, max(rows) if len(rows) == MOST_ROWS else None)
        is_past_the_list = known.cut_at is not None and delivery.key > known.cut_at
        rows = self._rows(delivery.key, 1, PASSING_FAILURES) if is_past_the_list else known.rows
        return rows.get(delivery.key)

    def _rows(self, prefix: str, limit: int, patience: int, **more: str) -> dict[str, Any]:
        [found] = self._call(
            [{"op": "getPrefix", "ns": NAMESPACE, "prefix": prefix, "limit": limit, **more}], patience
        )
        return {row["key"]: row["value"] for row in found["rows"]}

    def _call(self, operations: list[dict[str, Any]], patience: int = PASSING_FAILURES) -> Any:
        failures = 0
        while True:
            try:
                results, self.is_refused = self._broker.key_value(operations), False
                return results
            except BrokerError as error:
                failures, self.is_refused = failures + 1, not error.is_passing
                if self.is_refused:
                    self._complain("the broker's key/value store refuses us, so tries may be miscounted")
                # A broker that is silent has had its time already.
                if self.is_refused or failures > patience or not error.status:
                    raise
                time.sleep(rules.retry_pause(failures, min(1, error.retry_after), rules.chance()))


def _operation(key: str, note: Note | None) -> dict[str, Any]:
    if note is None:
        return {"op": "delete", "ns": NAMESPACE, "key": key}
    return {"op": "put", "ns": NAMESPACE, **msgspec.to_builtins(note)}
