"""`queen-dev`: tools for trying the supervisor without a real broker."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec

import msgspec

from queen.supervisor import __version__
from queen.supervisor.dev.conditions import MEANINGS, Conditions

DEFAULT_PORT = 6632


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if find_spec("httptools") is None:
        sys.exit("queen-dev: the development broker needs an HTTP parser: pip install httptools")
    # Imported late, so that --help and usage errors do not wait for Twisted.
    if arguments.command == "demo":
        from queen.supervisor.dev.demo.show import run

        return run(keep=arguments.keep)
    from queen.supervisor.dev.broker import serve

    return serve(arguments.port, Conditions(**{name: getattr(arguments, name) for name in MEANINGS}))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="queen-dev", description="Try the supervisor without a real broker."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    broker = commands.add_parser(
        "broker",
        help="run an in-memory stand-in for the Queen broker",
        description="An in-memory stand-in for the Queen broker, on loopback. Not for production.",
        epilog='To change a condition while it runs, POST to /dev/conditions: {"commit_seconds": 0.25}',
    )
    broker.add_argument(
        "--port",
        type=_port,
        default=DEFAULT_PORT,
        metavar="N",
        help="0 picks a free port (default: %(default)s)",
    )
    for field in msgspec.structs.fields(Conditions):
        flag, read = f"--{field.name.replace('_', '-')}", partial(_number, field.type)
        broker.add_argument(flag, type=read, default=0, metavar="N", help=MEANINGS[field.name])

    demo = commands.add_parser(
        "demo",
        help="watch a real master and real workers meet a burst and a steady stream",
        description="Runs the development broker, a master and workers under load, and ends within a minute.",
    )
    demo.add_argument(
        "--keep", action="store_true", help="repeat the load until Ctrl-C, to try the dashboard"
    )
    return parser


def _number(bounds: object, text: str) -> object:
    try:
        return msgspec.convert(float(text), bounds)
    except (ValueError, msgspec.ValidationError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
