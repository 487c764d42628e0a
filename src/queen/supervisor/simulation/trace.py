"""Reads a trace of jobs: a CSV file with the columns arrival, queue and runtime."""

import csv
import io
import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

COLUMNS = ("arrival", "queue", "runtime")
MAX_BYTES = 512 * 2**20
MAX_ARRIVAL = 31_536_000
MAX_RUNTIME = 86_400
# The years 2001 to 2099, within which a Unix time's size tells whether it is in seconds or a finer unit.
EPOCHS = (1e9, 4.1e9)
UNITS_A_SECOND = (1, 1e3, 1e6, 1e9)
# Spreadsheets put titles and notes above the header.
HEADER_LINES = 20
# The same years as a spreadsheet numbers its days. As seconds, a month of them would pass in half a minute.
SPREADSHEET_DAYS = (36_892, 73_051)
OFFSET = "seconds from the start"


class Job(NamedTuple):
    arrival: float
    queue: str
    runtime: float
    kind: str = ""
    # None leaves these two to the broker and to the pool.
    partition: str | None = None
    tries: int | None = None


class TraceError(Exception):
    pass


def read_trace(path: Path, queues: Collection[str]) -> list[Job]:
    """The jobs in order of arrival."""
    try:
        with path.open("rb") as file:
            content = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
        if max(path.stat().st_size, len(content)) > MAX_BYTES:
            raise TraceError(f"it is larger than {MAX_BYTES // 2**20} MiB; simulate a part of it")
        return parse_trace(content.decode("utf-8-sig"), queues)
    except OSError as error:
        raise TraceError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TraceError(f"{path}: this is not UTF-8 text; save it as CSV UTF-8") from None
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from None


def parse_trace(text: str, queues: Collection[str]) -> list[Job]:
    lines = io.StringIO(text, newline="")
    skipped, delimiter, (arrival_at, queue_at, runtime_at), width = _find_header(lines)
    # Spreadsheets separate cells by semicolons exactly where the comma is the decimal mark.
    number = _comma_number if delimiter == ";" and re.search(r"\d,\d", text) else float
    names = {queue: queue for queue in queues}
    rows, jobs = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), list[Job]()
    first_form = None
    try:
        for row in rows:
            if not any(row) or not "".join(row).strip():
                continue
            if len(row) <= max(arrival_at, queue_at, runtime_at) or any(row[width:]):
                raise ValueError(f"it has {len(row)} cells and the header has {width}")
            queue = names.get(row[queue_at]) or names.get(row[queue_at].strip())
            if queue is None:
                raise ValueError(
                    f"no pool serves the queue {row[queue_at]!r}; the queues are {', '.join(names)}"
                )
            arrival, form = _arrival(row[arrival_at], number)
            if form != (first_form := first_form or form):
                raise ValueError(f"arrival {row[arrival_at]!r} is {form}, and the first was {first_form}")
            if jobs and abs(arrival - jobs[0].arrival) > MAX_ARRIVAL:
                raise ValueError(f"arrival {row[arrival_at]!r} is more than a year from the first")
            jobs.append(Job(arrival, queue, _runtime(row[runtime_at], number)))
    except (ValueError, csv.Error) as error:
        raise TraceError(f"line {skipped + rows.line_num}: {error}") from None
    if not jobs:
        raise TraceError("it has no jobs")
    jobs.sort(key=lambda job: job.arrival)
    start = jobs[0].arrival
    if SPREADSHEET_DAYS[0] < start < jobs[-1].arrival < min(start + 32, SPREADSHEET_DAYS[1]):
        raise TraceError(
            f"arrivals such as {start} look like a spreadsheet's days; use ISO times, or count from 0"
        )
    return (
        jobs
        if first_form == OFFSET
        else [job._replace(arrival=round(job.arrival - start, 6)) for job in jobs]
    )


def _find_header(lines: io.StringIO) -> tuple[int, str, list[int], int]:
    """Its line number, its delimiter, where each of our columns is, and how many it has."""
    for number in range(1, HEADER_LINES + 1):
        line = lines.readline()
        for delimiter in ",;\t|":
            cells = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if all(cells.count(column) == 1 for column in COLUMNS):
                return number, delimiter, [cells.index(column) for column in COLUMNS], len(cells)
    raise TraceError(f"line 1: no header that names each of {', '.join(COLUMNS)} once")


def _comma_number(cell: str) -> float:
    """Beside decimal commas, the point in 1.200 may mark thousands."""
    return float("?" if re.fullmatch(r"\s*[1-9]\d{0,2}\.\d{3}\s*", cell) else cell.replace(",", "."))


def _arrival(cell: str, number: Callable[[str], float]) -> tuple[float, str]:
    """In seconds, and its form, which must be the same throughout."""
    try:
        value = number(cell)
    except ValueError:
        return _iso(cell, number)
    if 0 <= value <= MAX_ARRIVAL:
        return value, OFFSET
    for units in UNITS_A_SECOND:
        if EPOCHS[0] <= value / units <= EPOCHS[1]:
            if re.fullmatch(r"\s*\d[.,]?\d{0,8}[eE].*", cell):
                raise ValueError(
                    f"arrival {cell.strip()} has lost its last digits; save it as a plain number"
                )
            return value / units, "a Unix time"
    raise ValueError(f"arrival {cell.strip()} is not between 0 and {MAX_ARRIVAL} seconds, nor a Unix time")


def _iso(cell: str, number: Callable[[str], float]) -> tuple[float, str]:
    text = re.sub(r" ?UTC$", "Z", cell.strip())
    try:
        # A date alone would put all of a day's jobs at midnight.
        moment = datetime.fromisoformat(text if re.search(r"\d[T ]\d", text) else "")
    except ValueError:
        examples = f"{_example(number)}, nor a time such as 2027-01-31T14:05:09Z"
        raise ValueError(f"arrival {cell!r} is not a number of seconds, such as {examples}") from None
    if moment.tzinfo:
        return moment.timestamp(), "a time with a zone"
    return moment.replace(tzinfo=UTC).timestamp(), "a time with no zone"


def _runtime(cell: str, number: Callable[[str], float]) -> float:
    try:
        value = number(cell)
    except ValueError:
        raise ValueError(f"runtime {cell!r} is not a number of seconds, such as {_example(number)}") from None
    if not 0 <= value <= MAX_RUNTIME:
        raise ValueError(f"runtime {cell.strip()} is not between 0 and {MAX_RUNTIME} seconds")
    return value


def _example(number: Callable[[str], float]) -> str:
    return "1.5" if number is float else "1,5 or 1200"
