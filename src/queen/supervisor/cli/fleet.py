"""queen-ctl status --fleet: through the local master, or from the broker itself when there is none."""

import json
from functools import partial
from typing import TYPE_CHECKING

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, say, table
from queen.supervisor.cli.remote import from_here, from_master
from queen.supervisor.cli.target import configuration
from queen.supervisor.policy.words import duration
from queen.supervisor.state.documents import Document

if TYPE_CHECKING:
    from queen.supervisor.config.model import Config
    from queen.supervisor.reactor import IReactor

ANSWER_SECONDS = 60


def show_fleet(arguments: Arguments) -> int:
    answer = from_master(arguments, "Fleet", {}, ANSWER_SECONDS)
    instances = json.loads(answer) if answer else from_here(partial(_instances, configuration(arguments)))
    say(json.dumps({"instances": instances}) if arguments.json else _render(instances))
    return 0


async def _instances(config: "Config", reactor: "IReactor") -> list[Document]:
    from queen.supervisor.broker import remote_status
    from queen.supervisor.broker.client import Broker, BrokerError

    if (settings := config.remote_status) is None:
        raise Failure(remote_status.NOT_CONFIGURED)
    broker = Broker(reactor, settings.connection, config.http_timeout)
    try:
        return await remote_status.list_instances(broker, settings)
    except BrokerError as error:
        raise Failure(f"cannot list the fleet: {error}") from None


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
