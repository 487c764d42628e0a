"""queen-ctl's command line."""

import argparse
from collections.abc import Sequence
from contextlib import suppress

from queen.supervisor import __version__

Arguments = argparse.Namespace
# A name, and the rest of what `add_argument` takes.
Option = tuple[str, dict[str, object]]

# They must fit one field of a command to the master.
MOST_IDS = 100
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _switch(flag: str, summary: str) -> Option:
    return flag, {"action": "store_true", "help": summary}


def _value(name: str, metavar: str, summary: str | None = None, **more: object) -> Option:
    return name, {"metavar": metavar, "help": summary, **more}


def _number(
    flag: str, metavar: str, summary: str, least: float, most: float, kind: type = float, **more: object
) -> Option:
    def number(text: str) -> object:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return value

    return _value(flag, metavar, summary, type=number, **more)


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


WHERE = (
    _value("--state-directory", "DIR", "the master's state directory: the quickest way to name it"),
    _value("--config", "FILE", "a .toml file, or a resolved JSON document"),
    _value("--php", "BIN", "the PHP that runs Laravel's export"),
    _value("--artisan", "PATH", "the Laravel application's artisan"),
)
POOL, ANY_POOL = _value("pool", "POOL"), _value("pool", "POOL", nargs="?")
JSON = _switch("--json", "print JSON")
INSTANCE = _value("--instance", "ID", "fail unless the master is this instance")
DEPLOY = (_switch("--force", "accept a gap where process_limit leaves no slot for a successor"), INSTANCE)
PAST = (ANY_POOL, JSON, _value("--since", "SPAN", "how far back (default: 24h)", type=_span, default="24h"))
LETTERS = (
    _value("--job", "NAME", "only the jobs of this name"),
    _value("--since", "SPAN", "only those that died since, as 2h", type=_span),
)
MODEL = (
    _switch("--no-provider", "nothing wakes an idle Laravel worker from its sleep"),
    _number("--load", "X", "multiply the number of jobs by this", 0.001, 1000, default=1),
    _number("--boot", "SECONDS", "a worker's start-up time (default: as recorded, or 0.5)", 0, 3600),
    _number("--partitions", "N", "partitions per queue (default: as recorded, or unlimited)", 1, 10**9, int),
    _number("--cores", "N", "cores, on one of which each job computes for its whole runtime", 1, 10**6, int),
    _number("--shared-limit", "N", "jobs at once that a service takes, which every job needs", 1, 10**6, int),
)
# The module that serves each, its summary, and its options.
COMMANDS: dict[str, tuple[str, str, *tuple[Option, ...]]] = {
    "status": (
        "status",
        "show the master and its queues",
        _switch("--json", "print the status and its verdicts as one line of JSON"),
        _switch("--check", "exit 1 unless the master is ready"),
        _switch("--check-capacity", "exit 1 unless every queue is healthy and has its desired workers"),
        _switch("--check-liveness", "exit 1 unless the master is alive; a paused one is"),
        _switch("--watch", "keep the table live"),
        _switch("--fleet", "list every master that publishes a remote status"),
        INSTANCE,
    ),
    "explain": ("explain", "say why each queue has its size", ANY_POOL, JSON),
    "workers": ("workers", "list the workers and their jobs", ANY_POOL, JSON),
    "jobs": ("jobs", "show how each kind of job has done, also with no master", *PAST),
    "history": ("history", "show the last days' incidents, deploys and load, also with no master", *PAST),
    "pause": ("control", "drain the workers, and start none until continue", ANY_POOL, INSTANCE),
    "continue": ("control", "undo a pause, or lift a pool's brake", ANY_POOL, INSTANCE),
    "terminate": (
        "control",
        "drain the workers and end the master",
        _switch("--wait", "return once the master has stopped"),
        INSTANCE,
    ),
    "reload": ("deploy", "read the configuration again, and roll the pools that changed", *DEPLOY),
    "restart": ("deploy", "roll the workers onto new code", ANY_POOL, *DEPLOY),
    "rollback": ("deploy", "return to the previous good release and its configuration", ANY_POOL, *DEPLOY),
    "upgrade": ("deploy", "replace the master with the installed version, with no gap or new pid", INSTANCE),
    "scale": (
        "deploy",
        "change a pool's bounds until --reset",
        POOL,
        _switch("--reset", "go back to the configured bounds"),
        _value("--min", "N", "min_processes", type=int, dest="minimum"),
        _value("--max", "N", "max_processes", type=int, dest="maximum"),
        INSTANCE,
    ),
    "failed": ("dead_letters", "list the jobs that failed for good", ANY_POOL, *LETTERS, JSON),
    "retry": (
        "dead_letters",
        "run jobs that failed for good again",
        POOL,
        _value("ids", "ID", "a dead letter's id, or its job's", nargs="*"),
        *LETTERS,
        _switch("--all", "every dead letter of the pool"),
        _switch("--force", "accept that the queue's other consumer groups run the jobs again too"),
    ),
    "dashboard": ("dashboard", "print a URL that signs a browser in to the dashboard"),
    "config": (
        "config",
        "validate the configuration, and print it resolved",
        _switch("--pretty", "indent"),
        _switch(
            "--for-engine", "include tokens and header values, and raise lifetimes for upstream's engines"
        ),
    ),
    "laravel-provider": ("provider", "print the Laravel provider that matches this version"),
    "simulate": (
        "simulate",
        "replay a trace, the recorded load or a steady one against a configuration, offline",
        JSON,
        _value("--trace", "CSV", "a file with the columns arrival, queue and runtime"),
        _value("--recorded", "SPAN", "the last SPAN (default: 24h)", type=_span, nargs="?", const="24h"),
        _number("--rate", "N", "jobs a second of a steady load, spread over the queues", 0.001, 100_000),
        _value("--queue", "NAME", "give all the jobs of --rate to this queue"),
        _number("--runtime", "SECONDS", "the mean runtime of the jobs of --rate", 0, 86_400),
        *MODEL,
    ),
    "advise": (
        "advise",
        "find the cheapest settings that meet the wait under the recorded load",
        ANY_POOL,
        JSON,
        _value("--recorded", "SPAN", "how far back (default: 7d)", type=_span, default="7d"),
        _number("--wait", "SECONDS", "the wait to meet (default: target_wait_seconds)", 0.1, 86_400),
        *MODEL,
    ),
}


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
    _add(parser, WHERE)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    # Building all the parsers would cost a probe more than its work does.
    for name in [words[0]] if words and words[0] in COMMANDS else COMMANDS:
        module, summary, *options = COMMANDS[name]
        own = commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, formatter_class=_formatter
        )
        own.set_defaults(module=module)
        _add(own, options)
        _add(own, WHERE, default=argparse.SUPPRESS)
    arguments, rest = parser.parse_known_args(words)
    # argparse stops looking for ids at the first option.
    if rest and arguments.command == "retry" and not any(word.startswith("-") for word in rest):
        arguments.ids += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if fault := _conflict(arguments):
        commands.choices[arguments.command].error(fault)
    return arguments


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width spares argparse the import of shutil.
    return argparse.HelpFormatter(prog, width=100)


