"""Writes the history, and keeps it within its age and its size."""

import json
import os
import sqlite3
from collections.abc import Collection, Mapping, Sequence

from queen.supervisor.history.database import NAME, opened, packed
from queen.supervisor.history.values import KEPT_SECONDS, PEAKS, STEPS, Event, HistoryError, Lane, Sums
from queen.supervisor.state.directory import StateDirectory

SET_ASIDE = "history.damaged"
# For each of STEPS. With 256 queues they hold over an hour, a day and a week. With fewer they hold more.
MOST_POINTS = (130_000, 188_000, 131_000)
MOST_EVENTS = 2000
TEXT_CHARACTERS = 500
# The last of a disk is left to the status and the workers' reports, which matter more.
SPARED_BYTES = 4 * 2**20


def _merge(name: str) -> str:
    both = f"max({name}, excluded.{name})" if name in PEAKS else f"{name} + excluded.{name}"
    return f"{name} = coalesce({both}, {name}, excluded.{name})"


ADD_POINT = (
    f"INSERT INTO points VALUES (?, ?, ?{', ?' * len(Sums._fields)}) "
    f"ON CONFLICT (step, time, lane) DO UPDATE SET {', '.join(map(_merge, Sums._fields))}"
)


def write(
    directory: StateDirectory,
    points: Sequence[tuple[int, Mapping[Lane, Sums]]],
    events: Collection[Event],
    now: float,
) -> None:
    """All or nothing. `events` are those that are new or changed, and all that still go on."""
    disk = os.fstatvfs(directory.fd)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < SPARED_BYTES:
        raise HistoryError(f"the state directory's disk has less than {SPARED_BYTES // 2**20} MiB free")
    with opened(directory, create=True) as database:
        for time, lanes in points:
            begun = "SELECT 1 FROM points WHERE step = ? AND time = ?"
            if not database.execute(begun, (STEPS[-1], _period(time))).fetchone():
                _prune(database, time)
            _add_points(database, time, lanes)
        database.execute("UPDATE events SET open = 0 WHERE open")
        for event in events:
            _put_event(database, event, now)


def set_aside(directory: StateDirectory) -> None:
    """Make way for a new file. The last damaged one is kept, for whoever wants to rescue it."""
    directory.remove(f"{NAME}-journal")
    os.replace(NAME, SET_ASIDE, src_dir_fd=directory.fd, dst_dir_fd=directory.fd)


def _add_points(database: sqlite3.Connection, time: int, lanes: Mapping[Lane, Sums]) -> None:
    ids = _ids(database, lanes, time)
    rows = [(id, *packed(sums)) for id, sums in zip(ids, lanes.values(), strict=True)]
    database.executemany(ADD_POINT, ((step, time - time % step, *row) for step in STEPS for row in rows))


def _ids(database: sqlite3.Connection, lanes: Collection[Lane], time: float) -> list[int]:
    """A queue's name is kept for as long as anything refers to it."""
    database.executemany(
        "INSERT INTO lanes (pool, queue, seen) VALUES (?, ?, ?) "
        "ON CONFLICT (pool, queue) DO UPDATE SET seen = excluded.seen WHERE seen < excluded.seen",
        [(*lane, _period(time)) for lane in lanes],
    )
    known = {(pool, queue): id for id, pool, queue, _ in database.execute("SELECT * FROM lanes")}
    return [known[lane] for lane in lanes]


def _period(time: float) -> int:
    return int(time) // STEPS[-1] * STEPS[-1]


def _prune(database: sqlite3.Connection, now: float) -> None:
    """It cuts at multiples of the longest step, so that coarser points take over where finer ones end.

    A week is a week of recording, not of the calendar, so a clock that is wrong cannot make anything old.
    """
    times = "SELECT DISTINCT time FROM points WHERE step = ? AND time < ? ORDER BY time DESC LIMIT 1 OFFSET ?"
    last = database.execute(times, (STEPS[-1], now, KEPT_SECONDS // STEPS[-1] - 1)).fetchone()
    expired = last[0] if last else 0
    for step, most in zip(STEPS, MOST_POINTS, strict=True):
        excess = "SELECT time FROM points WHERE step = ? ORDER BY time DESC LIMIT 1 OFFSET ?"
        cuts = [_period(time) + STEPS[-1] for (time,) in database.execute(excess, (step, most))]
        database.execute("DELETE FROM points WHERE step = ? AND time < ?", (step, max([expired, *cuts])))
    database.execute("DELETE FROM lanes WHERE seen < ?", (expired,))
    database.execute("DELETE FROM events WHERE ended < ?", (expired,))
    excess = "SELECT rowid FROM events ORDER BY ended DESC LIMIT -1 OFFSET ?"
    database.execute(f"DELETE FROM events WHERE rowid IN ({excess})", (MOST_EVENTS,))


def _put_event(database: sqlite3.Connection, event: Event, now: float) -> None:
    # One that goes on is stored as lasting until now, which is all that is known if the master is killed.
    ended = now if event.ended is None else event.ended
    text = event.text[:TEXT_CHARACTERS].encode(errors="backslashreplace").decode()
    ids = json.dumps(_ids(database, event.lanes, ended), separators=(",", ":"))
    database.execute(
        "INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*event.key, event.kind, ended, event.ended is None, text, ids, event.times),
    )
