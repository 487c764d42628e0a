"""The one validator: each key, then the defaults, then the rules that span keys."""

import os
from collections.abc import Mapping

from attrs import evolve

from queen.supervisor.config import keys, rules
from queen.supervisor.config.budget import HEARTBEAT, MEMBERSHIP, own_budget, upstream_budget
from queen.supervisor.config.export import ExportResult, exported_document
from queen.supervisor.config.faults import ConfigError, Faults, printable
from queen.supervisor.config.files import read_private, read_trusted
from queen.supervisor.config.from_json import config_from_json
from queen.supervisor.config.from_toml import TomlFile
from queen.supervisor.config.locate import overlaid_export
from queen.supervisor.config.model import Config
from queen.supervisor.config.programs import check_programs
from queen.supervisor.config.reader import Reader
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values, parse_json, parse_toml


def validate(
    source: Source, environ: Mapping[str, str], exported: ExportResult | ConfigError | None
) -> tuple[Config, tuple[str, ...]]:
    """The configuration and its warnings. `exported` is an error if the export could not be started."""
    faults = Faults(source)
    if source.kind == "toml":
        config = _from_toml(source, environ, exported, faults)
        budget = own_budget(config)
        if source.runs_here:
            check_programs(config, environ, faults)
    else:
        if source.kind == "json":
            document = parse_json(read_private(source.path), source)
        else:
            document = _document(exported, source, environ)
            if os.path.exists(overlay := os.path.join(os.path.dirname(source.path), "queen.toml")):
                faults.warnings.append(
                    f"{printable(overlay)} is not being read; pass it as --config to use it"
                )
        config = config_from_json(document, source, faults)
        config = evolve(config, upstream_lifetimes=frozenset({HEARTBEAT, MEMBERSHIP}))
        budget = upstream_budget(config)
    rules.check(config, budget, faults)
    if faults.found:
        raise faults.error()
    return config, (*faults.warnings, *rules.cautions(config))


def _document(
    exported: ExportResult | ConfigError | None, source: Source, environ: Mapping[str, str]
) -> Values:
    if exported is None:
        raise ConfigError(source, ["the export has not been run, as the file changed meanwhile; try again"])
    if isinstance(exported, ConfigError):
        raise ConfigError(source, exported.faults)
    return exported_document(exported, source, environ)


def _from_toml(
    source: Source, environ: Mapping[str, str], exported: ExportResult | ConfigError | None, faults: Faults
) -> Config:
    document = parse_toml(read_trusted(source.path), source)
    reader = Reader(faults, toml=True, environ=environ)
    top = reader.table(document, keys.TOP)
    if any(path[0] == "laravel" for path in faults.doubted):
        # Without the export, most of what the file leaves out would be reported as missing.
        raise faults.error()
    if (laravel := overlaid_export(document, source, environ)) is None:
        return TomlFile(top, reader, source, environ).config()

    export_faults = Faults(laravel)
    try:
        base = _document(exported, laravel, environ)
        export = config_from_json(base, laravel, export_faults)
        if export_faults.found:
            raise export_faults.error()
    except ConfigError as error:
        raise ConfigError(
            source, [*faults.found, *(f"{laravel}: {fault}" for fault in error.faults)]
        ) from None
    faults.warnings += export_faults.warnings
    unforked = [name for name, pool in base["supervisors"].items() if pool.get("prefork") is False]
    return TomlFile(top, reader, source, environ, export, unforked).config()
