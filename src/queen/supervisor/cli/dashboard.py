"""queen-ctl dashboard."""

from urllib.parse import quote

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, plain, say
from queen.supervisor.cli.target import state_directory
from queen.supervisor.state.locks import current_owner
from queen.supervisor.web.address import current_token, read_address


def run(arguments: Arguments) -> int:
    directory = state_directory(arguments)
    owner, address = current_owner(directory), read_address(directory)
    if owner is None:
        raise Failure(f"no master is running in {directory.path}")
    # The file outlives its master, and the port may by now be another program's.
    if address is None or address.instance_id != owner.get("instance_id"):
        raise Failure(
            "this master serves no dashboard; start it with --http 127.0.0.1:9100, or set listen under [http]"
        )
    token = current_token(directory, address.token_file)
    # A browser sends the fragment to no server, and leaves it out of Referer.
    say(plain(f"{address.url}#token={quote(token, safe='')}"))
    return 0
