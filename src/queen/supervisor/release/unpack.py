"""Unpacks an archive. Only plain files and directories are made, so no member can lead outside."""

import gzip
import io
import re
import tarfile
import zlib
from pathlib import Path
from typing import IO

from queen.supervisor.release.errors import InstallError
from queen.supervisor.release.files import make_directory, write_file

MAX_UNPACKED_BYTES = 512 << 20
MAX_MEMBERS = 5000
MAX_DEPTH = 32

# The launcher's shell can split and compare such names without quoting them.
_PLAIN_NAME = re.compile(r"[\w.+@-]{1,255}", re.ASCII)


def unpack(archive: IO[bytes], destination: Path) -> None:
    """The archive holds one directory, whose contents go into `destination`."""
    make_directory(destination)
    top, declared_bytes = None, 0
    try:
        with _CappedGzip(fileobj=archive, mode="rb") as stream, tarfile.open(None, "r|", stream) as members:
            for count, member in enumerate(members, 1):
                first, *rest = _plain_path(member)
                top = top or first
                declared_bytes += member.size
                if first != top or not (rest or member.isdir()):
                    raise InstallError(f"the archive's member {member.name!r:.200} is outside its directory")
                if count > MAX_MEMBERS:
                    raise InstallError(f"the archive has more than {MAX_MEMBERS} members")
                _check_size(declared_bytes)
                _create(destination.joinpath(*rest), member, members.extractfile(member))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError):
        raise InstallError("the archive is not a valid .tar.gz file") from None


def _plain_path(member: tarfile.TarInfo) -> list[str]:
    parts = member.name.split("/")
    if len(parts) > MAX_DEPTH or not all(_PLAIN_NAME.fullmatch(part) and part.strip(".") for part in parts):
        raise InstallError(f"the archive's member {member.name!r:.200} does not have a plain relative path")
    if not (member.isfile() or member.isdir()) or member.size < 0:
        raise InstallError(f"the archive's member {member.name!r:.200} is not a plain file or directory")
    return parts


def _create(path: Path, member: tarfile.TarInfo, content: IO[bytes] | None) -> None:
    try:
        if content is None:
            make_directory(path)
        else:
            write_file(path, content, executable=bool(member.mode & 0o100))
    except FileExistsError:
        raise InstallError(f"the archive's member {member.name!r:.200} clashes with another") from None


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InstallError(f"the archive unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")


class _CappedGzip(gzip.GzipFile):
    """Counts extended headers too, which tarfile reads into memory before it shows us a member."""

    def read(self, size: int | None = io.DEFAULT_BUFFER_SIZE) -> bytes:
        _check_size(self.tell())
        return super().read(size)
