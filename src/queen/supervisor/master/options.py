"""The command line that `queen-supervisor` and `twistd queen` share."""

import argparse
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from queen.supervisor import __version__
from queen.supervisor.config.listen import parse_listen

if TYPE_CHECKING:
    from queen.supervisor.config.model import Config, Http

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
# By these a master has the next version check an upgrade, and then carry it out.
CHECK_UPGRADE = "--check-upgrade"
HANDOVER_FD = "QUEEN_SUPERVISOR_HANDOVER_FD"


class Options(NamedTuple):
    config: str | None
    php: str | None
    artisan: str | None
    http: tuple[str, int] | None
    check_upgrade: bool = False

    def http_of(self, config: "Config") -> "Http | None":
        """`--http` overrides the address alone."""
        from attrs import evolve

        from queen.supervisor.config.model import Http

        if self.http is None:
            return config.http
        host, port = self.http
        return evolve(config.http or Http(host=host, port=port), host=host, port=port)


def parse_options(arguments: Sequence[str], prog: str) -> Options:
    """Exits with 2 on wrong usage, and with 0 after help or the version."""
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Start, scale and drain the workers of a Queen broker.",
        epilog="With no source named it uses ./queen.toml, else the export of ./artisan. "
        "SIGTERM, SIGINT and SIGQUIT drain the workers and exit 0. SIGHUP reloads.",
        allow_abbrev=False,
    )
    version = f"queen-supervisor {__version__}"
    parser.add_argument("-V", "--version", action="version", version=version)
    for flag, metavar, meaning in (
        ("--config", "FILE", "a .toml file, or a resolved JSON document"),
        ("--php", "BIN", "the PHP that runs Laravel's export (default: php)"),
        ("--artisan", "PATH", "the Laravel application's artisan"),
        ("--http", "HOST:PORT", "serve probes, metrics and the dashboard"),
    ):
        parser.add_argument(flag, metavar=metavar, action="append", help=meaning)
    parser.add_argument(CHECK_UPGRADE, action="store_true", help=argparse.SUPPRESS)
    # Help and the version win over any mistake beside them.
    for flags in (("-h", "--help"), ("-V", "--version")):
        if set(flags) & set(arguments):
            parser.parse_args([flags[1]])

    given = vars(parser.parse_args(arguments))
    check_upgrade = given.pop("check_upgrade")
    for name, values in given.items():
        if values and (len(values) > 1 or not values[0]):
            parser.error(f"--{name} takes one value, once")
    config, php, artisan, http = ((given[name] or [None])[0] for name in Options._fields[:4])
    if config and (php or artisan):
        parser.error("--config cannot be combined with --php or --artisan; use [laravel] in a TOML file")
    try:
        return Options(config, php, artisan, parse_listen(http) if http else None, check_upgrade)
    except ValueError as error:
        parser.error(f"--http {error}")
