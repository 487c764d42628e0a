"""The steps of an installation, in the order that makes it safe."""

import hashlib
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from typing import IO

from queen.supervisor.release import manifest
from queen.supervisor.release.errors import InstallError
from queen.supervisor.release.files import write_file
from queen.supervisor.release.installation import BUNDLE, Installation
from queen.supervisor.release.local import LocalFiles
from queen.supervisor.release.mirror import Mirror
from queen.supervisor.release.receipt import write_receipt
from queen.supervisor.release.unpack import unpack

MASTER = "queen-supervisor"
# These skip the launcher, whose hashing of the bundle would take longer than a probe itself.
LINKED_COMMANDS = ("queen-ctl", "queen-install")
VERSION_SECONDS = 60

Source = LocalFiles | Mirror


def read_manifest(source: Source) -> bytes:
    """Stops once it is too long, which select_release then refuses."""
    content = b""
    with closing(source.manifest()) as chunks:
        for chunk in chunks:
            content += chunk
            if len(content) > manifest.MAX_BYTES:
                break
    return content


def install(
    installation: Installation, source: Source, release: manifest.Release, on_wait: Callable[[], None]
) -> None:
    with installation.staging(on_wait) as staged:
        # A private copy, so that the bytes unpacked are the bytes that were hashed.
        with tempfile.TemporaryFile(dir=staged) as archive:
            _copy_verified(source, release.archive, archive)
            archive.seek(0)
            unpack(archive, staged / BUNDLE)
        _add_commands(staged)
        _check_reported_version(staged / BUNDLE / MASTER, release.version)
        write_receipt(staged, release)
        installation.publish(staged, release.version)


def _copy_verified(source: Source, expected: manifest.Archive, copy: IO[bytes]) -> None:
    size, digest = 0, hashlib.sha256()
    with closing(source.archive(expected)) as chunks:
        for chunk in chunks:
            size += len(chunk)
            if size > expected.size:
                raise InstallError(f"the archive's size is more than the manifest's {expected.size} bytes")
            digest.update(chunk)
            copy.write(chunk)
    if size != expected.size:
        raise InstallError(f"the archive's size is {size} bytes, but the manifest says {expected.size}")
    if (actual := digest.hexdigest()) != expected.sha256:
        raise InstallError(f"the archive's SHA-256 is {actual}, but the manifest says {expected.sha256}")


def _add_commands(staged: Path) -> None:
    for name in (MASTER, *LINKED_COMMANDS):
        if not (staged / BUNDLE / name).is_file():
            raise InstallError(f"the archive has no {name}")
    with files(__package__).joinpath("launcher.sh").open("rb") as launcher:
        write_file(staged / "bin" / MASTER, launcher, executable=True)
    for name in LINKED_COMMANDS:
        (staged / "bin" / name).symlink_to(Path("..", BUNDLE, name))


def _check_reported_version(master: Path, version: str) -> None:
    what = f"the archive's {MASTER}"
    try:
        result = subprocess.run(
            [master, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=VERSION_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InstallError(f"{what} did not report its version in {VERSION_SECONDS} s") from None
    except OSError as error:
        raise InstallError(f"{what} cannot run on this host or file system: {error.strerror}") from None
    if result.returncode != 0:
        last_words = result.stderr.strip().rpartition("\n")[2]
        raise InstallError(f"{what} --version ended with status {result.returncode}: {last_words:.400}")
    if result.stdout.strip() != f"{MASTER} {version}":
        raise InstallError(f"{what} reports {result.stdout.strip()!r:.80}, not version {version}")
