"""Reading the files that decide what runs and hold its credentials, if they can be trusted."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from shlex import quote

from queen.supervisor.access import token_in
from queen.supervisor.config.faults import ConfigError, printable
from queen.supervisor.config.owners import belongs_to_another

FILE_BYTES = 1 << 20
TOKEN_BYTES = 1 << 16

_Trust = Callable[[os.stat_result, str], Iterator[str]]


def read_private(path: str) -> bytes:
    """A resolved JSON file: no symlink, ours, and closed to everyone else."""
    return _read(path, os.O_NOFOLLOW, _private, FILE_BYTES)


def read_trusted(path: str, limit: int = FILE_BYTES) -> bytes:
    """A file that may be a symlink or root's, as a mounted ConfigMap or Secret is."""
    return _read(path, 0, _trusted, limit)


def read_token(path: str) -> str:
    try:
        return token_in(read_trusted(path, TOKEN_BYTES))
    except ValueError as error:
        raise ConfigError(path, [str(error)]) from None


def _private(status: os.stat_result, path: str) -> Iterator[str]:
    if status.st_uid != os.geteuid():
        yield f"the file {belongs_to_another(status.st_uid)}, or use a copy of your own"
    if (mode := stat.S_IMODE(status.st_mode)) & ~0o600:
        yield f"the file has mode {mode:04o}, and may hold tokens; run: {_command('chmod 600', path)}"


def _trusted(status: os.stat_result, path: str) -> Iterator[str]:
    if status.st_uid not in (0, os.geteuid()):
        yield f"the file {belongs_to_another(status.st_uid)}, or use a copy that is yours or root's"
    if status.st_mode & stat.S_IWOTH:
        yield f"the file is writable by everyone; run: {_command('chmod o-w', path)}"


def _command(words: str, path: str) -> str:
    return f"{words} {printable(quote(path))}"


def _read(path: str, flags: int, distrust: _Trust, limit: int) -> bytes:
    try:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise ConfigError(path, ["it is not a regular file; name a file, not a directory or a pipe"])
            if faults := list(distrust(status, path)):
                raise ConfigError(path, faults)
            with open(descriptor, "rb", closefd=False) as file:
                content = file.read(limit + 1)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno == errno.ELOOP and flags & os.O_NOFOLLOW:
            raise ConfigError(path, ["it is a symlink; name the JSON file itself"]) from None
        mend = "check its permissions" if isinstance(error, PermissionError) else "check the path"
        raise ConfigError(path, [f"the file cannot be read ({error.strerror}); {mend}"]) from None
    if len(content) > limit:
        raise ConfigError(path, [f"the file is larger than {limit:,} bytes; check that it is the right one"])
    return content
