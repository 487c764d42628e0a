"""Which master, or which configuration, a command is about."""

import os

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import complain
from queen.supervisor.state.directory import StateDirectory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queen.supervisor.config.model import Config
    from queen.supervisor.config.source import Source


def _names_a_source(arguments: Arguments) -> bool:
    return bool(arguments.config or arguments.php or arguments.artisan)


def _source(arguments: Arguments) -> "Source":
    from queen.supervisor.config.source import choose_source

    return choose_source(arguments.config, arguments.php, arguments.artisan, os.environ)


def _named_directory(arguments: Arguments) -> str | None:
    inherited = None if _names_a_source(arguments) else os.environ.get("QUEEN_SUPERVISOR_STATE_DIRECTORY")
    return arguments.state_directory or inherited or None


def directory_named_alone(arguments: Arguments) -> str | None:
    """The state directory, if the caller has named that and no configuration."""
    return None if _names_a_source(arguments) else _named_directory(arguments)


def source_seen(arguments: Arguments) -> str | None:
    """The file that the caller means, which tells the master what release it expects."""
    from queen.supervisor.config.links import CURRENT, is_within, release_link, target_of

    if directory_named_alone(arguments):
        return None
    path = _source(arguments).path
    if _names_a_source(arguments):
        return path
    # A shell that entered `current` before the link moved is left in the old release, and means the new.
    entered = os.environ.get("PWD", "")
    link = release_link(entered) or ""
    target = target_of(link) if os.path.basename(link) == CURRENT else None
    stayed_behind = target and is_within(path, os.path.dirname(target))
    return os.path.join(entered, os.path.basename(path)) if stayed_behind else path


def state_directory(arguments: Arguments) -> StateDirectory:
    if path := _named_directory(arguments):
        return StateDirectory(
            path if path.startswith("/") and ".." not in path.split("/") else os.path.abspath(path)
        )

    from queen.supervisor.config.locate import find_state_directory

    return StateDirectory(find_state_directory(_source(arguments), os.environ))


def configuration(arguments: Arguments) -> "Config":
    from queen.supervisor.config.load import load

    # Only `config` vouches that workers can start. The others may run on a laptop.
    config, warnings = load(_source(arguments)._replace(runs_here=arguments.command == "config"), os.environ)
    for warning in warnings:
        complain(f"warning: {warning}")
    return config
