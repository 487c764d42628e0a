"""Finding the export and the state directory without validating anything else.

An operator must be able to reach a running master after a bad edit, and probes do so every few
seconds, so this reads as little and imports as little as it can.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeGuard

from queen.supervisor.config.export import command_for, exported_document, run_export
from queen.supervisor.config.faults import ConfigError, shown
from queen.supervisor.config.files import read_private, read_trusted
from queen.supervisor.config.paths import program, written_path
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values, parse_json, parse_toml
from queen.supervisor.config.variables import expand

_KEY = "state_directory"
_BYPASS = "to reach a running master all the same, pass --state-directory DIR"


def _is_path(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value.strip() != "" and not re.search(r"[\x00\ud800-\udfff]", value)


def _expanded(value: object, environ: Mapping[str, str]) -> object:
    return expand(value, environ) if isinstance(value, str) else value


def overlaid_export(top: Values, source: Source, environ: Mapping[str, str]) -> Source | None:
    """The export that a TOML file, as written, starts from; None if it has no usable `[laravel]`."""
    section = {} if top.get("laravel") is True else top.get("laravel")
    if not isinstance(section, dict):
        return None
    try:
        php, artisan = (_expanded(section.get(key, key), environ) for key in ("php", "artisan"))
    except ValueError:
        return None
    if not (_is_path(php) and _is_path(artisan)):
        return None
    here = source.directory
    return Source("export", written_path(artisan, here), here, program(php, here))


def toml_state_directory(top: Values, source: Source, environ: Mapping[str, str]) -> str:
    path = top.get(_KEY) or environ.get("QUEEN_SUPERVISOR_STATE_DIRECTORY") or ".queen-supervisor"
    return written_path(path, source.directory)


def find_state_directory(source: Source, environ: Mapping[str, str]) -> str:
    """The state directory that `source` names, whatever else is wrong with it."""
    try:
        return _find(source, environ)
    except ConfigError as error:
        raise ConfigError(source, [*error.faults, _BYPASS]) from None


def _find(source: Source, environ: Mapping[str, str]) -> str:
    if source.kind == "toml":
        top = _salvage_toml(read_trusted(source.path), source)
        if _KEY in top:
            written = top[_KEY]
            try:
                top[_KEY] = _expanded(written, environ)
                if not _is_path(top[_KEY]):
                    raise ValueError("must be a path")
            except ValueError as error:
                raise ConfigError(source, [f"{_KEY} = {shown(written)}: {error}"]) from None
        if _KEY in top or top.get("laravel", False) is False:
            return toml_state_directory(top, source, environ)
        if (export := overlaid_export(top, source, environ)) is None:
            raise ConfigError(
                source, ["laravel: must be a table whose php and artisan are paths, with their variables set"]
            )
        return _find(export, environ)

    if source.kind == "json":
        top = _salvage_json(read_private(source.path), source)
    else:
        top = exported_document(run_export(command_for(source, environ)), source, environ)
    if not (_is_path(path := top.get(_KEY)) and path.startswith("/")):
        raise ConfigError(source, [f"{_KEY} = {shown(path)}: must be an absolute path"])
    return path


def _salvage_toml(content: bytes, source: Source) -> Values:
    """The file or, if it has a syntax error, just the lines that lead to the state directory."""
    with suppress(ConfigError):
        return parse_toml(content, source)
    wanted, opened = rb"state_directory|laravel", False
    kept = []
    for line in content.removeprefix(b"\xef\xbb\xbf").splitlines():
        keep = re.match(rb"""\s*["']?(%s)\b""" % wanted, line) is not None
        if line.lstrip().startswith(b"["):
            keep = not opened and re.match(rb"""\s*\[\s*["']?laravel\b""", line) is not None
            wanted, opened = (rb"php|artisan" if keep else rb"(?!)"), opened or keep
        # Blank lines keep the line numbers right if one of the kept lines is the broken one.
        kept.append(line if keep else b"")
    top = parse_toml(b"\n".join(kept), source)
    if _KEY not in top and re.search(rb"(?m)^[^#\n]*state_directory", content):
        # It is set, but the damage hides it; the default would name some other master's directory.
        return parse_toml(content, source)
    return top


def _salvage_json(content: bytes, source: Source) -> Values:
    with suppress(ConfigError):
        return parse_json(content, source)
    member = re.search(rb'"state_directory"\s*:\s*"(?:[^"\\]|\\.)*+"', content)
    return parse_json(b"{%s}" % member[0] if member else content, source)
