"""The stored format, and the one way to open it.

Each use has a connection of its own, so any thread may call, and a file that was removed is noticed. Nothing
else may open the file: closing any descriptor of it would release the locks of every thread.
"""

import json
import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TypeVar
from urllib.parse import quote

from queen.supervisor.history.values import NAME, HistoryError, Sums, Work
from queen.supervisor.state.directory import StateDirectory

# In SQLite's `user_version`, which is 0 in a file that is yet to be set up.
VERSION = 2
LOCK_SECONDS = 2

# Fractions are stored in thousandths, since SQLite packs small integers and not floats.
SCALES = {
    row: tuple(1000 if kind in (float, float | None) else 1 for kind in row.__annotations__.values())
    for row in (Sums, Work)
}
LARGEST = 2**50
Row = TypeVar("Row", Sums, Work)

# Rows are in order of time, so that a write touches few pages however many queues and kinds there are.
FORMAT_1 = f"""
CREATE TABLE lanes (id INTEGER PRIMARY KEY, pool TEXT NOT NULL, queue TEXT NOT NULL, seen INTEGER NOT NULL,
    UNIQUE (pool, queue));
CREATE TABLE points (step INTEGER, time INTEGER, lane INTEGER, {" INTEGER, ".join(Sums._fields[:25])} INTEGER,
    PRIMARY KEY (step, time, lane)) WITHOUT ROWID;
CREATE TABLE events (began REAL, code TEXT, subject TEXT, kind TEXT, ended REAL, open INTEGER, text TEXT,
    lanes TEXT, times INTEGER, PRIMARY KEY (began, code, subject));
"""
KINDS = f"""
CREATE {{temp}} TABLE kinds (id INTEGER PRIMARY KEY, lane INTEGER NOT NULL, name TEXT NOT NULL,
    seen INTEGER NOT NULL, weight INTEGER NOT NULL, error TEXT, error_at REAL, UNIQUE (lane, name));
CREATE {{temp}} TABLE work (step INTEGER, time INTEGER, kind INTEGER,
    {" INTEGER, ".join(Work._fields)} INTEGER, PRIMARY KEY (step, time, kind)) WITHOUT ROWID;
"""
FORMAT_2 = f"""{KINDS.format(temp="")}
ALTER TABLE points ADD longest_wait INTEGER;
ALTER TABLE points ADD put_back INTEGER;
ALTER TABLE events ADD job TEXT;
ALTER TABLE events ADD costs TEXT NOT NULL DEFAULT '[]';
ALTER TABLE events ADD unsettled INTEGER NOT NULL DEFAULT 0;
"""
# A reader leaves a file of format 1 as it is, because a master of the older release may still be writing it.
AS_FORMAT_2 = f"""PRAGMA temp_store = MEMORY; {KINDS.format(temp="TEMP")}
CREATE TEMP VIEW points AS SELECT *, NULL AS longest_wait, NULL AS put_back FROM main.points;
CREATE TEMP VIEW events AS SELECT *, NULL AS job, '[]' AS costs, 0 AS unsettled FROM main.events;
"""


class Damaged(HistoryError):
    pass


@contextmanager
def opened(directory: StateDirectory, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction. With no file, a reader is given an empty history."""
    path = f"{directory.path}/{NAME}"
    try:
        # SQLite goes by the path, not by the open directory.
        directory.verify()
        if create and not directory.exists(NAME):
            os.close(directory.open(NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        with closing(_connect(directory, path, create)) as database:
            database.execute("BEGIN IMMEDIATE" if create else "BEGIN")
            yield database
            database.execute("COMMIT")
    except OSError as error:
        raise HistoryError(f"{path}: {error.strerror}") from None
    except (sqlite3.Error, json.JSONDecodeError) as error:
        # A plain error from our own statements means that the tables are not ours.
        damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in damage:
            raise Damaged(f"{path} is damaged ({error})") from None
        raise HistoryError(f"{path}: {error}") from None


def packed(row: Row) -> list[float | None]:
    values = zip(row, SCALES[type(row)], strict=True)
    return [value and min(round(value * scale), LARGEST) for value, scale in values]


def unpacked(shape: type[Row], row: Sequence[float | None]) -> Row:
    values = zip(row, SCALES[shape], strict=True)
    return shape._make(value and (value / scale if scale > 1 else int(value)) for value, scale in values)


def _upgrade(database: sqlite3.Connection, version: int) -> None:
    """All or nothing."""
    steps = "".join((FORMAT_1, FORMAT_2)[version:])
    database.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {VERSION}; COMMIT;")


def _connect(directory: StateDirectory, path: str, create: bool) -> sqlite3.Connection:
    version = 0
    if directory.exists(NAME):
        found = os.lstat(path)
        if not stat.S_ISREG(found.st_mode):
            raise Damaged(f"{path} is not a regular file")
        if create and stat.S_IMODE(found.st_mode) != 0o600:
            os.chmod(path, 0o600)
        # A reader may write too, because it may have to undo what a killed master left half done.
        address = f"file:{quote(os.fsencode(path))}?mode=rw"
        database = sqlite3.connect(address, timeout=LOCK_SECONDS, isolation_level=None, uri=True)
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise HistoryError(
                    f"{path} is in format {version}, of a newer release, and this one knows {VERSION}; "
                    "upgrade, or move the file away to begin a new history"
                )
            database.executescript("PRAGMA cache_size = -256; PRAGMA synchronous = NORMAL")
            if create and version < VERSION:
                _upgrade(database, version)
            elif version == 1:
                database.executescript(AS_FORMAT_2)
        except BaseException:
            database.close()
            raise
        if version or create:
            return database
        database.close()
    database = sqlite3.connect(":memory:", isolation_level=None)
    _upgrade(database, 0)
    return database
