"""queen-ctl explain."""

import json
import math

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.control import ANSWER_SECONDS, without_socket
from queen.supervisor.cli.output import Failure, failing_job, plain, say
from queen.supervisor.cli.target import state_directory
from queen.supervisor.control.client import NoSocket, call
from queen.supervisor.policy.words import duration
from queen.supervisor.simulation.kinds import slow_kind
from queen.supervisor.state.documents import Document

JSON_KEYS = (
    *("supervisor", "queue", "strategy", "running", "desired", "draining", "succeeded", "failed", "dead"),
    *("measured_wait_seconds", "failures", "troubles", "brake", "slow_kind"),
)


def run(arguments: Arguments) -> int:
    lanes = [lane for lane in current_lanes(arguments, "explain itself") if "scaling" in lane]
    if arguments.json:
        say(json.dumps([{**{key: lane.get(key) for key in JSON_KEYS}, **lane["scaling"]} for lane in lanes]))
    else:
        say("\n\n".join(map(_render, lanes)))
    return 0


def current_lanes(arguments: Arguments, purpose: str) -> list[Document]:
    """The chosen pool's queues or all, from the master itself, which reads its workers' reports first."""
    directory = state_directory(arguments)
    try:
        status = json.loads(call(directory, "Status", {}, ANSWER_SECONDS))
    except NoSocket:
        raise without_socket(directory, purpose) from None
    lanes = [lane for lane in status["pool_status"] if arguments.pool in (None, lane["supervisor"])]
    if not lanes:
        raise Failure(f"there is no pool {arguments.pool!r}; the pools are {', '.join(status['pools'])}")
    seconds = max(1, status["uptime_seconds"])
    return [lane | {"slow_kind": _slow_kind(lane, seconds)} for lane in lanes]


def _slow_kind(lane: Document, seconds: float) -> str | None:
    """Blamed only for the wait that it accounts for, by the partitions or the workers that it fills."""
    kinds = {each["name"]: each for each in lane.get("kinds") or ()}
    slow = slow_kind({name: (k["succeeded"] + k["failed"], k["seconds"]) for name, k in kinds.items()})
    if slow is None:
        return None
    quick = [each for each in kinds.values() if (each["runtime_seconds"] or 0) < slow.runtime / 2]
    wait = sum(each["waited"] for each in quick) / max(1, sum(each["waits"] for each in quick))
    # A job that lands behind one waits for the rest of it.
    blocked = slow.jobs * slow.runtime / seconds / (lane["partitions"] or math.inf)
    caused = min(wait, blocked * slow.runtime / 2)
    if lane["waiting"] and (running := kinds[slow.name]["running"]):
        wait = max(wait, lane.get("oldest_wait_seconds") or 0)
        caused = max(caused, wait * running / sum(each["running"] for each in kinds.values()))
    return slow.words(wait, wait - caused)


def _jobs(lane: Document) -> str:
    if lane["succeeded"] is None:
        return "outcomes unknown: its workers have reported none"
    dead = "" if lane["dead"] is None else f", {lane['dead']} of them for good"
    wait = lane["measured_wait_seconds"]
    waited = "" if wait is None else f"; recent jobs waited {duration(wait)}"
    return f"{lane['succeeded']} succeeded, {lane['failed']} failed{dead}{waited}"


def _render(lane: Document) -> str:
    scaling, draining = lane["scaling"], f", {lane['draining']} draining" if lane["draining"] else ""
    name = f"{lane['supervisor']}/{lane['queue']}"
    lines = [
        f"{name}: {lane['running']} running, {lane['desired']} desired{draining}",
        f"  observed  {scaling['observed']}",
        *([f"  demand    {scaling['demand']} (strategy {lane['strategy']})"] if scaling["demand"] else []),
        f"  limit     {scaling['limit'] or 'none'}",
        f"  jobs      {_jobs(lane)}",
        *([f"  slow      {lane['slow_kind']}"] if lane["slow_kind"] else []),
        *(f"  failed    {failing_job(failure)}" for failure in lane["failures"] or ()),
    ]
    return "\n".join(map(plain, lines))
