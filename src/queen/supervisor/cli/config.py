"""queen-ctl config."""

import json

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, complain, say
from queen.supervisor.cli.target import configuration
from queen.supervisor.config.document import to_document
from queen.supervisor.state.directory import StateError, WrongUser, check_for_master


def run(arguments: Arguments) -> int:
    config = configuration(arguments)
    document = to_document(config, redact=not arguments.for_engine)
    say(json.dumps(document, indent=2) if arguments.pretty else json.dumps(document, separators=(",", ":")))
    try:
        check_for_master(config.state_directory)
    except StateError as error:
        # The master may run as another user, and an engine's document may be for another host.
        if not (isinstance(error, WrongUser) or arguments.for_engine):
            raise Failure(f"the configuration is valid, but a master {error}") from None
        complain(f"warning: a master started here by this user {error}")
    return 0
