"""Serves the commands on a UNIX socket in the state directory, to the master's own user alone."""

import os
import socket
import struct
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from twisted.application.service import Service
from twisted.internet import unix
from twisted.internet.defer import maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory
from twisted.logger import Logger
from twisted.protocols import amp
from twisted.protocols.policies import TimeoutMixin
from twisted.python.failure import Failure

from queen.supervisor.control.protocol import VALUE_BYTES, Request, answer_box, parse_request
from queen.supervisor.policy.words import Refused
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.directory import SOCKET, StateDirectory

REQUEST_BYTES = 16384
REQUEST_SECONDS = 5
MOST_CONNECTIONS = 64

# It returns its answer or a `Deferred` of it, or raises `Refused`.
Command = Callable[[Request], Any]

log = Logger()


class ControlSocket(Service):
    def __init__(
        self,
        reactor: IReactor,
        directory: StateDirectory,
        commands: Mapping[bytes, Command],
        fence: Callable[[str | None], None],
    ) -> None:
        self.commands, self.fence = commands, fence
        self._reactor, self._directory = reactor, directory
        self._port: Any = None
        # Oldest first.
        self.sessions: list[_Session] = []
        # The socket from before an upgrade, where requests have been waiting meanwhile.
        self.inherited: int | None = None

    def fileno(self) -> int | None:
        return self._port.fileno() if self._port else None

    def startService(self) -> None:
        factory: Any = Factory.forProtocol(lambda: _Session(self._reactor, self))
        factory.noisy = False
        port: Any = unix.Port(
            os.fsencode(self._directory.socket_address), factory, mode=0o600, reactor=self._reactor
        )
        if self.inherited is not None and self._directory.exists(SOCKET):
            # `adoptStreamPort` would set the socket's mode to 0666.
            port._preexistingSocket = socket.socket(fileno=self.inherited)
        else:
            # The lock is ours, so a socket that is already there is a dead master's.
            self._directory.remove(SOCKET)
        self.inherited = None
        try:
            port.startListening()
            self._port = port
        except CannotListenError as error:
            message = "no control socket ({e}); pause, continue and terminate still work through control.json"
            log.warn(message, event="socket_failed", e=error.socketError)

    def mend(self) -> None:
        if self._port and not self._directory.exists(SOCKET):
            log.warn("{name} was removed; listening on it again", event="socket_removed", name=SOCKET)
            self.stopService()
            self.startService()

    def stopService(self) -> None:
        # Not `stopListening`: it unlinks by path, which may by now lead to another master's socket.
        if self._port:
            self._port.stopReading()
            self._port.socket.close()
            self._port = None
            self._directory.remove(SOCKET)


class _Session(amp.AMP, TimeoutMixin):
    """One request, which must be small and prompt. Its answer may take as long as a restart."""

    def __init__(self, reactor: IReactor, server: ControlSocket) -> None:
        super().__init__()
        self._server = server
        self.callLater = reactor.callLater  # type: ignore[method-assign, assignment]
        self._received, self._dropped = 0, False

    def connectionMade(self) -> None:
        self.setTimeout(REQUEST_SECONDS)
        self._server.sessions.append(self)
        waiting = [each for each in self._server.sessions if each.timeOut]
        if len(waiting) > MOST_CONNECTIONS:
            # The oldest goes, so that idle clients cannot lock an operator out.
            waiting[0].drop(None)
        if _peer_uid(self.transport) not in (None, os.geteuid()):
            self.drop("it comes from another user")

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]
        self._server.sessions.remove(self)
        self.setTimeout(None)
        super().connectionLost(reason)

    def timeoutConnection(self) -> None:
        self.drop(f"it was not complete within {REQUEST_SECONDS} s" if self._received else None)

    def dataReceived(self, data: bytes) -> None:
        self._received += len(data)
        if self._dropped:
            return
        if self._received > REQUEST_BYTES:
            self.drop(f"it is longer than {REQUEST_BYTES} bytes")
            return
        super().dataReceived(data)

    def lengthLimitExceeded(self, length: int) -> None:
        self.drop("it is not AMP")

    def ampBoxReceived(self, box: amp.AmpBox) -> None:
        if self._dropped:
            return
        if b"_command" not in box or b"_ask" not in box:
            self.drop("it is not a command")
            return
        self.setTimeout(None)
        super().ampBoxReceived(box)

    def locateResponder(self, name: bytes) -> Any:
        command = self._server.commands.get(name)
        return None if command is None else partial(maybeDeferred, self._answer, command)

    def drop(self, reason: str | None) -> None:
        if reason and not self._dropped:
            log.warn("dropped a control request: {reason}", event="control_dropped", reason=reason)
        self._dropped = True
        self.setTimeout(None)
        transport: Any = self.transport
        transport.abortConnection()

    async def _answer(self, command: Command, box: amp.AmpBox) -> amp.AmpBox:
        try:
            request = parse_request(box)
        except ValueError:
            log.warn("dropped a control request: its arguments are malformed", event="control_dropped")
            raise amp.RemoteAmpError(b"REFUSED", "malformed arguments") from None
        try:
            self._server.fence(request.instance)
            return amp.AmpBox(answer_box(await maybeDeferred(command, request)))
        except Refused as refusal:
            # A longer value would drop the connection with no answer at all.
            reason = str(refusal).encode(errors="replace")[:VALUE_BYTES].decode(errors="ignore")
            raise amp.RemoteAmpError(b"REFUSED", reason) from None


def _peer_uid(transport: Any) -> int | None:
    """Elsewhere the directory's mode is the only guard, and it lets root in."""
    if sys.platform != "linux":
        return None
    credentials = transport.getHandle().getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3I", credentials)[1])
