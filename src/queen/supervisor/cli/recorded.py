"""What `simulate` and `advise` share: the recorded load, and the setting that flags give."""

import os
import time

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.target import state_directory
from queen.supervisor.config.model import Config
from queen.supervisor.history.values import ratio
from queen.supervisor.simulation.recorded import Record, Recording
from queen.supervisor.simulation.setting import Setting
from queen.supervisor.state.directory import StateDirectory

MANY_FAILURES = 0.1


def given_setting(arguments: Arguments) -> Setting:
    limits = arguments.partitions, arguments.cores, arguments.shared_limit
    return Setting(arguments.boot, *limits, arguments.no_provider or None)


def record(arguments: Arguments, config: Config) -> Record:
    named = arguments.state_directory or os.environ.get("QUEEN_SUPERVISOR_STATE_DIRECTORY")
    directory = state_directory(arguments) if named else StateDirectory(config.state_directory)
    return Record(directory, config, time.time() - arguments.recorded, time.time(), arguments.load)


def as_given(arguments: Arguments, recording: Recording) -> Recording:
    return recording._replace(setting=given_setting(arguments).over(recording.setting))


def left_out(recording: Recording) -> str | None:
    names = ", ".join(recording.unknown)
    return f"no worker has told of the jobs of {names}, in reports or in telemetry" if names else None


def outage(recording: Recording) -> str | None:
    share = ratio(recording.sums.failed, recording.sums.jobs) or 0
    if share < MANY_FAILURES:
        return None
    return (
        f"{share:.0%} of the recorded tries failed, and a replay has no failures, backoffs or brake. "
        "If too many workers caused them, as by using up a database's connections, pass --shared-limit"
    )
