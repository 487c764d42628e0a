"""Files and directories with exact modes, whatever the umask, that survive a loss of power."""

import os
import shutil
from pathlib import Path
from typing import IO


def make_directory(path: Path) -> None:
    """Parents too. Directories that exist are left as they are."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(0o755)
        path.chmod(0o755)


def write_file(path: Path, content: IO[bytes], *, executable: bool = False) -> None:
    """Raises FileExistsError in place of overwriting."""
    make_directory(path.parent)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.fchmod(file.fileno(), 0o755 if executable else 0o644)
        os.fsync(file.fileno())


def sync_directory(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
