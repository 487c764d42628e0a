"""The state directory's trust rules, and the private files in it.

Whoever can write here can stop the workers, so the master and every reader check the whole path. Once it is
open, files are reached through its descriptor: replacing the path cannot redirect them.
"""

import os
import stat
import sys

from queen.supervisor.config.owners import belongs_to_another

SOCKET = "control.sock"
MOST_LINKS = 40


class StateError(Exception):
    """`str()` is the finished message for the operator."""


class MissingDirectory(StateError):
    pass


class WrongUser(StateError):
    """Another user might be let in."""


class StateDirectory:
    def __init__(self, path: str, *, create: bool = False) -> None:
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if not path.startswith("/") or not parts or ".." in parts:
            raise _refusal(path, "it must be absolute, without '..', and not the root")
        try:
            self.path = os.path.join(_trusted_parent(path, parts[:-1]), parts[-1])
            if create and not os.path.lexists(self.path):
                _create(self.path)
            self._identity = _private_leaf(self.path)
            self.fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            raise MissingDirectory(f"no master has run in {path}: the directory does not exist") from None
        except OSError as error:
            raise _refusal(path, f"{error.filename}: {error.strerror}") from None

    @property
    def socket_address(self) -> str:
        """A socket's address holds about 100 bytes. On Linux the open directory gives a short one."""
        direct = os.path.join(self.path, SOCKET)
        too_long = len(os.fsencode(direct)) > 100
        return f"/proc/self/fd/{self.fd}/{SOCKET}" if too_long and sys.platform == "linux" else direct

    def verify(self) -> None:
        """Raise unless the path is still trusted and still the directory that was opened."""
        try:
            _trusted_parent(self.path, self.path.split("/")[1:-1])
            replaced = _private_leaf(self.path) != self._identity
        except OSError as error:
            raise _refusal(self.path, f"{error.filename}: {error.strerror}") from None
        if replaced:
            raise _refusal(self.path, "it has been replaced")

    def exists(self, name: str) -> bool:
        try:
            os.lstat(name, dir_fd=self.fd)
        except OSError:
            return False
        return True

    def open(self, name: str, flags: int) -> int:
        """A descriptor of a regular file of ours, of mode 0600. One that `flags` creates gets that mode."""
        new = bool(flags & os.O_CREAT) and not self.exists(name)
        # Without O_NONBLOCK, a FIFO left here would block the open for ever.
        fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self.fd)
        try:
            if new:
                os.fchmod(fd, 0o600)
            found = os.fstat(fd)
            if not stat.S_ISREG(found.st_mode) or found.st_uid != os.geteuid():
                raise StateError(f"{self.path}/{name} is not a regular file of ours; remove it")
            if stat.S_IMODE(found.st_mode) != 0o600:
                path = f"{self.path}/{name}"
                raise StateError(
                    f"{path} has mode {stat.S_IMODE(found.st_mode):04o}; {_run('chmod 600', path)}"
                )
        except BaseException:
            os.close(fd)
            raise
        return fd

    def read(self, name: str, limit: int) -> bytes:
        fd = self.open(name, os.O_RDONLY)
        try:
            size = os.fstat(fd).st_size
            if not 0 < size <= limit:
                raise StateError(f"{self.path}/{name} holds {size} bytes, and must hold 1 to {limit}")
            return os.read(fd, size)
        finally:
            os.close(fd)

    def write(self, name: str, content: bytes, *, durably: bool = False) -> None:
        """Readers see the old content or the new, never a part. `durably` waits for the disk."""
        temporary = f".{name}.{os.urandom(8).hex()}.tmp"
        try:
            with open(self.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                file.write(content)
                if durably:
                    file.flush()
                    os.fsync(file)
            os.rename(temporary, name, src_dir_fd=self.fd, dst_dir_fd=self.fd)
            if durably:
                os.fsync(self.fd)
        except BaseException:
            self.remove(temporary)
            raise

    def remove(self, name: str) -> bool:
        try:
            os.unlink(name, dir_fd=self.fd)
        except OSError:
            return False
        return True

    def make_private(self, name: str) -> bool:
        """Make sure of a subdirectory of ours, of mode 0700."""
        try:
            if not self.exists(name):
                os.mkdir(name, 0o700, dir_fd=self.fd)
            found = os.lstat(name, dir_fd=self.fd)
            if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
                return False
            if stat.S_IMODE(found.st_mode) != 0o700:
                os.chmod(name, 0o700, dir_fd=self.fd)
        except OSError:
            return False
        return True


def check_for_master(path: str) -> None:
    """Raise what a master's start would, and create nothing."""
    try:
        os.close(StateDirectory(path).fd)
    except MissingDirectory:
        parent = _trusted_parent(path, path.rstrip("/").split("/")[1:-1])
        if not os.access(parent, os.W_OK):
            raise _may_not_create(path) from None


def _trusted_parent(path: str, parts: list[str]) -> str:
    """Walk down as the kernel would, checking each directory and link. Returns the canonical path."""
    here, links, remaining = "/", 0, parts[::-1]
    _check_ancestor(path, here, os.lstat(here))
    while remaining:
        step = os.path.normpath(os.path.join(here, remaining.pop()))
        try:
            found = os.lstat(step)
        except FileNotFoundError:
            parent = os.path.join(step, *remaining[::-1])
            message = f"{step} does not exist; {_run('mkdir -p -m 755', parent)}"
            raise MissingDirectory(_refusal(path, message)) from None
        if not stat.S_ISLNK(found.st_mode):
            _check_ancestor(path, step, found)
            here = step
            continue
        links += 1
        if links > MOST_LINKS:
            raise _refusal(path, f"the symbolic link {step} leads round in a loop")
        if os.lstat(here).st_mode & stat.S_ISVTX and found.st_uid not in (0, os.geteuid()):
            raise _not_ours(path, f"the symbolic link {step}", found.st_uid)
        target = os.readlink(step)
        here = "/" if target.startswith("/") else here
        remaining += [part for part in target.split("/") if part][::-1]
    return here


def _check_ancestor(path: str, ancestor: str, found: os.stat_result) -> None:
    mode = stat.S_IMODE(found.st_mode)
    if not stat.S_ISDIR(found.st_mode):
        raise _refusal(path, f"{ancestor} is not a directory; choose another state_directory")
    if found.st_uid not in (0, os.geteuid()):
        raise _not_ours(path, ancestor, found.st_uid)
    if mode & 0o022 and not mode & stat.S_ISVTX:
        raise _refusal(
            path,
            f"others can write to {ancestor} (mode {mode:04o}); choose a state_directory outside it or, "
            f"if no other user needs to write there, {_run('chmod go-w', ancestor)}",
        )


def _private_leaf(path: str) -> tuple[int, int]:
    found = os.lstat(path)
    mode = stat.S_IMODE(found.st_mode)
    if not stat.S_ISDIR(found.st_mode):
        raise _refusal(path, "it must be a real directory, not a file or a symbolic link")
    if found.st_uid != os.geteuid():
        raise _not_ours(path, "it", found.st_uid)
    if mode != 0o700:
        # chmod keeps a directory's setgid bit when the mode is a number.
        command = "chmod 700" if mode < 0o1000 else "chmod u=rwx,go=,a-st"
        raise _refusal(path, f"its mode is {mode:04o}, not 0700; {_run(command, path)}")
    return found.st_dev, found.st_ino


def _create(path: str) -> None:
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        return
    except PermissionError:
        raise _may_not_create(path) from None
    # The umask, or a setgid parent, may have had a say.
    os.chmod(path, 0o700)


def _may_not_create(path: str) -> StateError:
    mend = _run(f"sudo install -d -m 700 -o {os.geteuid()}", path)
    return WrongUser(
        _refusal(path, f"user {os.geteuid()} may not create it; if the master is to be that user, {mend}")
    )


def _not_ours(path: str, what: str, owner: int) -> StateError:
    return WrongUser(_refusal(path, f"{what} {belongs_to_another(owner)}, or choose another state_directory"))


def _run(command: str, path: str) -> str:
    import shlex

    return f"run: {command} {shlex.quote(path)}"


def _refusal(path: str, fault: str) -> StateError:
    return StateError(f"cannot use the state directory {path}: {fault}")
