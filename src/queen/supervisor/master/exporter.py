"""Reads the configuration source again, without waiting for Laravel's export."""

import os
import signal
from collections.abc import Mapping

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from queen.supervisor.config.export import (
    EXPORT_BYTES,
    EXPORT_SECONDS,
    ExportCommand,
    ExportResult,
    not_started,
)
from queen.supervisor.config.load import Loaded, export_command, resolve
from queen.supervisor.config.source import Source
from queen.supervisor.processes.children import Child, exit_code
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.pipes import PipeReader
from queen.supervisor.reactor import Reactor


class SourceReader:
    def __init__(self, reactor: Reactor, groups: Groups, source: Source, environ: Mapping[str, str]) -> None:
        self.source = source
        self._reactor, self._groups, self._environ = reactor, groups, environ
        self._export: _Export | None = None

    def has_export(self) -> bool:
        return export_command(self.source, self._environ) is not None

    async def read(self) -> Loaded:
        """Raises ConfigError."""
        command = export_command(self.source, self._environ)
        exported = None if command is None else await self._run(command)
        return resolve(self.source, self._environ, exported)

    def stop(self) -> None:
        if self._export:
            self._export.kill()

    async def _run(self, command: ExportCommand) -> ExportResult:
        try:
            self._export = _Export(self._reactor, self._groups, command)
        except OSError as error:
            raise not_started(command, error) from None
        try:
            return await self._export.result
        finally:
            self._export = None


class _Export(ProcessProtocol):
    def __init__(self, reactor: Reactor, groups: Groups, command: ExportCommand) -> None:
        self.result: Deferred[ExportResult] = Deferred()
        self._output = bytearray()
        read, write = os.pipe()
        try:
            self._child: Child = groups.spawn(self, command.argv, command.cwd, command.env, stdout=write)
        except OSError:
            os.close(read)
            raise
        finally:
            os.close(write)
        self._reader = PipeReader(reactor, read, self._received)
        self._deadline = reactor.callLater(EXPORT_SECONDS, self.kill)

    def kill(self) -> None:
        self._child.signal_group(signal.SIGKILL)

    def processExited(self, reason: Failure) -> None:
        self._reader.finish()
        in_time = self._deadline.active()
        if in_time:
            self._deadline.cancel()
        self.result.callback(ExportResult(exit_code(reason) if in_time else None, bytes(self._output)))

    def _received(self, data: bytes) -> None:
        if len(self._output) > EXPORT_BYTES:
            self.kill()
        else:
            self._output += data