def _add(parser: argparse.ArgumentParser, options: Sequence[Option], **more: object) -> None:
    for name, settings in options:
        parser.add_argument(name, **settings, **more)  # type: ignore[arg-type]


def _conflict(given: Arguments) -> str | None:
    if given.config and (given.php or given.artisan):
        return "--config cannot be combined with --php or --artisan"
    if "" in (given.state_directory, given.config, given.php, given.artisan):
        return "a path cannot be empty"
    match given.command:
        case "scale" if given.reset == (given.minimum is not None or given.maximum is not None):
            return "give --min, --max or both, or else --reset"
        case "retry" if (given.all or given.job is not None or given.since is not None) == bool(given.ids):
            return "give ids, or else --all, --job or --since"
        case "retry" if len(given.ids) > MOST_IDS:
            return f"give at most {MOST_IDS} ids at a time, as with xargs -n {MOST_IDS}, or else --all"
        case "simulate" if sum(each is not None for each in (given.trace, given.recorded, given.rate)) != 1:
            return "give one of --trace, --recorded and --rate"
        case "simulate" if (given.rate is None) != (given.runtime is None):
            return "--rate and --runtime go together"
        case "simulate" if given.queue is not None and given.rate is None:
            return "--queue goes with --rate"
        case "status":
            checks = given.check or given.check_capacity or given.check_liveness
            if given.watch and (checks or given.json or given.fleet):
                return "--watch shows only the table"
            if given.fleet and checks:
                return "checks are for one master, not for --fleet"
    return None
