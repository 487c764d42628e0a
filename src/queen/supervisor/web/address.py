"""Where the server listens and where its token is, for `queen-ctl dashboard`. This imports no Twisted."""

import json
import os
from typing import NamedTuple

from queen.supervisor.access import is_token
from queen.supervisor.config.files import TOKEN_BYTES, read_token
from queen.supervisor.config.listen import format_listen
from queen.supervisor.state import documents
from queen.supervisor.state.directory import StateDirectory, StateError

ADDRESS = "http.json"
ADDRESS_BYTES = 16384
TOKEN = "http.token"
# A browser cannot go to "every interface".
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Address(NamedTuple):
    instance_id: str
    url: str
    token_file: str | None


def url_of(host: str, port: int) -> str:
    return f"http://{format_listen(LOOPBACK.get(host, host), port)}/"


def write_address(directory: StateDirectory, address: Address) -> None:
    directory.write(ADDRESS, json.dumps(address._asdict()).encode())


def read_address(directory: StateDirectory) -> Address | None:
    try:
        return Address(**documents.parse(directory.read(ADDRESS, ADDRESS_BYTES)) or {})
    except (FileNotFoundError, TypeError):
        return None


def generate_token(directory: StateDirectory) -> None:
    """One that is already there stays, so that scrapers and open pages outlive a restart."""
    if not directory.exists(TOKEN):
        try:
            directory.write(TOKEN, os.urandom(32).hex().encode() + b"\n")
        except OSError as error:
            raise StateError(f"cannot write {directory.path}/{TOKEN}: {error.strerror}") from None


def current_token(directory: StateDirectory, token_file: str | None) -> str:
    """Raises `ConfigError` or `StateError`."""
    if token_file:
        return read_token(token_file)
    try:
        token = directory.read(TOKEN, TOKEN_BYTES).decode(errors="surrogateescape").strip()
    except OSError as error:
        raise StateError(f"cannot read {directory.path}/{TOKEN}: {error.strerror}") from None
    if not is_token(token):
        raise StateError(f"{directory.path}/{TOKEN} holds no token; remove it, and the next master makes one")
    return token
