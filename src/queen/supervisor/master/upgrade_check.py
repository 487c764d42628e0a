"""An upgrade's check, run by the new version in a process of its own: try all that could refuse a start."""

import os
import sys
from importlib import import_module
from typing import NoReturn

import msgspec

from queen.supervisor.config.files import read_token
from queen.supervisor.config.links import target_of
from queen.supervisor.config.load import load
from queen.supervisor.config.model import Http
from queen.supervisor.master.options import Options
from queen.supervisor.master.program import own_program
from queen.supervisor.reactor import IReactor, installed_reactor
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.handover import Checked, Handover, decode, encode
from queen.supervisor.web.address import current_token, generate_token


def check(options: Options) -> NoReturn:
    """Reads a `Handover` from stdin, and prints a `Checked`. Raises `ConfigError` or `StateError`."""
    try:
        handover = decode(sys.stdin.buffer.read(), Handover)
    except ValueError as error:
        raise StateError(f"it cannot take over from this master ({error}); restart the master") from None
    # An upgrade is no deploy, so the configuration comes from the release that runs.
    instead = {link: target for link, target in handover.targets.items() if target_of(link) != target}
    config, warnings = load(handover.source, os.environ, instead)
    if os.path.realpath(config.state_directory) != handover.written.state_directory:
        raise StateError("a change of state_directory needs a new master: terminate this one, or undo it")
    reactor, directory = installed_reactor(), StateDirectory(handover.written.state_directory)
    import_module("queen.supervisor.master.wiring")
    if http := options.http_of(config):
        _check_http(reactor, directory, http, options.http_of(handover.written))
    answer = Checked(own_program(), msgspec.to_builtins(config), warnings)
    with open(sys.stdout.fileno(), "wb") as output:
        output.write(b"\n%s\n" % encode(answer))
    os._exit(0)


def _check_http(reactor: IReactor, directory: StateDirectory, http: Http, old: Http | None) -> None:
    from queen.supervisor.web.listener import Listener
    from queen.supervisor.web.server import Server

    import_module("queen.supervisor.web.service")
    if http.token_file is None:
        generate_token(directory)
    current_token(directory, http.token_file)
    if http.read_token_file:
        read_token(http.read_token_file)
    # The old master will give up its own port.
    Listener(Server(reactor, NotImplemented), http.host, 0 if old and old.port == http.port else http.port)
