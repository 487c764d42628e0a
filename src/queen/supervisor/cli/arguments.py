"""queen-ctl's command line."""

import argparse
from collections.abc import Sequence
from contextlib import suppress

from queen.supervisor import __version__

Arguments = argparse.Namespace

COMMANDS = {
    "status": "show the master and its queues",
    "explain": "say why each queue has its size",
    "workers": "list the workers and their jobs",
    "jobs": "show how each kind of job has done, also with no master",
    "history": "show the incidents, deploys and load of the last days, also with no master",
    "pause": "drain the workers, and start none until continue",
    "continue": "undo a pause, or lift a pool's brake",
    "terminate": "drain the workers and end the master",
    "reload": "read the configuration again, and roll the pools that changed",
    "restart": "roll the workers onto new code",
    "rollback": "return the workers to the previous good release, and to its configuration",
    "upgrade": "replace the master with the installed version, under the same pid and with no gap",
    "scale": "change a pool's bounds until --reset",
    "failed": "list the jobs that failed for good",
    "retry": "run jobs that failed for good again",
    "dashboard": "print a URL that signs a browser in to the dashboard",
    "config": "validate the configuration, and print it resolved",
    "laravel-provider": "print the Laravel provider that matches this version",
    "simulate": "replay a trace, the recorded load or a steady one against a configuration, offline",
    "advise": "find the cheapest settings that meet the wait under the recorded load",
}
WHERE = {
    "--state-directory": ("DIR", "the master's state directory: the quickest way to name it"),
    "--config": ("FILE", "a .toml file, or a resolved JSON document"),
    "--php": ("BIN", "the PHP that runs Laravel's export"),
    "--artisan": ("PATH", "the Laravel application's artisan"),
}
FORCE = {"--force": "accept a gap where process_limit leaves no slot for a successor"}
NO_PROVIDER = {"--no-provider": "nothing wakes an idle Laravel worker from its sleep"}
SWITCHES = {
    "status": {
        "--json": "print the status and its verdicts as one line of JSON",
        "--check": "exit 1 unless the master is ready",
        "--check-capacity": "exit 1 unless every queue is healthy and has its desired workers",
        "--check-liveness": "exit 1 unless the master is alive; a paused one is",
        "--watch": "keep the table live",
        "--fleet": "list every master that publishes a remote status",
    },
    "explain": {"--json": "print JSON"},
    "workers": {"--json": "print JSON"},
    "jobs": {"--json": "print JSON"},
    "history": {"--json": "print JSON"},
    "terminate": {"--wait": "return once the master has stopped"},
    "reload": FORCE,
    "restart": FORCE,
    "rollback": FORCE,
    "scale": {"--reset": "go back to the configured bounds"},
    "failed": {"--json": "print JSON"},
    "retry": {
        "--all": "every dead letter of the pool",
        "--force": "accept that the queue's other consumer groups run the jobs again too",
    },
    "config": {
        "--pretty": "indent",
        "--for-engine": "include tokens and header values, and raise lifetimes for upstream's engines",
    },
    "simulate": {"--json": "print the figures as JSON", **NO_PROVIDER},
    "advise": {"--json": "print JSON", **NO_PROVIDER},
}
# Each one's type, least and greatest value, placeholder and help.
NUMBERS = {
    "--rate": (float, 0.001, 100_000, "N", "jobs a second of a steady load, spread over the queues"),
    "--runtime": (float, 0, 86_400, "SECONDS", "the mean runtime of the jobs of --rate"),
    "--wait": (float, 0.1, 86_400, "SECONDS", "the wait to meet (default: the pool's target_wait_seconds)"),
    "--load": (float, 0.001, 1000, "X", "multiply the number of jobs by this"),
    "--boot": (float, 0, 3600, "SECONDS", "a worker's start-up time (default: as recorded, or 0.5)"),
    "--partitions": (int, 1, 10**9, "N", "partitions of each queue (default: as recorded, or unlimited)"),
    "--cores": (int, 1, 10**6, "N", "cores, on one of which each job computes for its whole runtime"),
    "--shared-limit": (int, 1, 10**6, "N", "jobs at once that a service takes, which every job needs"),
}
MODEL = ("--load", "--boot", "--partitions", "--cores", "--shared-limit")
# They must fit one field of a command to the master.
MOST_IDS = 100
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
FENCED = ("status", "pause", "continue", "terminate", "reload", "restart", "rollback", "upgrade", "scale")


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Exits with 2 on wrong usage."""
    parser = argparse.ArgumentParser(
        prog="queen-ctl",
        description="Look at a Queen supervisor, and control it.",
        epilog="With no source named it uses QUEEN_SUPERVISOR_STATE_DIRECTORY, "
        "then ./queen.toml, then ./artisan.",
        allow_abbrev=False,
        formatter_class=_formatter,
    )
    parser.add_argument("-V", "--version", action="version", version=f"queen-ctl {__version__}")
    _add_where(parser, None)
    parser.set_defaults(command="status")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    # Building all the parsers would cost a probe more than its work does.
    chosen = {}
    for name in [words[0]] if words and words[0] in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        chosen[name] = commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, formatter_class=_formatter
        )
        _add_own(chosen[name], name)
    arguments, rest = parser.parse_known_args(words)
    # argparse stops looking for ids at the first option.
    if rest and arguments.command == "retry" and not any(word.startswith("-") for word in rest):
        arguments.ids += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if fault := _conflict(arguments):
        chosen[arguments.command].error(fault)
    return arguments


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width spares argparse the import of shutil.
    return argparse.HelpFormatter(prog, width=100)


def _add_where(parser: argparse.ArgumentParser, default: object) -> None:
    for flag, (metavar, summary) in WHERE.items():
        parser.add_argument(flag, metavar=metavar, help=summary, default=default)


def _add_own(parser: argparse.ArgumentParser, name: str) -> None:
    if name in (
        "explain",
        "workers",
        "jobs",
        "history",
        "pause",
        "continue",
        "restart",
        "rollback",
        "failed",
        "advise",
    ):
        parser.add_argument("pool", metavar="POOL", nargs="?")
    if name in ("scale", "retry"):
        parser.add_argument("pool", metavar="POOL")
    if name == "retry":
        parser.add_argument("ids", metavar="ID", nargs="*", help="a dead letter's id, or its job's")
    if name in ("failed", "retry"):
        parser.add_argument("--job", metavar="NAME", help="only the jobs of this name")
        parser.add_argument("--since", type=_span, metavar="SPAN", help="only those that died since, as 2h")
    for flag, summary in SWITCHES.get(name, {}).items():
        parser.add_argument(flag, action="store_true", help=summary)
    if name == "scale":
        parser.add_argument("--min", type=int, metavar="N", help="min_processes")
        parser.add_argument("--max", type=int, metavar="N", help="max_processes")
    if name in ("jobs", "history"):
        parser.add_argument(
            "--since", type=_span, default="24h", metavar="SPAN", help="how far back (default: 24h)"
        )
    if name == "simulate":
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument(
            "--trace", metavar="CSV", help="a file with the columns arrival, queue and runtime"
        )
        source.add_argument(
            "--recorded",
            type=_span,
            nargs="?",
            const="24h",
            metavar="SPAN",
            help="the history's last SPAN (default: 24h)",
        )
        _add_numbers(source, "--rate")
        parser.add_argument("--queue", metavar="NAME", help="give all the jobs of --rate to this queue")
        _add_numbers(parser, "--runtime", *MODEL)
    if name == "advise":
        parser.add_argument(
            "--recorded", type=_span, default="7d", metavar="SPAN", help="how far back (default: 7d)"
        )
        _add_numbers(parser, "--wait", *MODEL)
    if name in FENCED:
        parser.add_argument("--instance", metavar="ID", help="fail unless the master is this instance")
    _add_where(parser, argparse.SUPPRESS)


def _add_numbers(parser: argparse._ActionsContainer, *flags: str) -> None:
    for flag in flags:
        kind, _, _, metavar, summary = NUMBERS[flag]
        parser.add_argument(
            flag, type=kind, default=1 if flag == "--load" else None, metavar=metavar, help=summary
        )


def _span(text: str) -> int:
    if text.endswith("Z"):
        # A command in a message must mean the same whenever it is pasted.
        from datetime import UTC, datetime

        with suppress(ValueError):
            text = f"{int((datetime.now(UTC) - datetime.fromisoformat(text)).total_seconds()) + 1}s"
    number, unit = text[:-1].strip(), UNITS.get(text[-1:].lower(), 0)
    seconds = float(number) * unit if number.replace(".", "", 1).isdecimal() else 0
    if not 1 <= seconds <= 366 * UNITS["d"]:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a span of time such as 90s, 30m, 24h or 7d, nor a past time in UTC"
        )
    return int(seconds)


def _conflict(arguments: Arguments) -> str | None:
    if arguments.config and (arguments.php or arguments.artisan):
        return "--config cannot be combined with --php or --artisan"
    if "" in (arguments.state_directory, arguments.config, arguments.php, arguments.artisan):
        return "a path cannot be empty"
    if arguments.command == "scale" and arguments.reset == (
        arguments.min is not None or arguments.max is not None
    ):
        return "give --min, --max or both, or else --reset"
    if arguments.command == "retry":
        by_rule = arguments.all or arguments.job is not None or arguments.since is not None
        if by_rule == bool(arguments.ids):
            return "give ids, or else --all, --job or --since"
    if arguments.command == "retry" and len(arguments.ids) > MOST_IDS:
        return f"give at most {MOST_IDS} ids at a time, as with xargs -n {MOST_IDS}, or else --all"
    if arguments.command == "simulate" and (arguments.rate is None) != (arguments.runtime is None):
        return "--rate and --runtime go together"
    if arguments.command == "simulate" and arguments.queue is not None and arguments.rate is None:
        return "--queue goes with --rate"
    for flag, (_, least, most, *_) in NUMBERS.items() if arguments.command in ("simulate", "advise") else ():
        value = getattr(arguments, flag[2:].replace("-", "_"), None)
        if value is not None and not least <= value <= most:
            return f"{flag} must be from {least} to {most}"
    if arguments.command == "status":
        checks = arguments.check or arguments.check_capacity or arguments.check_liveness
        if arguments.watch and (checks or arguments.json or arguments.fleet):
            return "--watch shows only the table"
        if arguments.fleet and checks:
            return "checks are for one master, not for --fleet"
    return None
