"""write_archive.py BUNDLE DIRECTORY: pack a bundle, with the licences of what it holds."""

import re
import shutil
import subprocess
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
    add_licences(bundle)
    directory.mkdir(exist_ok=True)
    name = f"queen-supervisor-{__version__}-{host_target()}"
    # The installer accepts no links.
    with tarfile.open(directory / f"{name}.tar.gz", "w:gz", dereference=True) as archive:
        archive.add(bundle, name, filter=anonymous)


def add_licences(bundle: Path) -> None:
    licences = [("python", path) for path in Path(sysconfig.get_path("stdlib")).glob("LICENSE.txt")]
    for package in distributions():
        if package.name not in BUILD_TOOLS:
            licences += [(package.name, file.locate()) for file in package.files if LICENCE.search(str(file))]
    for library in (bundle / "_internal").glob("lib*"):
        if not library.name.startswith("libpython"):
            licences += [(library.name, path) for path in system_licences(library.name)]
    for name, path in licences:
        (bundle / "licenses" / name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, bundle / "licenses" / name / path.name)


def system_licences(library: str) -> list[Path]:
    """Of a shared library that the bundler copied from this host, such as OpenSSL."""
    owners = ""
    if shutil.which("dpkg-query"):
        owners = subprocess.run(["dpkg-query", "-S", f"*/{library}"], capture_output=True, text=True).stdout
    paths = [Path("/usr/share/doc", line.partition(":")[0], "copyright") for line in owners.splitlines()]
    if not (found := [path for path in paths if path.is_file()]):
        print(f"note: found no licence for {library} on this host, so the archive lacks it")
    return found


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
