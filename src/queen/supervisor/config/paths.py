"""Absolute paths that keep their symlinks, so that a switched release is followed."""

import os
from collections.abc import Mapping


def current_directory(environ: Mapping[str, str]) -> str | None:
    """`$PWD` if it names the current directory, else its real path; None if it has been deleted."""
    logical = environ.get("PWD", "")
    try:
        if os.path.isabs(logical) and os.path.exists(logical) and os.path.samefile(logical, "."):
            return absolute(logical, "/")
        return os.getcwd()
    except OSError:
        return None


def absolute(path: str, start: str) -> str:
    """`path` from `start`, without `.` or `..`. Symlinks are resolved only ahead of a `..`."""
    head, parent, tail = f"{os.path.join(start, path)}/".rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(head + parent).rstrip('/')}/{tail}" if parent else tail)


def written_path(path: str, start: str) -> str:
    """A path from a TOML file, where no shell has expanded `~`."""
    return absolute(os.path.expanduser(path), start)


def program(name: str, start: str) -> str:
    """A bare name is left for `PATH` to find."""
    return written_path(name, start) if "/" in name else name
