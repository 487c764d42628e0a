"""From a source to a configuration: each key, then the defaults, then the rules that span keys.

`load` does it all, and blocks. The running master must not, so it takes the same two steps itself:
it runs `export_command`, if there is one, and gives the result to `resolve`.

After a rollback, the release that runs is not the one that its link points to. `instead` then says where each
such link is to be taken to point.
"""

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from queen.supervisor.config import keys, rules
from queen.supervisor.config.budget import own_budget, upstream_budget
from queen.supervisor.config.export import ExportCommand, Exported, command_for, exported_document, run_export
from queen.supervisor.config.faults import ConfigError, Faults, printable
from queen.supervisor.config.files import read_private, read_trusted
from queen.supervisor.config.from_json import config_from_json
from queen.supervisor.config.from_toml import TomlFile
from queen.supervisor.config.links import Targets, rebased
from queen.supervisor.config.locate import overlaid_export
from queen.supervisor.config.model import Config
from queen.supervisor.config.pinning import with_linked_tokens
from queen.supervisor.config.programs import check_programs
from queen.supervisor.config.reader import Reader
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import parse_json, parse_toml

AS_LINKED: Targets = MappingProxyType({})


class Loaded(NamedTuple):
    config: Config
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


def load(source: Source, environ: Mapping[str, str], instead: Targets = AS_LINKED) -> Loaded:
    command = export_command(source, environ, instead)
    try:
        exported = None if command is None else run_export(command)
    except ConfigError as error:
        return resolve(source, environ, error, instead)
    return resolve(source, environ, exported, instead)


def resolve(
    source: Source, environ: Mapping[str, str], exported: Exported, instead: Targets = AS_LINKED
) -> Loaded:
    """Read and validate `source`, given the outcome of its `export_command`."""
    source = _within(source, instead)
    faults = Faults(source)
    if source.kind == "toml":
        config = _from_toml(source, environ, exported, faults)
        if source.runs_here:
            check_programs(config, environ, faults)
    elif source.kind == "json":
        config = config_from_json(parse_json(read_private(source.path), source), source, faults)
    else:
        if os.path.exists(overlay := os.path.join(os.path.dirname(source.path), "queen.toml")):
            faults.warnings.append(f"{printable(overlay)} is not being read; pass it as --config to use it")
        config = config_from_json(exported_document(exported, source, environ), source, faults)
    rules.check(config, own_budget(config) if source.kind == "toml" else upstream_budget(config), faults)
    faults.raise_any()
    return Loaded(with_linked_tokens(config, instead), (*faults.warnings, *rules.cautions(config)))


def _from_toml(source: Source, environ: Mapping[str, str], exported: Exported, faults: Faults) -> Config:
    document = parse_toml(read_trusted(source.path), source)
    reader = Reader(faults, toml=True, environ=environ)
    top = reader.table(document, keys.TOP)
    if any(path[0] == "laravel" for path in faults.doubted):
        # Without the export, most of what the file leaves out would be reported as missing.
        faults.raise_any()
    if (laravel := overlaid_export(document, source, environ)) is None:
        return TomlFile(top, reader, source, environ).config()

    export_faults = Faults(laravel)
    try:
        base = exported_document(exported, laravel, environ)
        export = config_from_json(base, laravel, export_faults)
        export_faults.raise_any()
    except ConfigError as error:
        raise ConfigError(
            source, [*faults.found, *(f"{laravel}: {fault}" for fault in error.faults)]
        ) from None
    faults.warnings += export_faults.warnings
    unforked = [name for name, pool in base["supervisors"].items() if pool.get("prefork") is False]
    return TomlFile(top, reader, source, environ, export, unforked).config()


def _within(source: Source, instead: Targets) -> Source:
    return source._replace(path=rebased(source.path, instead), directory=rebased(source.directory, instead))
