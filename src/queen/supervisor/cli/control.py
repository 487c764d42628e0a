"""queen-ctl pause, continue and terminate: over the socket, or through `control.json` when there is none."""

import time

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, plain, say
from queen.supervisor.cli.target import state_directory
from queen.supervisor.control.client import NoSocket, call
from queen.supervisor.state.directory import StateDirectory

ANSWER_SECONDS = 10


def run(arguments: Arguments) -> int:
    directory = state_directory(arguments)
    if arguments.command == "terminate" and arguments.wait:
        _terminate_and_wait(directory, arguments)
    else:
        say(plain(_send(directory, arguments)))
    return 0


def _send(directory: StateDirectory, arguments: Arguments) -> str:
    pool = getattr(arguments, "pool", None)
    try:
        fields = {"instance": arguments.instance, "pool": pool}
        return call(directory, arguments.command.title(), fields, ANSWER_SECONDS)
    except NoSocket:
        if pool is not None:
            raise without_socket(directory, f"{arguments.command} a single pool") from None

    from queen.supervisor.state import control_file

    control_file.send(directory, arguments.command, arguments.instance, time.time())
    return f"{arguments.command} requested through control.json; the status will show its effect"


def without_socket(directory: StateDirectory, wish: str) -> Failure:
    from queen.supervisor.state.reader import read_assessed

    status = read_assessed(directory, time.time())
    if not status["live"]:
        return Failure(f"there is no live master to command: {status['liveness_issue']}")
    return Failure(f"this master (engine {status.get('engine')}) has no control socket, so it cannot {wish}")


def _terminate_and_wait(directory: StateDirectory, arguments: Arguments) -> None:
    from queen.supervisor.state.locks import current_owner
    from queen.supervisor.state.reader import read_status

    owner = current_owner(directory)
    ours = owner is not None and arguments.instance in (None, owner.get("instance_id"))
    if owner is not None and arguments.instance is None:
        # An outer monitor may start another at any moment; that one is not ours to end or to wait for.
        arguments.instance = owner.get("instance_id")
    if not (ours and read_status(directory).get("state") == "terminating"):
        say(plain(_send(directory, arguments)))
    began = time.monotonic()
    while current_owner(directory) == owner is not None:
        time.sleep(0.002 if time.monotonic() - began < 1 else 0.05)
    say("stopped")
