"""The entry point: imports the one module that serves a command, and turns faults into words."""

import os
import sys

from queen.supervisor.cli.arguments import parse_arguments
from queen.supervisor.cli.output import Failure, complain
from queen.supervisor.control.client import CommandFailed
from queen.supervisor.policy.words import Refused
from queen.supervisor.state.directory import StateError


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])
    try:
        code = __import__(f"queen.supervisor.cli.{arguments.module}", fromlist=["run"]).run(arguments)
        sys.stdout.flush()
    except _refusals() as error:
        code = complain(str(error))
    except BrokenPipeError:
        code = 1
    except OSError as error:
        code = complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        code = 130
    # Tearing the interpreter down would add a tenth to a probe's time.
    os._exit(code)


def _refusals() -> tuple[type[Exception], ...]:
    """Those that hold a finished message. A command that succeeds does not pay for the import."""
    from queen.supervisor.config.faults import ConfigError

    return Failure, CommandFailed, StateError, ConfigError, Refused
