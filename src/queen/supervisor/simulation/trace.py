"""Reads a trace of jobs: a CSV file with the columns arrival, queue and runtime."""

import csv
import io
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

COLUMNS = ("arrival", "queue", "runtime")
MAX_BYTES = 512 * 2**20
MAX_ARRIVAL = 31_536_000
MAX_RUNTIME = 86_400
# Spreadsheets put titles and notes above the header.
HEADER_LINES = 20


class Job(NamedTuple):
    arrival: float
    queue: str
    runtime: float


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
    rows, jobs = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), []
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
            arrival = _seconds("arrival", row[arrival_at], MAX_ARRIVAL, number)
            jobs.append(Job(arrival, queue, _seconds("runtime", row[runtime_at], MAX_RUNTIME, number)))
    except (ValueError, csv.Error) as error:
        raise TraceError(f"line {skipped + rows.line_num}: {error}") from None
    if not jobs:
        raise TraceError("it has no jobs")
    jobs.sort(key=lambda job: job.arrival)
    return jobs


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


def _seconds(column: str, cell: str, most: int, number: Callable[[str], float]) -> float:
    try:
        value = number(cell)
    except ValueError:
        example = "1.5" if number is float else "1,5 or 1200"
        raise ValueError(f"{column} {cell!r} is not a number of seconds, such as {example}") from None
    if not 0 <= value <= most:
        hint = "; count from the start of the trace" if column == "arrival" and value > most else ""
        raise ValueError(f"{column} {cell.strip()} is not between 0 and {most} seconds{hint}")
    return value
