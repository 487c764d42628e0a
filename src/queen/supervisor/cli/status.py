"""queen-ctl status. It reads only files, so it answers for a frozen master and upstream's engines."""

import json
import time

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, complain, plain, say
from queen.supervisor.cli.status_table import render
from queen.supervisor.cli.target import state_directory
from queen.supervisor.state.issues import describe
from queen.supervisor.state.reader import read_assessed


def run(arguments: Arguments) -> int:
    if arguments.fleet:
        from queen.supervisor.cli.fleet import show_fleet

        return show_fleet(arguments)
    directory = state_directory(arguments)
    if arguments.watch:
        from queen.supervisor.cli.watch import watch

        return watch(directory.path)

    now = time.time()
    status = read_assessed(directory, now)
    if arguments.instance not in (None, status.get("instance_id")):
        raise Failure(f"the status is of instance {status.get('instance_id')}, not {arguments.instance}")
    say(json.dumps(status, separators=(",", ":")) if arguments.json else render(status, now))

    failed = []
    if arguments.check_liveness and not status["live"]:
        failed.append(f"not live: {status['liveness_issue']}")
    if arguments.check:
        failed += [f"not ready: {describe(issue, status)}" for issue in status["readiness_issues"]]
    if arguments.check_capacity:
        failed += [
            f"not at full capacity: {describe(issue, status)}" for issue in status["processing_health_issues"]
        ]
    for reason in dict.fromkeys(failed):
        complain(plain(reason))
    return 1 if failed else 0
