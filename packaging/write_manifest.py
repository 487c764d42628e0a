"""write_manifest.py DIRECTORY: describe this version's archives there in manifest.json and SHA256SUMS."""

import hashlib
import sys
from pathlib import Path

from queen.supervisor import __version__
from queen.supervisor.release.manifest import NAME, Archive, render_manifest

PREFIX, SUFFIX = f"queen-supervisor-{__version__}-", ".tar.gz"


def main(directory: Path) -> None:
    paths = sorted(directory.glob(f"{PREFIX}*{SUFFIX}"))
    if not paths:
        sys.exit(f"{directory} has no archive of version {__version__}")
    archives = {path.name.removeprefix(PREFIX).removesuffix(SUFFIX): describe(path) for path in paths}
    (directory / NAME).write_bytes(render_manifest(__version__, archives))
    listed = [*archives.values(), describe(directory / NAME)]
    (directory / "SHA256SUMS").write_text("".join(f"{file.sha256}  {file.name}\n" for file in listed))


def describe(path: Path) -> Archive:
    content = path.read_bytes()
    return Archive(path.name, len(content), hashlib.sha256(content).hexdigest())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
