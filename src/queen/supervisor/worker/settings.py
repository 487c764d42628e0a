"""Flags, with their defaults in the environment, as one frozen value."""

import argparse
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, NamedTuple

from queen.supervisor import __version__
from queen.supervisor.access import is_endpoint, is_header_name, is_header_value, without_login
from queen.supervisor.worker.job import LONGEST_DELAY
from queen.supervisor.worker.rules import LONGEST_ANSWER_SECONDS


def _target(text: str) -> str:
    module, _, function = text.partition(":")
    names_are_valid = all(name.isidentifier() for name in function.split("."))
    if not (names_are_valid and re.fullmatch(r"[\w-]+(\.[\w-]+)*", module)):
        raise argparse.ArgumentTypeError("must name a module and a function in it, like shop.jobs:handle")
    return text


def _names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if not names:
        raise ValueError("one or more names, joined by commas")
    return names


def _urls(text: str) -> tuple[str, ...]:
    # A path may hold a comma.
    urls = tuple(dict.fromkeys(re.split(r"(?i)\s*,[\s,]*(?=https?://)", text.strip(", \t\r\n"))))
    if not all(is_endpoint(without_login(url)) for url in urls):
        raise ValueError("http:// or https:// URLs, joined by commas")
    return urls


def _headers(text: str) -> dict[str, str]:
    with suppress(ValueError, TypeError, AttributeError):
        if all(is_header_name(name) and is_header_value(value) for name, value in json.loads(text).items()):
            return dict(json.loads(text))
    raise ValueError("a JSON object of header names and strings with no control character")


def _token(text: str) -> str:
    if not is_header_value(text.strip()):
        raise ValueError("one line with no control character")
    return text.strip()


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    return math.nan


def _seconds(text: str) -> float:
    if not 0 <= _number(text) < math.inf:
        raise ValueError("a number of seconds, 0 or more")
    return _number(text)


def _delays(text: str) -> tuple[float, ...]:
    delays = tuple(map(_number, text.split(",")))
    if not all(0 <= delay < math.inf for delay in delays):
        raise ValueError("numbers of seconds, 0 or more, joined by commas")
    return tuple(min(delay, LONGEST_DELAY) for delay in delays)


def _count(text: str, least: int = 0) -> int:
    if not (_number(text).is_integer() and _number(text) >= least):
        raise ValueError(f"a whole number, {least} or more")
    return int(_number(text))


_positive = partial(_count, least=1)


class _Option(NamedTuple):
    flags: list[str]
    metavar: str
    variables: list[str]
    convert: Callable[[str], object]
    # None if there is none, and the option is required.
    default: str | None
    help: str


def _option(
    flags: str, metavar: str, variables: str, convert: Callable[[str], object], default: str | None, help: str
) -> Any:
    option = _Option(flags.split(), metavar, variables.split(), convert, default, help)
    return field(metadata={"option": option})


