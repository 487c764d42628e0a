"""The files that a bundle is built from, and the stamp by which the tests know a stale one."""

import hashlib
from pathlib import Path

PATTERNS = ("setup.*", "pyproject.toml", "src/queen/**/*", "twisted/plugins/*.py", "packaging/**/*")


def source_files(root: Path) -> list[Path]:
    """Relative to `root`."""
    found = (path for pattern in PATTERNS for path in root.glob(pattern))
    return sorted(path.relative_to(root) for path in found if path.is_file() and path.suffix != ".pyc")


def stamp(root: Path, archive: Path) -> str:
    """Changes with any source under `root`, and with the archive."""
    digest = hashlib.sha256(archive.read_bytes())
    for path in source_files(root):
        digest.update(bytes(path) + b"\0" + hashlib.sha256((root / path).read_bytes()).digest())
    return digest.hexdigest()
