"""Serves the commands on a UNIX socket in the state directory, to the master's own user alone."""

import os
import socket
import struct
import sys
from collections.abc import Callable
from typing import Any

import msgspec
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory
from twisted.logger import Logger
from twisted.protocols import amp
from twisted.protocols.policies import TimeoutMixin
from twisted.python.failure import Failure

from queen.supervisor.control import protocol
from queen.supervisor.control.interface import Controls
from queen.supervisor.policy.words import Refused
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.directory import SOCKET, StateDirectory

REQUEST_BYTES = 16384
REQUEST_SECONDS = 5
MOST_CONNECTIONS = 64

Reply = Deferred[dict[str, str]]

log = Logger()


class ControlSocket:
    def __init__(self, reactor: Reactor, directory: StateDirectory, controls: Controls) -> None:
        self._reactor, self._directory, self._controls = reactor, directory, controls
        self._port: Any = None

    def listen(self) -> None:
        """The lock is ours, so a socket that is already there is a dead master's."""
        self._directory.remove(SOCKET)
        factory = _Factory(self._reactor, self._controls)
        try:
            self._port = self._reactor.listenUNIX(self._directory.socket_address, factory, mode=0o600)
        except CannotListenError as error:
            message = (
                "no control socket ({error}); pause, continue and terminate still work through control.json"
            )
            log.warn(message, event="socket_failed", error=error.socketError)

    def mend(self) -> None:
        if self._port and not self._directory.exists(SOCKET):
            log.warn("{name} was removed; listening on it again", event="socket_removed", name=SOCKET)
            self.close()
            self.listen()

    def close(self) -> None:
        # Not `stopListening`: it unlinks by path, which may by now lead to another master's socket.
        if self._port:
            self._port.stopReading()
            self._port.socket.close()
            self._port = None
            self._directory.remove(SOCKET)


class _Factory(Factory):
    noisy = False

    def __init__(self, reactor: Reactor, controls: Controls) -> None:
        self.reactor, self.controls = reactor, controls
        self.unspoken: dict[_Session, None] = {}

    def buildProtocol(self, addr: object) -> "_Session":
        return _Session(self)


class _Session(amp.AMP, TimeoutMixin):
    """One request, which must be small and prompt. Its answer may take as long as a restart."""

    def __init__(self, factory: _Factory) -> None:
        super().__init__()
        self._factory, self._controls = factory, factory.controls
        self.callLater = factory.reactor.callLater  # type: ignore[method-assign]
        self._received, self._dropped = 0, False

    def connectionMade(self) -> None:
        self.setTimeout(REQUEST_SECONDS)
        unspoken = self._factory.unspoken
        unspoken[self] = None
        if len(unspoken) > MOST_CONNECTIONS:
            # The oldest goes, so that idle clients cannot lock an operator out.
            next(iter(unspoken)).drop(None)
        if _peer_uid(self.transport) not in (None, os.geteuid()):
            self.drop("it comes from another user")

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]
        self._done_waiting()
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
        self._done_waiting()
        super().ampBoxReceived(box)

    def dispatchCommand(self, box: amp.AmpBox) -> Any:
        return maybeDeferred(super().dispatchCommand, box).addErrback(_refuse_malformed)

    def drop(self, reason: str | None) -> None:
        if reason and not self._dropped:
            log.warn("dropped a control request: {reason}", event="control_dropped", reason=reason)
        self._dropped = True
        self._done_waiting()
        transport: Any = self.transport
        transport.abortConnection()

    @protocol.Status.responder
    def status(self, instance: str | None) -> Reply:
        return self._run(instance, lambda: _json(self._controls.status()))

    @protocol.Fleet.responder
    def fleet(self, instance: str | None) -> Reply:
        return self._run(instance, lambda: self._controls.fleet().addCallback(_json))

    @protocol.Pause.responder
    def pause(self, instance: str | None, pool: str | None) -> Reply:
        return self._run(instance, lambda: self._controls.pause(pool))

    @protocol.Continue.responder
    def resume(self, instance: str | None, pool: str | None) -> Reply:
        return self._run(instance, lambda: self._controls.resume(pool))

    @protocol.Terminate.responder
    def terminate(self, instance: str | None) -> Reply:
        return self._run(instance, self._controls.terminate)

    @protocol.Reload.responder
    def reload(self, instance: str | None, force: bool | None) -> Reply:
        return self._run(instance, lambda: self._controls.reload(bool(force)))

    @protocol.Restart.responder
    def restart(self, instance: str | None, pool: str | None, force: bool | None) -> Reply:
        return self._run(instance, lambda: self._controls.restart(pool, bool(force)))

    @protocol.Scale.responder
    def scale(self, instance: str | None, pool: str, minimum: int | None, maximum: int | None) -> Reply:
        bounds = None if minimum is None and maximum is None else (minimum, maximum)
        return self._run(instance, lambda: self._controls.scale(pool, bounds))

    def _run(self, instance: str | None, command: Callable[[], str | Deferred[str]]) -> Reply:
        async def run() -> dict[str, str]:
            try:
                self._controls.fence(instance)
                outcome = command()
                return {"message": outcome if isinstance(outcome, str) else await outcome}
            except Refused as refusal:
                # A longer value would drop the connection with no answer at all.
                raise Refused(
                    str(refusal).encode(errors="replace")[: protocol.VALUE_BYTES].decode(errors="ignore")
                ) from None

        return Deferred.fromCoroutine(run())

    def _done_waiting(self) -> None:
        self.setTimeout(None)
        self._factory.unspoken.pop(self, None)


def _refuse_malformed(failure: Failure) -> None:
    failure.trap(protocol.Malformed)
    log.warn("dropped a control request: its arguments are malformed", event="control_dropped")
    raise amp.RemoteAmpError(b"REFUSED", "malformed arguments")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _peer_uid(transport: Any) -> int | None:
    """Elsewhere the directory's mode is the only guard, and it lets root in."""
    if sys.platform != "linux":
        return None
    credentials = transport.getHandle().getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3I", credentials)[1])