# A dataclass, since attrs would add to every start. A repr would show secrets.
@dataclass(frozen=True, repr=False)
class Settings:
    target: str
    # Only a master gives these.
    report_file: str | None
    turns_file: str | None
    bell_file: str | None
    master_file: str | None
    # fmt: off
    queues: tuple[str, ...] = _option("--queue", "NAMES", "QUEEN_QUEUE", _names, None,
        "queues to serve, joined by commas, most urgent first; "
        "an idle worker sees a job of the later ones within 0.4 s")
    consumer_group: str = _option("--consumer-group --group", "NAME", "QUEEN_CONSUMER_GROUP", str, None,
        "the consumer group; a new one starts at the oldest job")
    urls: tuple[str, ...] = _option("--urls --url", "URLS", "QUEEN_URLS QUEEN_URL", _urls,
        "http://localhost:6632", "the broker's endpoints, joined by commas")
    headers: Mapping[str, str] = _option("--headers", "JSON", "QUEEN_HEADERS", _headers, "{}",
        "headers for every request")
    bearer_token: str | None = _option("--bearer-token", "TOKEN", "QUEEN_BEARER_TOKEN", _token, "",
        "the token; prefer the variable, as ps shows flags")
    bearer_token_file: str | None = _option("--bearer-token-file", "FILE", "QUEEN_BEARER_TOKEN_FILE", str, "",
        "a file with the token, read again when the broker refuses it")
    timeout: float = _option("--timeout", "SECONDS", "QUEEN_WORKER_TIMEOUT", _seconds, "60",
        "how long a job may run; 0 for no limit")
    retry_after: int = _option("--retry-after", "SECONDS", "QUEEN_WORKER_RETRY_AFTER", _positive, "90",
        "the lease: how long the job of a killed worker waits")
    tries: int = _option("--tries", "N", "QUEEN_WORKER_TRIES", _count, "3",
        "tries before a job is dead-lettered; 0 for no limit")
    backoff: tuple[float, ...] | None = _option("--backoff", "SECONDS",
        "QUEEN_WORKER_BACKOFFS QUEEN_WORKER_BACKOFF", _delays, "",
        "the delay before each further try, joined by commas; "
        "without it 4, 8, 16 and so on, plus up to a quarter")
    concurrency: int = _option("--concurrency", "N", "QUEEN_WORKER_CONCURRENCY", _positive, "1",
        "jobs to run at once: tasks for an async function, threads for a plain one")
    rest: float = _option("--rest", "SECONDS", "QUEEN_WORKER_REST", _seconds, "0",
        "a pause after each job")
    max_jobs: int = _option("--max-jobs", "N", "QUEEN_WORKER_MAX_JOBS", _count, "0",
        "exit after this many jobs; 0 for no limit")
    max_time: float = _option("--max-time", "SECONDS", "QUEEN_WORKER_MAX_TIME", _seconds, "0",
        "exit between jobs at this age plus up to 10%%; 0 for no limit")
    memory: int = _option("--memory", "MIB", "QUEEN_WORKER_MEMORY", _count, "0",
        "exit 12 after a job that leaves this much resident; 0 for no limit")
    pool: str = _option("--pool", "NAME", "QUEEN_POOL", str, "default",
        "the pool's name, for the files below")
    connection: str = _option("--connection", "NAME", "QUEEN_CONNECTION", str, "queen",
        "the connection's name, for the files below")
    exits_dir: str | None = _option("--exits-dir", "DIR", "QUEEN_SUPERVISOR_EXITS_DIR", str, "",
        "where to leave exit markers and pop failures")
    telemetry_dir: str | None = _option("--telemetry-dir", "DIR", "QUEEN_SUPERVISOR_TELEMETRY_DIR", str, "",
        "where to write job runtimes")
    # fmt: on

    @cached_property
    def verdict_seconds(self) -> float:
        """The longest that giving a verdict takes: a lease, and a last try of each endpoint."""
        return self.retry_after + len(self.urls) * LONGEST_ANSWER_SECONDS


_OPTIONS: dict[str, _Option] = {
    each.name: each.metadata["option"] for each in fields(Settings) if each.metadata
}


def parse(arguments: Sequence[str], environment: Mapping[str, str]) -> Settings:
    """The settings, or a usage error and exit 2. No message repeats a value, which could be a secret."""
    given = vars((parser := _parser()).parse_args(arguments))
    try:
        return _settings(given, environment, lambda name: _OPTIONS[name].flags[0])
    except ValueError as error:
        parser.error(str(error))


def parse_target(arguments: Sequence[str]) -> str:
    """Only `MODULE:FUNCTION`: a fork server has no queue."""
    return str(_parser().parse_args(arguments).target)


def for_producer(given: Mapping[str, str], environment: Mapping[str, str]) -> Settings:
    """For a process that only pushes. Raises ValueError, which names what was given in capitals."""
    unused = dict.fromkeys(("target", "queues", "consumer_group"), "none")
    return _settings({**unused, **given}, environment, str.upper)


def _settings(
    given: Mapping[str, str], environment: Mapping[str, str], label: Callable[[str], str]
) -> Settings:
    values: dict[str, Any] = {"target": given["target"]}
    for name, option in _OPTIONS.items():
        source, text = label(name), given.get(name)
        if text is None:
            source = next(filter(environment.get, option.variables), source)
            text = environment.get(source) if source in option.variables else option.default
        if not text and option.default != "":
            raise ValueError(f"{option.flags[0]} is required, unless {option.variables[0]} is set")
        try:
            values[name] = option.convert(text) if text else None
        except ValueError as error:
            raise ValueError(f"{source} must be {error}") from None
        if source == "QUEEN_WORKER_BACKOFF" and text == "0" and "QUEEN_SUPERVISOR_MASTER_FILE" in environment:
            values["backoff"] = None  # A master says this of a pool that sets none.
    for name in ("report_file", "turns_file", "bell_file", "master_file"):
        values[name] = environment.get(f"QUEEN_SUPERVISOR_{name.upper()}")
    if given.get("bearer_token") and not given.get("bearer_token_file"):
        values["bearer_token_file"] = None
    return Settings(**values)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="queen-worker",
        usage="%(prog)s MODULE:FUNCTION [options]",
        description="Call a Python function, plain or async, with the payload of each job of a Queen queue.",
        epilog="SIGTERM and SIGINT let the jobs in hand finish, and exit 0.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "target", metavar="MODULE:FUNCTION", type=_target, help="found in the working directory or the path"
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    for name, option in _OPTIONS.items():
        fallbacks = [*(f"${variable}" for variable in option.variables), option.default]
        parser.add_argument(
            *option.flags,
            dest=name,
            metavar=option.metavar,
            help=f"{option.help} (default: {', else '.join(filter(None, fallbacks))})",
        )
    return parser
