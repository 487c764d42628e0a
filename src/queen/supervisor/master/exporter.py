"""Reads the configuration source again, without holding up the reactor for Laravel's export."""

from collections.abc import Mapping

from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime
from twisted.internet.protocol import ProcessProtocol
from twisted.internet.task import deferLater

from queen.supervisor.config.export import POLL_SECONDS, ExportCommand, export_steps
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
            steps = export_steps(command, self._spawn)
            while (exported := next(steps)) is None:
                await deferLater(self._clock, POLL_SECONDS)
        return resolve(self.source, self._environ, exported, instead)

    def _spawn(self, command: ExportCommand, stdout: int) -> Child:
        self._exporter = self._groups.spawn(ProcessProtocol(), *command, stdout=stdout)
        return self._exporter
