"""queen-ctl explain."""

import json

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.control import ANSWER_SECONDS, without_socket
from queen.supervisor.cli.output import Failure, plain, say
from queen.supervisor.cli.target import state_directory
from queen.supervisor.control.client import NoSocket, call
from queen.supervisor.state.documents import Document


def run(arguments: Arguments) -> int:
    directory = state_directory(arguments)
    try:
        status = json.loads(call(directory, "Status", {}, ANSWER_SECONDS))
    except NoSocket:
        raise without_socket(directory, "explain itself") from None
    lanes = [
        lane
        for lane in status["pool_status"]
        if "scaling" in lane and arguments.pool in (None, lane["supervisor"])
    ]
    if not lanes:
        raise Failure(f"there is no pool {arguments.pool!r}; the pools are {', '.join(status['pools'])}")
    if arguments.json:
        keys = ("supervisor", "queue", "strategy", "running", "desired", "draining")
        say(json.dumps([{**{key: lane[key] for key in keys}, **lane["scaling"]} for lane in lanes]))
    else:
        say("\n\n".join(map(_render, lanes)))
    return 0


def _render(lane: Document) -> str:
    scaling, draining = lane["scaling"], f", {lane['draining']} draining" if lane["draining"] else ""
    name = f"{lane['supervisor']}/{lane['queue']}"
    lines = [
        f"{name}: {lane['running']} running, {lane['desired']} desired{draining}",
        f"  observed  {scaling['observed']}",
        *([f"  demand    {scaling['demand']} (strategy {lane['strategy']})"] if scaling["demand"] else []),
        f"  limit     {scaling['limit'] or 'none'}",
    ]
    return "\n".join(map(plain, lines))
