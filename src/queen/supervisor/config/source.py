"""Where the configuration comes from."""

import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

from queen.supervisor.config.faults import ConfigError, printable
from queen.supervisor.config.paths import absolute, current_directory, program


# Not attrs: queen-ctl's probes come through here, and that import alone would spend their time budget.
class Source(NamedTuple):
    kind: Literal["toml", "json", "export"]
    # The file, or for an export `artisan`. Absolute, with symlinks unresolved.
    path: str
    # Where relative paths start: a TOML file's directory, or else where the command was given.
    directory: str
    php: str = "php"
    # False where no worker is to start from it, as in a simulation. Its programs may then be missing.
    runs_here: bool = True

    def __str__(self) -> str:
        return printable(f"the export of {self.path}" if self.kind == "export" else self.path)


def choose_source(
    config: str | None, php: str | None, artisan: str | None, environ: Mapping[str, str]
) -> Source:
    """The source that the flags name. With none: `./queen.toml`, else `./artisan`."""
    here = current_directory(environ)
    if here is None:
        here = os.path.dirname(config or artisan or "")
        if not os.path.isabs(here):
            raise ConfigError("the current directory", ["it has been deleted; change to one that exists"])

    if config is None and php is None and artisan is None:
        if os.path.lexists(os.path.join(here, "queen.toml")):
            config = "queen.toml"
        elif not os.path.lexists(os.path.join(here, "artisan")):
            raise ConfigError(
                here,
                [
                    "it holds neither queen.toml nor artisan; write a queen.toml, change to a Laravel "
                    "application's directory, or pass --config FILE or --artisan PATH"
                ],
            )

    if config is None:
        return Source("export", absolute(artisan or "artisan", here), here, program(php or "php", here))
    path = absolute(config, here)
    if path.lower().endswith(".toml"):
        return Source("toml", path, os.path.dirname(path))
    return Source("json", path, here)
