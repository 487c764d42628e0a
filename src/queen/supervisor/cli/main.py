"""The entry point: imports the one module that serves a command, and turns faults into words."""

import os
import sys

from queen.supervisor.cli.arguments import parse_arguments
from queen.supervisor.cli.output import Failure, complain
from queen.supervisor.control.client import CommandFailed
from queen.supervisor.state.directory import StateError

MODULES = {"pause": "control", "continue": "control", "terminate": "control"}
MODULES |= {
    "reload": "deploy",
    "restart": "deploy",
    "rollback": "deploy",
    "upgrade": "deploy",
    "scale": "deploy",
}
MODULES |= {"failed": "dead_letters", "retry": "dead_letters", "laravel-provider": "provider"}


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])
    name = f"queen.supervisor.cli.{MODULES.get(arguments.command, arguments.command)}"
    try:
        code = __import__(name, fromlist=["run"]).run(arguments)
        sys.stdout.flush()
    except (Failure, CommandFailed, StateError) as error:
        code = complain(str(error))
    except BrokenPipeError:
        code = 1
    except OSError as error:
        code = complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        code = 130
    # Tearing the interpreter down would add a tenth to a probe's time.
    os._exit(code)
