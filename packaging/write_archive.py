"""write_archive.py BUNDLE DIRECTORY: pack a bundle, with the licences of what it holds."""

import re
import shutil
import sys
import sysconfig
import tarfile
from importlib.metadata import distributions
from pathlib import Path

from queen.supervisor import __version__
from queen.supervisor.release.target import host_target

BUILD_TOOLS = {"altgraph", "macholib", "packaging", "pip", "pyinstaller-hooks-contrib", "setuptools"}
LICENCE = re.compile(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING|NOTICE)")


def main(bundle: Path, directory: Path) -> None:
    add_licences(bundle / "licenses")
    directory.mkdir(exist_ok=True)
    name = f"queen-supervisor-{__version__}-{host_target()}"
    # The installer accepts no links.
    with tarfile.open(directory / f"{name}.tar.gz", "w:gz", dereference=True) as archive:
        archive.add(bundle, name, filter=anonymous)


def add_licences(directory: Path) -> None:
    licences = [("python", path) for path in Path(sysconfig.get_path("stdlib")).glob("LICENSE.txt")]
    for package in distributions():
        if package.name not in BUILD_TOOLS:
            licences += [(package.name, file.locate()) for file in package.files if LICENCE.search(str(file))]
    for name, path in licences:
        (directory / name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, directory / name / path.name)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
