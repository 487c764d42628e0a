"""Which master, or which configuration, a command is about."""

import os

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, complain
from queen.supervisor.state.directory import StateDirectory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queen.supervisor.config.model import Config


def state_directory(arguments: Arguments) -> StateDirectory:
    path = arguments.state_directory
    if path is None and not (arguments.config or arguments.php or arguments.artisan):
        path = os.environ.get("QUEEN_SUPERVISOR_STATE_DIRECTORY")
    if path:
        return StateDirectory(
            path if path.startswith("/") and ".." not in path.split("/") else os.path.abspath(path)
        )

    from queen.supervisor.config.faults import ConfigError
    from queen.supervisor.config.locate import find_state_directory
    from queen.supervisor.config.source import choose_source

    try:
        source = choose_source(arguments.config, arguments.php, arguments.artisan, os.environ)
        return StateDirectory(find_state_directory(source, os.environ))
    except ConfigError as error:
        raise Failure(error) from None


def configuration(arguments: Arguments) -> "Config":
    from queen.supervisor.config.faults import ConfigError
    from queen.supervisor.config.load import load
    from queen.supervisor.config.source import choose_source

    try:
        source = choose_source(arguments.config, arguments.php, arguments.artisan, os.environ)
        # Only `config` vouches that workers can start. The others may run on a laptop.
        config, warnings = load(source._replace(runs_here=arguments.command == "config"), os.environ)
    except ConfigError as error:
        raise Failure(error) from None
    for warning in warnings:
        complain(f"warning: {warning}")
    return config
