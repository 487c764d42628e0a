"""Reaching the broker: through the local master, which has the credentials, or else from here."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, cast

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.target import state_directory
from queen.supervisor.control.client import CommandFailed, NoSocket, call
from queen.supervisor.state.directory import StateDirectory, StateError

if TYPE_CHECKING:
    from queen.supervisor.config.model import Config
    from queen.supervisor.reactor import IReactor

# How AMP begins its refusal when the master is of a version without the command.
UNKNOWN_COMMAND = "Unhandled Command"


def from_master(
    arguments: Arguments,
    command: str,
    fields: dict[str, object],
    seconds: float | None,
    meanwhile: Callable[[StateDirectory], None] = lambda _: None,
) -> str | None:
    """None if there is no master that could do it."""
    try:
        directory = state_directory(arguments)
        return call(directory, command, fields, seconds, lambda: meanwhile(directory))
    except (NoSocket, StateError):
        return None
    except CommandFailed as error:
        if str(error).startswith(UNKNOWN_COMMAND):
            return None
        raise


def from_here(config: "Config", work: "Callable[[IReactor, Config], Coroutine[Any, Any, Any]]") -> Any:
    """The result of `work`, or its exception. A process can do this once."""
    from twisted.internet import reactor as installed
    from twisted.internet.defer import Deferred
    from twisted.python import failure

    reactor = cast("IReactor", installed)
    outcomes: list[Any] = []
    running = Deferred.fromCoroutine(work(reactor, config)).addBoth(outcomes.append)
    running.addBoth(lambda _: reactor.callWhenRunning(reactor.stop))
    reactor.run()
    if not outcomes:
        raise KeyboardInterrupt
    if isinstance(outcomes[0], failure.Failure):
        outcomes[0].raiseException()
    return outcomes[0]
