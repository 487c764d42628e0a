"""From a source to a configuration.

`load` does it all, and blocks. The running master must not, so it takes the same two steps itself:
it runs `export_command`, if there is one, and gives the result to `resolve`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from queen.supervisor.config.export import ExportCommand, ExportResult, command_for, run_export
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.files import read_trusted
from queen.supervisor.config.locate import find_state_directory, overlaid_export
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import parse_toml

if TYPE_CHECKING:
    from queen.supervisor.config.model import Config

__all__ = ["Loaded", "export_command", "find_state_directory", "load", "resolve", "source_files"]


class Loaded(NamedTuple):
    config: "Config"
    warnings: tuple[str, ...]


def export_command(source: Source, environ: Mapping[str, str]) -> ExportCommand | None:
    """The export that `source` needs, if any. Raises ConfigError if a TOML file cannot be parsed."""
    export = source if source.kind == "export" else None
    if source.kind == "toml":
        export = overlaid_export(parse_toml(read_trusted(source.path), source), source, environ)
    return None if export is None else command_for(export, environ)


def source_files(source: Source, environ: Mapping[str, str]) -> list[str]:
    """The file, and then the `artisan` whose export it starts from. Raises as `export_command` does."""
    command = export_command(source, environ)
    return [source.path, *(command.argv[1:2] if command else ())]


def resolve(
    source: Source, environ: Mapping[str, str], exported: ExportResult | ConfigError | None
) -> Loaded:
    """Read and validate `source`, given the outcome of its `export_command`."""
    # Imported late: attrs and hyperlink would cost `find_state_directory` several times its own work.
    from queen.supervisor.config.validate import validate

    return Loaded(*validate(source, environ, exported))


def load(source: Source, environ: Mapping[str, str]) -> Loaded:
    command = export_command(source, environ)
    try:
        exported = None if command is None else run_export(command)
    except ConfigError as error:
        return resolve(source, environ, error)
    return resolve(source, environ, exported)
