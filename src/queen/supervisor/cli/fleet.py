"""queen-ctl status --fleet: through the local master, or from the broker itself when there is none."""

import json
from typing import cast

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, duration, say, table
from queen.supervisor.cli.target import configuration, state_directory
from queen.supervisor.control.client import NoSocket, call
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.documents import Document

ANSWER_SECONDS = 60


def show_fleet(arguments: Arguments) -> int:
    try:
        instances = json.loads(call(state_directory(arguments), "Fleet", {}, ANSWER_SECONDS))
    except (NoSocket, StateError):
        instances = _from_broker(arguments)
    say(json.dumps({"instances": instances}) if arguments.json else _render(instances))
    return 0


def _from_broker(arguments: Arguments) -> list[Document]:
    from twisted.internet import reactor as installed
    from twisted.internet.defer import Deferred

    from queen.supervisor.broker import remote_status
    from queen.supervisor.broker.client import Broker
    from queen.supervisor.reactor import IReactor

    reactor = cast(IReactor, installed)
    config = configuration(arguments)
    if (settings := config.remote_status) is None:
        raise Failure(remote_status.NOT_CONFIGURED)
    broker = Broker(reactor, settings.connection, config.http_timeout)
    outcomes: list[object] = []
    listing = Deferred.fromCoroutine(remote_status.list_instances(broker, settings))
    listing.addCallbacks(outcomes.append, lambda failure: outcomes.append(failure.value))
    listing.addBoth(lambda _: reactor.callWhenRunning(reactor.stop))
    reactor.run()
    if outcomes and isinstance(outcomes[0], list):
        return outcomes[0]
    raise Failure(f"cannot list the fleet: {outcomes[0] if outcomes else 'interrupted'}")


def _render(instances: list[Document]) -> str:
    if not instances:
        return "no master has published a remote status"
    rows: list[list[object]] = [
        ["INSTANCE", "HOST", "ENGINE", "STATE", "LIVE", "RUNNING", "DESIRED", "HEARTBEAT"]
    ]
    for each in instances:
        age = each["heartbeat_age_seconds"]
        names = [each[key] for key in ("instance_id", "hostname", "engine", "state")]
        heartbeat = None if age is None else f"{duration(age)} ago"
        rows.append([*names, "yes" if each["live"] else "no", each["running"], each["desired"], heartbeat])
    return table(rows)
