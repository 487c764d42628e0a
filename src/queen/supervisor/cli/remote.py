"""Reaching the broker: through the local master, which has the credentials, or else from here."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.target import state_directory
from queen.supervisor.control.client import NoSocket, call
from queen.supervisor.state.directory import StateDirectory, StateError

if TYPE_CHECKING:
    from queen.supervisor.reactor import IReactor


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


def from_here(work: "Callable[[IReactor], Coroutine[Any, Any, Any]]") -> Any:
    """The result of `work`, or its exception. A process can do this once."""
    from twisted.internet.defer import Deferred
    from twisted.python import failure

    from queen.supervisor.reactor import installed_reactor

    reactor, outcomes = installed_reactor(), list[Any]()
    running = Deferred.fromCoroutine(work(reactor)).addBoth(outcomes.append)
    running.addBoth(lambda _: reactor.callWhenRunning(reactor.stop))
    reactor.run()
    if not outcomes:
        raise KeyboardInterrupt
    if isinstance(outcomes[0], failure.Failure):
        outcomes[0].raiseException()
    return outcomes[0]
