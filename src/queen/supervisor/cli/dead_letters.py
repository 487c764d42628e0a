"""queen-ctl failed and retry."""

import json
import os
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, plain, say, table
from queen.supervisor.cli.remote import from_here, from_master
from queen.supervisor.cli.target import configuration, directory_named_alone
from queen.supervisor.state.documents import Document

if TYPE_CHECKING:
    from queen.supervisor.broker.dead_letters import DeadLetters

ANSWER_SECONDS = 120
# For each queue.
TABLE_ROWS = 20
JSON_ROWS = 1000
ERROR_WIDTH = 100


def run(arguments: Arguments) -> int:
    say(_failed(arguments) if arguments.command == "failed" else plain(_retry(arguments)))
    return 0


def _failed(arguments: Arguments) -> str:
    pool, most = arguments.pool, JSON_ROWS if arguments.json else TABLE_ROWS
    answer = from_master(arguments, "Failed", {"pool": pool, "most": most}, ANSWER_SECONDS)
    listing = json.loads(answer) if answer else _here(arguments, lambda letters: letters.listing(pool, most))
    return json.dumps(listing) if arguments.json else _render(listing)


def _retry(arguments: Arguments) -> str:
    pool, ids, force = arguments.pool, None if arguments.all else arguments.ids, arguments.force
    answer = from_master(arguments, "Retry", {"pool": pool, "ids": json.dumps(ids), "force": force}, None)
    return answer or str(_here(arguments, lambda letters: letters.retry(pool, ids, force)))


def _here(arguments: Arguments, work: "Callable[[DeadLetters], Coroutine[Any, Any, Any]]") -> Any:
    from queen.supervisor.broker.dead_letters import DeadLetterError, DeadLetters

    config = configuration(arguments)
    named = directory_named_alone(arguments)
    # The configuration that happens to lie here may be another application's.
    if named and os.path.realpath(named) != os.path.realpath(config.state_directory):
        raise Failure(f"no master in {named} can ask the broker; name its --config or --artisan")
    try:
        return from_here(config, lambda reactor, config: work(DeadLetters(reactor, config)))
    except DeadLetterError as error:
        raise Failure(plain(error)) from None


def _render(listing: Document) -> str:
    rows: list[list[object]] = []
    notes = []
    for each in listing["queues"]:
        name = f"{each['pool']}/{each['queue']}"
        for job in each["jobs"]:
            failed_at = job["failed_at"] and job["failed_at"][:19].replace("T", " ")
            rows.append([name, job["id"], job["job_id"], failed_at, _clipped(job["error"])])
        if (shown := len(each["jobs"])) < each["total"]:
            notes.append(f"{name}: the newest {shown} of {each['total']}; --json lists up to {JSON_ROWS}")
    notes += [f"{pool} is Laravel's: see php artisan queue:failed" for pool in listing["laravel_pools"]]
    heading: list[object] = ["QUEUE", "ID", "JOB", "FAILED (UTC)", "ERROR"]
    return "\n".join([table([heading, *rows]) if rows else "no dead letters", *map(plain, notes)])


def _clipped(error: str | None) -> str | None:
    return error[: ERROR_WIDTH - 3] + "..." if error and len(error) > ERROR_WIDTH else error
