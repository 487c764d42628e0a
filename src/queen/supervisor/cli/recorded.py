"""What `simulate` and `advise` share: the recorded load, and the setting that flags give."""

import os
import time
from collections.abc import Iterator, Sequence

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure
from queen.supervisor.cli.target import state_directory
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.history.values import HistoryError, ratio
from queen.supervisor.simulation.recorded import Recording, recordings
from queen.supervisor.simulation.setting import Setting
from queen.supervisor.state.directory import StateDirectory

MANY_FAILURES = 0.1


def given_setting(arguments: Arguments) -> Setting:
    return Setting(arguments.boot, arguments.partitions, arguments.cores, arguments.shared_limit)


def recorded(arguments: Arguments, config: Config, pools: Sequence[Pool]) -> Iterator[tuple[Pool, Recording]]:
    named = arguments.state_directory or os.environ.get("QUEEN_SUPERVISOR_STATE_DIRECTORY")
    directory, now = (
        state_directory(arguments) if named else StateDirectory(config.state_directory),
        time.time(),
    )
    try:
        for pool, found in recordings(
            directory, config, pools, now - arguments.recorded, now, arguments.load
        ):
            yield pool, found._replace(setting=given_setting(arguments).over(found.setting))
    except HistoryError as error:
        raise Failure(error) from None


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
