"""A release in local files. Like a mirror it only delivers bytes, which the installer then verifies."""

from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from queen.supervisor.release.manifest import Archive

CHUNK_BYTES = 1 << 16

Chunks = Generator[bytes, None, None]


class LocalFiles(NamedTuple):
    manifest_file: Path
    archive_file: Path

    def manifest(self) -> Chunks:
        return _read(self.manifest_file)

    def archive(self, archive: Archive) -> Chunks:
        return _read(self.archive_file)


def _read(path: Path) -> Chunks:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
