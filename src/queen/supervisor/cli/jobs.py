"""queen-ctl jobs."""

import json
import time
from contextlib import suppress

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.history import clock, of_pool
from queen.supervisor.cli.output import plain, say, seconds_or_none, table
from queen.supervisor.cli.target import state_directory
from queen.supervisor.history.jobs import kind_figures
from queen.supervisor.history.reader import totals
from queen.supervisor.history.values import ALL, job_words, lanes_of
from queen.supervisor.policy.words import duration
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.reader import read_assessed

HEADING = ["QUEUE", "NAME", "SUCCEEDED", "FAILED", "PUT BACK", "DEAD", "RUNTIME", "WAITED", "NOW"]
TROUBLES = {"failing": "failing", "hanging": "hanging", "put_back": "only put back"}


def run(arguments: Arguments) -> int:
    directory, until, status = state_directory(arguments), time.time(), None
    since = until - arguments.since
    with suppress(StateError):
        assessed = read_assessed(directory, until)
        status = assessed if assessed["live"] and assessed.get("engine") == "python" else None
    rows = kind_figures(directory, since, until, status)
    if arguments.pool is not None:
        served = lanes_of(status) if status else {}
        of_pool({*totals(directory, since, until), *served} - {ALL}, arguments.pool)
        rows = [row for row in rows if row["supervisor"] == arguments.pool]
    if arguments.json:
        say(json.dumps({"since": int(since), "until": int(until), "jobs": rows}))
    elif rows:
        errors = [
            plain(f"{job_words(row['name'])}: last error, at {clock(row['error_at'])}: {row['error']}")
            for row in rows
            if row["error"]
        ]
        say("\n\n".join(filter(None, (table([[*HEADING], *map(_cells, rows)]), "\n".join(errors)))))
    else:
        say(f"No worker has reported a job in the last {duration(arguments.since)}.")
    return 0


def _cells(row: Document) -> list[object]:
    now = [
        row["trouble"] and f"{TROUBLES[row['trouble']['code']]} since {clock(row['trouble']['since'])}",
        row["held"] and "held by the brake",
        row["running"] and f"{row['running']} running",
    ]
    return [
        f"{row['supervisor']}/{row['queue']}",
        row["name"] or "(no name)",
        *(row[key] for key in ("succeeded", "failed", "put_back", "dead")),
        *(seconds_or_none(row[key]) for key in ("runtime_seconds", "wait_seconds")),
        ", ".join(filter(None, now)),
    ]
