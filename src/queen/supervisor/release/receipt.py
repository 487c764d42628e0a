"""The receipt: what was installed, from what. A stored format, which launcher.sh reads with no parser."""

import hashlib
import io
from pathlib import Path

from queen.supervisor.release.files import write_file
from queen.supervisor.release.manifest import Release

FORMAT = 1


def write_receipt(directory: Path, release: Release) -> None:
    """Record every file that is in `directory` now, and then the receipt's own hash."""
    files = [path for path in directory.rglob("*") if path.is_file() and not path.is_symlink()]
    digests = {str(path.relative_to(directory)): _sha256(path) for path in files}
    lines = [
        f"queen-supervisor-receipt {FORMAT}",
        f"version {release.version}",
        f"target {release.target}",
        f"manifest-sha256 {release.manifest_sha256}",
        f"archive-sha256 {release.archive.sha256}",
        *(f"file {digests[path]} {path}" for path in sorted(digests)),
    ]
    receipt = "".join(f"{line}\n" for line in lines).encode()
    write_file(directory / "receipt", io.BytesIO(receipt))
    checksum = f"{hashlib.sha256(receipt).hexdigest()}  receipt\n"
    write_file(directory / "receipt.sha256", io.BytesIO(checksum.encode()))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
