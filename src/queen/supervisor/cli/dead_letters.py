"""queen-ctl failed and retry."""

import json
import os
import subprocess
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, plain, say, table
from queen.supervisor.cli.progress import progress
from queen.supervisor.cli.remote import from_here, from_master
from queen.supervisor.cli.target import configuration, directory_named_alone
from queen.supervisor.policy.words import count
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.reader import read_status

if TYPE_CHECKING:
    from queen.supervisor.broker.dead_letters.commands import DeadLetters
    from queen.supervisor.broker.dead_letters.pool import Choice

ANSWER_SECONDS = 300
# For each queue.
TABLE_ROWS = 20
JSON_ROWS = 1000
ERROR_WIDTH = 100


def run(arguments: Arguments) -> int:
    say(_failed(arguments) if arguments.command == "failed" else plain(_retry(arguments)))
    return 0


def _failed(arguments: Arguments) -> str:
    pool, most = arguments.pool, JSON_ROWS if arguments.json else TABLE_ROWS
    fields = {"pool": pool, "job": arguments.job, "since": arguments.since, "most": most}
    if answer := from_master(arguments, "ListLetters", fields, ANSWER_SECONDS):
        listing = json.loads(answer)
    else:
        listing = _here(arguments, None, lambda letters, choice: letters.listing(pool, choice, most))
    return json.dumps(listing) if arguments.json else _render(listing)


def _retry(arguments: Arguments) -> str:
    pool, ids, force = arguments.pool, arguments.ids or None, arguments.force
    fields = {"pool": pool, "ids": json.dumps(ids), "job": arguments.job, "since": arguments.since}
    with progress("retrying") as show:

        def follow(directory: StateDirectory) -> None:
            with suppress(StateError):
                show(read_status(directory).get("retry_progress", 0))

        return from_master(arguments, "RetryLetters", {**fields, "force": force}, None, follow) or str(
            _here(arguments, ids, lambda letters, choice: letters.retry(pool, choice, force, _spawn, show))
        )


def _spawn(argv: tuple[str, ...], env: Mapping[str, str], **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(argv, env={**os.environ, **env}, **options)


def _here(
    arguments: Arguments,
    ids: list[str] | None,
    work: "Callable[[DeadLetters, Choice], Coroutine[Any, Any, Any]]",
) -> Any:
    from queen.supervisor.broker.dead_letters.commands import DeadLetters
    from queen.supervisor.broker.dead_letters.pool import Choice

    config, choice = configuration(arguments), Choice(ids, arguments.job, arguments.since)
    named = directory_named_alone(arguments)
    # The configuration that happens to lie here may be another application's.
    if named and os.path.realpath(named) != os.path.realpath(config.state_directory):
        raise Failure(f"no master in {named} can ask the broker; name its --config or --artisan")
    return from_here(lambda reactor: work(DeadLetters(reactor, config), choice))


def _render(listing: Document) -> str:
    rows: list[list[object]] = []
    totals = []
    for each in listing["queues"]:
        queue = f"{each['pool']}/{each['queue']}"
        for job in each["jobs"]:
            failed_at = job["failed_at"] and job["failed_at"][:19].replace("T", " ")
            rows.append([queue, job["name"], job["id"], job["job_id"], failed_at, _clipped(job["error"])])
        totals += _totals(queue, each)
    heading: list[object] = ["QUEUE", "NAME", "ID", "JOB", "FAILED (UTC)", "ERROR"]
    return "\n".join([table([heading, *rows])] * bool(rows) + [*map(plain, totals)]) or "no dead letters"


def _totals(queue: str, listed: Document) -> list[str]:
    shown, total, names = len(listed["jobs"]), listed["total"], listed["names"]
    more = f"the newest {shown} of {total}; --json lists up to {JSON_ROWS}"
    lines = [f"{queue}: {more if shown < total else f'{total} in all'}"] if total else []
    if any(names):
        if listed["read"] < total:
            lines.append(f"  among the newest {listed['read']}:")
        lines += [f"  {number} {name or 'without a name'}" for name, number in names.items()]
    if kept := listed["kept"]:
        lines.append(
            f"{queue}: the broker could not file {count(kept, 'dead job')}, of any name and time; "
            f"to retry, run a worker on the queue {listed['queue']}.dead"
        )
    return lines


def _clipped(error: str | None) -> str | None:
    return error[: ERROR_WIDTH - 3] + "..." if error and len(error) > ERROR_WIDTH else error
