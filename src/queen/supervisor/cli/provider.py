"""queen-ctl laravel-provider."""

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import say
from queen.supervisor.laravel import provider_source


def run(arguments: Arguments) -> int:
    say(provider_source().rstrip("\n"))
    return 0
