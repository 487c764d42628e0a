"""queen-ctl config."""

import json

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import say
from queen.supervisor.cli.target import configuration
from queen.supervisor.config.document import to_document


def run(arguments: Arguments) -> int:
    document = to_document(configuration(arguments), redact=not arguments.for_engine)
    say(json.dumps(document, indent=2) if arguments.pretty else json.dumps(document, separators=(",", ":")))
    return 0
