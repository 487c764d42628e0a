"""Writes the history, and keeps it within its age and its size."""

import json
import os
import sqlite3
from collections.abc import Collection, Mapping, Sequence

from queen.supervisor.history.database import opened, packed
from queen.supervisor.history.values import (
    KEPT_SECONDS,
    NAME,
    OTHER,
    PEAKS,
    STEPS,
    Event,
    HistoryError,
    KindKey,
    KindRecord,
    Lane,
    Step,
    Sums,
    Work,
)
from queen.supervisor.state.directory import StateDirectory

SET_ASIDE = "history.damaged"
# For each of STEPS. With 256 queues they hold over an hour, a day and a week. With fewer they hold more.
MOST_POINTS = (130_000, 188_000, 131_000)
# A kind has a row only for a step in which it ran. The last holds a week of 600 kinds that never rest.
MOST_WORK = (60_000, 120_000, 303_000)
MOST_KINDS = 2000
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
MERGE_WORK = f"ON CONFLICT (step, time, kind) DO UPDATE SET {', '.join(map(_merge, Work._fields))}"
ADD_KIND = """
INSERT INTO kinds VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (lane, name) DO UPDATE SET
    seen = max(seen, excluded.seen), weight = weight + excluded.weight,
    error = coalesce(excluded.error, error), error_at = coalesce(excluded.error_at, error_at)
"""
# The least active quarter of the names joins `other`.
FOLD_KINDS = (
    f"CREATE TEMP TABLE folded AS SELECT id, lane, seen FROM kinds WHERE name != '{OTHER}' "
    "ORDER BY weight, seen LIMIT (SELECT count(*) - :most * 3 / 4 FROM kinds)",
    f"INSERT INTO kinds SELECT NULL, lane, '{OTHER}', max(seen), 0, NULL, NULL FROM folded GROUP BY lane "
    "ON CONFLICT (lane, name) DO UPDATE SET seen = max(seen, excluded.seen)",
    f"INSERT INTO work SELECT step, time, kinds.id, {', '.join(Work._fields)} FROM work "
    f"JOIN folded ON kind = folded.id JOIN kinds USING (lane) WHERE name = '{OTHER}' {MERGE_WORK}",
    "DELETE FROM work WHERE kind IN (SELECT id FROM folded)",
    "DELETE FROM kinds WHERE id IN (SELECT id FROM folded)",
    "DROP TABLE folded",
)


def write(
    directory: StateDirectory,
    steps: Sequence[Step],
    events: Collection[Event],
    now: float,
) -> None:
    """All or nothing. `events` are those that are new or changed, and all that still go on."""
    disk = os.fstatvfs(directory.fd)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < SPARED_BYTES:
        raise HistoryError(f"the state directory's disk has less than {SPARED_BYTES // 2**20} MiB free")
    with opened(directory, create=True) as database:
        for time, lanes, kinds in steps:
            begun = "SELECT 1 FROM points WHERE step = ? AND time = ?"
            if not database.execute(begun, (STEPS[-1], _period(time))).fetchone():
                _prune(database, time)
            _add_points(database, time, lanes)
            _add_work(database, time, kinds)
        database.execute("UPDATE events SET open = 0 WHERE open AND NOT unsettled")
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


def _add_work(database: sqlite3.Connection, time: int, kinds: Mapping[KindKey, KindRecord]) -> None:
    if not kinds:
        return
    lanes = _ids(database, [key[:2] for key in kinds], time)
    for lane, ((_, _, name), (work, error, error_at)) in zip(lanes, kinds.items(), strict=True):
        named = lane, _storable(name)
        database.execute(
            ADD_KIND, (*named, _period(time), sum(work[:4]), error and _storable(error), error_at)
        )
        (id,) = database.execute("SELECT id FROM kinds WHERE lane = ? AND name = ?", named).fetchone()
        database.executemany(
            f"INSERT INTO work VALUES (?, ?, ?{', ?' * len(work)}) {MERGE_WORK}",
            [(step, time - time % step, id, *packed(work)) for step in STEPS],
        )
    if database.execute("SELECT count(*) FROM kinds").fetchone()[0] > MOST_KINDS:
        for statement in FOLD_KINDS:
            database.execute(statement, {"most": MOST_KINDS})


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
    for table, limits in (("points", MOST_POINTS), ("work", MOST_WORK)):
        for step, most in zip(STEPS, limits, strict=True):
            excess = f"SELECT time FROM {table} WHERE step = ? ORDER BY time DESC LIMIT 1 OFFSET ?"
            cuts = [_period(time) + STEPS[-1] for (time,) in database.execute(excess, (step, most))]
            database.execute(
                f"DELETE FROM {table} WHERE step = ? AND time < ?", (step, max([expired, *cuts]))
            )
    for table, column in (("lanes", "seen"), ("kinds", "seen"), ("events", "ended")):
        database.execute(f"DELETE FROM {table} WHERE {column} < ?", (expired,))
    # The most common sort of event loses its oldest, so that one flapping cause cannot evict the deploys.
    rank = "row_number() OVER (PARTITION BY code ORDER BY ended DESC)"
    excess = f"SELECT rowid FROM events ORDER BY {rank} LIMIT -1 OFFSET ?"
    database.execute(f"DELETE FROM events WHERE rowid IN ({excess})", (MOST_EVENTS,))


def _put_event(database: sqlite3.Connection, event: Event, now: float) -> None:
    # One that goes on is stored as lasting until now, which is all that is known if the master is killed.
    ended = now if event.ended is None else event.ended
    ids = json.dumps(_ids(database, event.lanes, ended), separators=(",", ":"))
    began, code, subject = event.key
    first = began, code, _storable(subject), event.kind, ended, event.ended is None, _storable(event.text)
    costs = json.dumps(event.costs, ensure_ascii=False).encode(errors="replace").decode()
    database.execute(
        "INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*first, ids, event.times, event.job and _storable(event.job), costs, event.unsettled),
    )


def _storable(text: str) -> str:
    return text[:TEXT_CHARACTERS].encode(errors="backslashreplace").decode()
