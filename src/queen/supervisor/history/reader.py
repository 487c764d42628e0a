"""Reads the history, with or without a master.

Each function blocks, may be called from any thread, and raises `HistoryError` with words for the operator.
Where nothing has been recorded, the result is empty. Importing this module loads SQLite.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from queen.supervisor.history.database import Row, opened, unpacked
from queen.supervisor.history.values import (
    ALL,
    PEAKS,
    STEPS,
    Cost,
    Event,
    KindKey,
    KindRecord,
    Lane,
    Point,
    Sums,
    Work,
    added,
    combined,
)
from queen.supervisor.state.directory import StateDirectory

# A master confirms what goes on with each write. After this long without one, it is taken to be gone.
CONFIRMED_SECONDS = 90

TOTALS = {
    row: ", ".join(f"max({name})" if name in PEAKS else f"sum({name})" for name in row._fields)
    for row in (Sums, Work)
}
# Points are stored by time, so one queue's are looked up one by one.
ONE_LANE = f"""
WITH RECURSIVE times(at) AS (
    VALUES (:start) UNION ALL SELECT at + :stored FROM times WHERE at + :stored < :end
)
SELECT time / :step * :step, {TOTALS[Sums]}
FROM times CROSS JOIN points ON step = :stored AND time = at AND lane = :lane GROUP BY 1
"""


class Span(NamedTuple):
    # Oldest first. There are none for a time when no master ran, which a chart shows as a gap.
    points: list[Point]
    # Those that overlap the span, in order of beginning.
    events: list[Event]


def read(directory: StateDirectory, since: float, until: float, step: int = 0, lane: Lane = ALL) -> Span:
    """The points of one `(pool, queue)` or of the total, and the events that concern it.

    `step` is the seconds that a point should span. It is rounded down to a multiple of a stored step, and
    points that have aged into a coarser one come as they are, so go by each point's own `step`.
    `Point.figures()` and `Event._asdict()` are ready for JSON.
    """
    with opened(directory) as database:
        lanes, points = _lanes(database), list[Point]()
        for id in (id for id in lanes if lanes[id] == lane):
            for stored, start, end in _stretches(database, since, until, step):
                length = max(stored, step - step % stored)
                values = {"lane": id, "stored": stored, "start": start, "end": end, "step": length}
                for time, *sums in database.execute(ONE_LANE, values):
                    if points and time <= points[-1].time:
                        points[-1] = points[-1]._replace(
                            sums=combined([points[-1].sums, unpacked(Sums, sums)])
                        )
                    else:
                        points.append(Point(time, length, unpacked(Sums, sums)))
        overlaps = "(ended >= :since OR open AND unsettled) AND began <= :until"
        events = _events(database, overlaps, {"since": since, "until": until})
        return Span(points, [each for each in events if lane == ALL or not each.lanes or lane in each.lanes])


def totals(directory: StateDirectory, since: float, until: float) -> dict[Lane, Sums]:
    """The whole span as one stretch, for each queue that was recorded in it and for `ALL`."""
    with opened(directory) as database:
        lanes, parts = _lanes(database), _parts(database, "points", "lane", Sums, since, until)
    return {lanes[id]: combined(parts[id]) for id in sorted(lanes, key=lanes.__getitem__) if id in parts}


def kinds(directory: StateDirectory, since: float, until: float) -> dict[KindKey, KindRecord]:
    """Each kind that ran in the span. Its error is its last, if that came in the span."""
    with opened(directory) as database:
        lanes, parts, found = _lanes(database), _parts(database, "work", "kind", Work, since, until), {}
        for id, lane, name, error, at in database.execute(
            "SELECT id, lane, name, error, error_at FROM kinds"
        ):
            if id in parts and lane in lanes:
                last = (error, at) if at is not None and since <= at <= until else ()
                found[*lanes[lane], name] = KindRecord(added(parts[id]), *last)
        return found


def unsettled(directory: StateDirectory) -> list[Event]:
    with opened(directory) as database:
        return list(_events(database, "unsettled", {"until": 0}))


def _parts(
    database: sqlite3.Connection, table: str, by: str, shape: type[Row], since: float, until: float
) -> dict[int, list[Row]]:
    """Each id's totals, one for each stretch. The first point may begin a little before the span."""
    query = f"SELECT {by}, {TOTALS[shape]} FROM {table} WHERE step = ? AND time >= ? AND time < ? GROUP BY 1"
    parts: dict[int, list[Row]] = {}
    for stretch in _stretches(database, since, until, int(until - since) // 60, table):
        for id, *row in database.execute(query, stretch):
            parts.setdefault(id, []).append(unpacked(shape, row))
    return parts


def _stretches(
    database: sqlite3.Connection, since: float, until: float, step: int, table: str = "points"
) -> list[tuple[int, int, int]]:
    """The stored step to read from each start to each end, oldest first: the best that is still kept."""
    found, end = [], int(until) + 1
    for stored in STEPS[max(0, sum(each <= step for each in STEPS) - 1) :]:
        (oldest,) = database.execute(f"SELECT min(time) FROM {table} WHERE step = ?", (stored,)).fetchone()
        if oldest is not None:
            start = max(int(since) // stored * stored, oldest - oldest % STEPS[-1])
            if start < end:
                found.append((stored, start, end))
            if start <= since:
                break
            end = min(end, start)
    return found[::-1]


def _lanes(database: sqlite3.Connection) -> dict[int, Lane]:
    return {id: (pool, queue) for id, pool, queue, _ in database.execute("SELECT * FROM lanes")}


def _events(database: sqlite3.Connection, condition: str, values: dict[str, float]) -> Iterator[Event]:
    lanes, goes_on = _lanes(database), f"open AND (unsettled OR ended >= :until - {CONFIRMED_SECONDS})"
    rows = database.execute(
        f"SELECT kind, code, began, CASE WHEN NOT ({goes_on}) THEN ended END, text, lanes, times, job, "
        f"costs, unsettled FROM events WHERE {condition} ORDER BY began",
        values,
    )
    for kind, code, began, ended, text, ids, times, job, costs, unsettled in rows:
        where = tuple(lanes[id] for id in json.loads(ids) if id in lanes)
        paid = tuple(map(Cost._make, json.loads(costs)))
        yield Event(kind, code, began, ended, text, where, times, job, paid, bool(unsettled))
