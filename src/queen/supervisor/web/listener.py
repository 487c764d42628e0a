"""Accepts connections: a few at a turn of the reactor, and only as many as there is room for.

Twisted's own port accepts all that are waiting. Here a burst waits in the kernel, where it costs us nothing.
"""

import socket
from collections.abc import Callable

from twisted.internet.interfaces import IProtocolFactory, IReadDescriptor
from twisted.python.failure import Failure
from zope.interface import implementer

from queen.supervisor.config.listen import format_listen
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.directory import StateError

BACKLOG = 1024
ACCEPTS_PER_TURN = 8
REST_SECONDS = 0.005


def bind(host: str, port: int) -> socket.socket:
    """Apart from accepting, so that a taken port refuses the start before any worker exists."""
    try:
        # IPv4 sorts first, and is what most clients mean by a name that has both.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        bound = socket.socket(family)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
        bound.listen(BACKLOG)
    except OSError as error:
        raise StateError(
            f"cannot serve HTTP on {format_listen(host, port)}: {error.strerror}; "
            "give another address to --http, or to listen under [http]"
        ) from None
    bound.setblocking(False)
    return bound


@implementer(IReadDescriptor)
class Listener:
    def __init__(
        self, reactor: Reactor, bound: socket.socket, factory: IProtocolFactory, make_room: Callable[[], bool]
    ) -> None:
        self._reactor, self._socket, self._factory, self._make_room = reactor, bound, factory, make_room

    def start(self) -> None:
        self._reactor.addReader(self)

    def doRead(self) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            if not self._make_room():
                self._rest()
                return
            try:
                with self._socket.accept()[0] as accepted:
                    self._reactor.adoptStreamConnection(accepted.fileno(), accepted.family, self._factory)
            except BlockingIOError:
                return
            except OSError:
                # The client has already left, or we are out of descriptors.
                self._rest()
                return

    def fileno(self) -> int:
        return self._socket.fileno()

    def logPrefix(self) -> str:
        return "http"

    def connectionLost(self, reason: Failure) -> None:
        """The socket goes with the process."""

    def _rest(self) -> None:
        self._reactor.removeReader(self)
        self._reactor.callLater(REST_SECONDS, self.start)
