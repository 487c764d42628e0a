"""manifest.json: a release's version, and the archive of each target."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from queen.supervisor.release.errors import InstallError

NAME = "manifest.json"
FORMAT = 1
MAX_BYTES = 1 << 20
MAX_ARCHIVE_BYTES = 256 << 20

SHA256 = re.compile(r"[0-9a-f]{64}")
_FILE_NAME = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)


class Archive(NamedTuple):
    name: str
    size: int
    sha256: str


class Release(NamedTuple):
    """What a verified manifest says about one target."""

    version: str
    target: str
    archive: Archive
    manifest_sha256: str


def render_manifest(version: str, archives: Mapping[str, Archive]) -> bytes:
    targets = {target: archives[target]._asdict() for target in sorted(archives)}
    return json.dumps({"format": FORMAT, "version": version, "targets": targets}, indent=2).encode() + b"\n"


def select_release(manifest: bytes, version: str, target: str, pin: str | None) -> Release:
    if len(manifest) > MAX_BYTES:
        raise InstallError(f"the manifest is larger than {MAX_BYTES >> 20} MiB")
    digest = hashlib.sha256(manifest).hexdigest()
    if pin not in (None, digest):
        raise InstallError(f"the manifest's SHA-256 is {digest}, but --manifest-sha256 is {pin}")
    document = _parse(manifest)
    if document.get("version") != version:
        raise InstallError(
            f"the manifest is for version {document.get('version')!r:.40}, but this installer is {version}: "
            "use that release's own queen-install"
        )
    targets = document.get("targets")
    if not isinstance(targets, dict):
        raise InstallError("the manifest lists no targets")
    if target not in targets:
        raise InstallError(f"the manifest has no archive for {target}, only for {sorted(targets)!r:.200}")
    return Release(version, target, _archive(targets[target], target), digest)


def _parse(manifest: bytes) -> dict[str, object]:
    try:
        document = json.loads(manifest)
    except (ValueError, RecursionError):
        raise InstallError("the manifest is not JSON") from None
    if not isinstance(document, dict):
        raise InstallError("the manifest is not a JSON object")
    stated = document.get("format")
    if type(stated) is not int or stated != FORMAT:
        raise InstallError(f"the manifest's format is {stated!r:.40}, but this installer reads {FORMAT}")
    return document


def _archive(entry: object, target: str) -> Archive:
    name, size, sha256 = (entry.get(key) if isinstance(entry, dict) else None for key in Archive._fields)
    if not isinstance(name, str) or not _FILE_NAME.fullmatch(name):
        raise InstallError(f"the manifest's name for {target} is not a plain file name")
    if type(size) is not int or not 0 < size <= MAX_ARCHIVE_BYTES:
        raise InstallError(f"the manifest's size for {target} is not from 1 to {MAX_ARCHIVE_BYTES} bytes")
    if not isinstance(sha256, str) or not SHA256.fullmatch(sha256):
        raise InstallError(f"the manifest's sha256 for {target} is not 64 lower-case hexadecimal digits")
    return Archive(name, size, sha256)
