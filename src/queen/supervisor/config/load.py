"""From a source to a configuration.

`load` does it all, and blocks. The running master must not, so it takes the same two steps itself:
it runs `export_command`, if there is one, and gives the result to `resolve`.

After a rollback, the release that runs is not the one that its link points to. `instead` then says where each
such link is to be taken to point.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from queen.supervisor.config.export import ExportCommand, ExportResult, command_for, run_export
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.files import read_trusted
from queen.supervisor.config.links import Targets, rebased
from queen.supervisor.config.locate import find_state_directory, overlaid_export
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import parse_toml

if TYPE_CHECKING:
    from queen.supervisor.config.model import Config

__all__ = ["Loaded", "export_command", "find_state_directory", "load", "resolve", "source_files"]

AS_LINKED: Targets = MappingProxyType({})


class Loaded(NamedTuple):
    config: "Config"
    warnings: tuple[str, ...]


def export_command(
    source: Source, environ: Mapping[str, str], instead: Targets = AS_LINKED
) -> ExportCommand | None:
    """The export that `source` needs, if any. Raises ConfigError if a TOML file cannot be parsed."""
    source = _within(source, instead)
    export = source if source.kind == "export" else None
    if source.kind == "toml":
        export = overlaid_export(parse_toml(read_trusted(source.path), source), source, environ)
    return None if export is None else command_for(_within(export, instead), environ)


def source_files(source: Source, environ: Mapping[str, str], instead: Targets = AS_LINKED) -> list[str]:
    """The file, and then the `artisan` whose export it starts from. Raises as `export_command` does."""
    command = export_command(source, environ, instead)
    return [source.path, *(command.argv[1:2] if command else ())]


def resolve(
    source: Source,
    environ: Mapping[str, str],
    exported: ExportResult | ConfigError | None,
    instead: Targets = AS_LINKED,
) -> Loaded:
    """Read and validate `source`, given the outcome of its `export_command`."""
    # Imported late: attrs and hyperlink would cost `find_state_directory` several times its own work.
    from queen.supervisor.config.pinning import with_linked_tokens
    from queen.supervisor.config.validate import validate

    config, warnings = validate(_within(source, instead), environ, exported)
    return Loaded(with_linked_tokens(config, instead), warnings)


def load(source: Source, environ: Mapping[str, str], instead: Targets = AS_LINKED) -> Loaded:
    command = export_command(source, environ, instead)
    try:
        exported = None if command is None else run_export(command)
    except ConfigError as error:
        return resolve(source, environ, error, instead)
    return resolve(source, environ, exported, instead)


def _within(source: Source, instead: Targets) -> Source:
    return source._replace(path=rebased(source.path, instead), directory=rebased(source.directory, instead))
