"""queen-ctl reload, restart, rollback, scale and upgrade, with their progress."""

import json
import sys
import time
from contextlib import suppress

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.control import ANSWER_SECONDS, without_socket
from queen.supervisor.cli.output import Failure, plain, say
from queen.supervisor.cli.releases import mixed_releases
from queen.supervisor.cli.target import source_seen, state_directory
from queen.supervisor.control.client import Closed, CommandFailed, NoSocket, call
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.reader import read_assessed, read_status


def run(arguments: Arguments) -> int:
    directory = state_directory(arguments)
    names = ("instance", "pool", "force", "minimum", "maximum")
    fields: dict[str, object] = {name: getattr(arguments, name, None) for name in names}
    if arguments.command in ("reload", "restart"):
        fields["seen"] = source_seen(arguments)
    try:
        say(plain(_outcome(directory, arguments.command, fields)))
    except NoSocket:
        raise without_socket(directory, arguments.command) from None
    # On a full disk there may be no status, and the deploy has succeeded all the same.
    with suppress(StateError):
        for remark in mixed_releases(read_status(directory)):
            say(plain(remark))
    return 0


def _outcome(directory: StateDirectory, command: str, fields: dict[str, object]) -> str:
    show = Progress(directory).show
    try:
        return call(directory, command.title(), fields, None, show)
    except Closed:
        if command != "upgrade":
            raise
    # The master has become the new version, which alone knows how the rest goes.
    return call(directory, "Upgraded", fields, None, show)


class Progress:
    def __init__(self, directory: StateDirectory) -> None:
        self._directory, self._shown = directory, ""

    def show(self) -> None:
        """A roll has no time limit, so the heartbeat is what tells a slow one from a frozen master."""
        status = read_assessed(self._directory, time.time())
        if status.get("state") == "stale":
            try:
                # On a full disk it is only the file that has stopped.
                status = json.loads(call(self._directory, "Status", {}, ANSWER_SECONDS))
            except (CommandFailed, NoSocket):
                reason = status["liveness_issue"]
                raise Failure(f"gave up waiting, and the outcome is unknown: {reason}") from None
        if roll := status.get("roll"):
            done = f"{roll['workers'] - roll['remaining']} of {roll['workers']}"
            line = f"{done} replaced, {roll['unproven']} proving, {status['draining']} draining"
            if line != self._shown:
                self._shown = line
                print(line, file=sys.stderr, flush=True)
