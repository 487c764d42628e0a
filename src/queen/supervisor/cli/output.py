"""Words for the terminal. What they quote comes from files and workers, and stays text."""

import sys

from queen.supervisor.policy.words import duration
from queen.supervisor.state.documents import Document


class Failure(Exception):
    """Ends a command with this message and exit status 1."""


def plain(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    # As bytes, so that a queue's name cannot fail to print under some locale.
    sys.stdout.buffer.write(text.encode(errors="backslashreplace") + b"\n")
    sys.stdout.flush()


def complain(message: str) -> int:
    print("queen-ctl: " + "\n".join(map(plain, message.split("\n"))), file=sys.stderr, flush=True)
    return 1


def table(rows: list[list[object]]) -> str:
    """The first row is the heading. None shows as a dash."""
    cells = [["-" if value is None else plain(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def seconds_or_none(seconds: object) -> str | None:
    return duration(seconds) if isinstance(seconds, int | float) else None


def failing_job(failure: Document) -> str:
    age = failure.get("age_seconds")
    when = f", last {duration(age)} ago" if isinstance(age, int) else ""
    return f"{failure.get('name')} ({failure.get('count')} failed{when}): {failure.get('error')}"
