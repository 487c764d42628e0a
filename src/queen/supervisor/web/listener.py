"""Twisted's port, accepting only while the server has room. The rest of a burst waits in the kernel."""

# mypy: allow-untyped-calls

import socket

from twisted.internet import tcp
from twisted.internet.error import CannotListenError

from queen.supervisor.config.listen import format_listen
from queen.supervisor.state.directory import StateError
from queen.supervisor.web.server import Server

BACKLOG = 1024
ACCEPTS_PER_TURN = 8
RETRY_WHEN_FULL_SECONDS = 0.005


class Listener(tcp.Port):
    """Takes the port at once, or raises `StateError`. It accepts nothing until `startReading`."""

    def __init__(self, server: Server, host: str, port: int, inherited: int | None = None) -> None:
        """`inherited` is a socket that listens there already."""
        self._server = server
        try:
            # IPv4 sorts first, and is what most clients mean by a name that has both.
            *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
            interface, _ = socket.getnameinfo(address, socket.NI_NUMERICHOST)
            super().__init__(port, server, BACKLOG, interface, server.reactor)
            if inherited is not None:
                self._preexistingSocket = socket.socket(fileno=inherited)
            self.startListening()
        except (OSError, CannotListenError) as error:
            raise StateError(
                f"cannot serve HTTP on {format_listen(host, port)}: "
                f"{getattr(error, 'socketError', error).strerror}; "  # type: ignore[union-attr]
                "give another address to --http, or to listen under [http]"
            ) from None
        self.stopReading()

    def doRead(self) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            if not self._server.make_room():
                self.stopReading()
                self._server.reactor.callLater(RETRY_WHEN_FULL_SECONDS, self.startReading)
                return
            # Twisted cannot stop within a batch, and makes the next one larger after each that was full.
            self.numberAccepts, held = 1, len(self._server.connections)
            super().doRead()
            if len(self._server.connections) == held:
                return
