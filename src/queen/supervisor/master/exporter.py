"""Reads the configuration source again, without holding up the reactor for Laravel's export."""

from collections.abc import Iterator, Mapping
from functools import partial
from subprocess import STDOUT
from typing import IO, Any

from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime
from twisted.internet.protocol import ProcessProtocol
from twisted.internet.task import deferLater

from queen.supervisor.config.export import POLL_SECONDS, ExportCommand, ExportResult, export_steps
from queen.supervisor.config.links import Targets
from queen.supervisor.config.load import Loaded, export_command, resolve, source_files
from queen.supervisor.config.source import Source
from queen.supervisor.processes.children import Child
from queen.supervisor.processes.groups import Groups


class SourceReader(Service):
    def __init__(
        self, clock: IReactorTime, groups: Groups, source: Source, environ: Mapping[str, str]
    ) -> None:
        self.source = source
        self._clock, self._groups, self._environ = clock, groups, environ
        self._exporter: Child | None = None

    def stopService(self) -> None:
        if self._exporter and self._exporter.poll() is None:
            self._exporter.kill()

    def files(self, instead: Targets) -> list[str]:
        return source_files(self.source, self._environ, instead)

    def has_export(self, instead: Targets) -> bool:
        return export_command(self.source, self._environ, instead) is not None

    async def read(self, instead: Targets) -> Loaded:
        """Raises ConfigError."""
        command, exported = export_command(self.source, self._environ, instead), None
        if command is not None:
            exported = await self._run(export_steps(command, self._spawn))
        return resolve(self.source, self._environ, exported, instead)

    async def run(self, command: ExportCommand, seconds: float, stdin: IO[bytes]) -> ExportResult:
        """Another program that reads the source. Its errors are part of its output."""
        return await self._run(
            export_steps(command, partial(self._spawn, stdin=stdin, stderr=STDOUT), seconds)
        )

    async def _run(self, steps: Iterator[ExportResult | None]) -> ExportResult:
        while (result := next(steps)) is None:
            await deferLater(self._clock, POLL_SECONDS)
        return result

    def _spawn(self, command: ExportCommand, stdout: int, **options: Any) -> Child:
        self._exporter = self._groups.spawn(ProcessProtocol(), *command, stdout=stdout, **options)
        return self._exporter
