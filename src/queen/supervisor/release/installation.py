"""The installation directory, and the one rename that changes what it runs.

    DIR/bin -> versions/NAME/bin      replaced by that rename
    DIR/versions/NAME/                never changed once published: receipt, bin/, libexec/
    DIR/versions/.staging/            the work of the installer that holds DIR/versions/.lock

A kill before the rename leaves only unused files, which the next installer removes.
"""

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from queen.supervisor.release.errors import InstallError
from queen.supervisor.release.files import sync_directory
from queen.supervisor.release.in_use import is_in_use

BUNDLE = "libexec"
_PUBLISHED_NAME = re.compile(r"queen-supervisor-.+-[0-9a-f]{8}")


class Installation:
    def __init__(self, path: str) -> None:
        """Refuses an unsafe directory, and changes nothing."""
        self.path = Path(os.path.abspath(path))
        self.bin = self.path / "bin"
        self._versions = self.path / "versions"
        self._check()

    @contextlib.contextmanager
    def staging(self, on_wait: Callable[[], None]) -> Iterator[Path]:
        """An empty private directory, with other installers kept out until the block ends."""
        for directory in (self.path, self._versions):
            with contextlib.suppress(FileExistsError):
                directory.mkdir(0o755)
                directory.chmod(0o755)
            self._check()
        staged = self._versions / ".staging"
        with open(os.open(self._versions / ".lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir(0o700)
            try:
                yield staged
            finally:
                shutil.rmtree(staged, ignore_errors=True)

    def publish(self, staged: Path, version: str) -> None:
        previous = self._current()
        published = self._versions / f"queen-supervisor-{version}-{secrets.token_hex(4)}"
        staged.chmod(0o755)
        for directory, _, _ in os.walk(staged):
            sync_directory(directory)
        staged.rename(published)
        sync_directory(self._versions)

        link = self._versions / ".bin"
        link.unlink(missing_ok=True)
        link.symlink_to(published.relative_to(self.path) / "bin")
        link.replace(self.bin)
        sync_directory(self.path)
        # A launcher may be checking the previous version just now, before its master can mark it in use.
        self._prune(keep={published.name, previous})

    def _check(self) -> None:
        parent = self.path.parent
        if parent.is_symlink():
            raise InstallError(f"{parent} is a symlink: the parent of --path must be a real directory")
        if not parent.is_dir():
            raise InstallError(f"{parent} is not a directory: create the parent of --path first")
        if set(":;") & set(str(self.path.resolve())):
            raise InstallError("--path cannot hold ':' or ';', at which the dynamic loader would split it")
        for directory in (self.path, self._versions):
            with contextlib.suppress(FileNotFoundError):
                _check_private(directory, directory.lstat())
        if os.path.lexists(self.bin) and self._current() is None:
            raise InstallError(f"{self.bin} was not made by queen-install: give it a directory of its own")

    def _current(self) -> str | None:
        match self.bin.readlink().parts if self.bin.is_symlink() else ():
            case ("versions", name, "bin"):
                return name
        return None

    def _prune(self, keep: set[str | None]) -> None:
        for version in self._versions.iterdir():
            if _PUBLISHED_NAME.fullmatch(version.name) and version.name not in keep:
                # The installation has succeeded. What cannot be removed is tried again by the next.
                with contextlib.suppress(OSError):
                    if not is_in_use(str(version / BUNDLE)):
                        shutil.rmtree(version)


def _check_private(directory: Path, status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise InstallError(f"{directory} is a symlink, not a real directory")
    if not stat.S_ISDIR(status.st_mode):
        raise InstallError(f"{directory} is not a directory")
    if status.st_mode & 0o022:
        raise InstallError(f"{directory} is group- or world-writable: run chmod go-w on it")
    if status.st_uid != os.geteuid():
        raise InstallError(f"{directory} belongs to uid {status.st_uid}: run queen-install as that user")
