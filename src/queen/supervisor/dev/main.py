"""`queen-dev`: tools for trying the supervisor without a real broker."""

import argparse
from collections.abc import Sequence

from queen.supervisor import __version__

DEFAULT_PORT = 6632


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    status: int = arguments.run(arguments)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="queen-dev", description="Try the supervisor without a real broker."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    broker = commands.add_parser(
        "broker",
        help="run an in-memory stand-in for the Queen broker",
        description="An in-memory stand-in for the Queen broker, on loopback. Not for production.",
    )
    broker.add_argument(
        "--port",
        type=_port,
        default=DEFAULT_PORT,
        metavar="N",
        help="0 picks a free port (default: %(default)s)",
    )
    broker.set_defaults(run=_broker)

    demo = commands.add_parser(
        "demo",
        help="watch a real master and real workers meet a burst and a steady stream",
        description="Runs the development broker, a master and workers under load, and ends within a minute.",
    )
    demo.add_argument(
        "--keep", action="store_true", help="repeat the load until Ctrl-C, to try the dashboard"
    )
    demo.set_defaults(run=_demo)
    return parser


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _broker(arguments: argparse.Namespace) -> int:
    # Imported late, so that --help and usage errors do not wait for Twisted.
    from queen.supervisor.dev.broker import serve

    return serve(arguments.port)


def _demo(arguments: argparse.Namespace) -> int:
    from queen.supervisor.dev.demo.show import run

    return run(keep=arguments.keep)
