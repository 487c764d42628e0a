"""`make release`: build this host's archive and its manifest in dist/. Needs only the standard library."""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from pins import CONSTRAINTS, FOR_OTHER_TARGETS, parse_pins, render_pins, unpinned
from sources import source_files, stamp

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "release"
DIST = ROOT / "dist"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pins", choices=("keep", "refresh"), default="keep")
    refresh = parser.parse_args().pins == "refresh"
    if not (sysconfig.get_config_var("Py_ENABLE_SHARED") or sysconfig.get_config_var("PYTHONFRAMEWORK")):
        print("note: this Python is static. PyInstaller needs its libpython too, or another PYTHON=")
    shutil.rmtree(WORK, ignore_errors=True)
    source = copy_sources(WORK / "source")
    if refresh:
        python = install_wheel(source, "--upgrade", "--upgrade-strategy=eager", *FOR_OTHER_TARGETS)
        for root in (ROOT, source):
            (root / CONSTRAINTS).write_text(render_pins(versions_in(python)))
    else:
        python = install_wheel(source, "--constraint", source / CONSTRAINTS)
    # pip lets in whatever the constraints do not name.
    if loose := unpinned(versions_in(python), parse_pins((source / CONSTRAINTS).read_text())):
        sys.exit(f"make release: {CONSTRAINTS} does not pin {', '.join(loose)}; add PINS=refresh")

    scripts = source / "packaging"
    freeze = ["-m", "PyInstaller", "--log-level=WARN", "--distpath=.", "--workpath=analysis"]
    run("bundling", python, *freeze, scripts / "bundle.spec")
    run("packing", python, scripts / "write_archive.py", "bundle", "dist")
    run("writing the manifest", python, scripts / "write_manifest.py", "dist")
    (archive,) = (WORK / "dist").glob("*.tar.gz")
    (WORK / "dist" / ".sources").write_text(stamp(source, archive))
    replace_dist(WORK / "dist")


def copy_sources(copy: Path) -> Path:
    """So that the stamp is of what was built, even if the checkout changes meanwhile."""
    for path in [*source_files(ROOT), Path("README.md")]:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, copy / path)
    return copy


def install_wheel(source: Path, *arguments: str | Path) -> Path:
    """Apart from .venv, where the queen-mq SDK would be bundled and then imported by every command."""
    environment = WORK / "environment"
    venv.create(environment, symlinks=True, with_pip=True)
    python = environment / "bin" / "python"
    options = ["--quiet", "--no-compile", "--disable-pip-version-check", *arguments]
    run("building and installing the wheel", python, "-m", "pip", "install", *options, f"{source}[release]")
    return python


def versions_in(python: Path) -> dict[str, str]:
    listing = [python, "-E", "-m", "pip", "list", "--format=freeze", "--disable-pip-version-check"]
    return parse_pins(subprocess.check_output(listing, cwd=WORK, text=True))


def run(step: str, python: Path, *arguments: str | Path) -> None:
    print(step, flush=True)
    # -E, because a PYTHONPATH could bring the SDK back.
    if subprocess.run([python, "-E", *arguments], cwd=WORK).returncode != 0:
        sys.exit(f"make release: {step} failed")


def replace_dist(built: Path) -> None:
    DIST.mkdir(exist_ok=True)
    for path in sorted(built.iterdir()):
        shutil.copy(path, DIST)
        if not path.name.startswith("."):
            print(f"wrote dist/{path.name}")


if __name__ == "__main__":
    main()
