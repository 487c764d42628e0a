"""PyInstaller's recipe: three executables around one directory of libraries.

One directory, not one file: a single file unpacks itself at every start, and runs the program as a child.
"""

import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

HERE = Path(SPECPATH)
# queen-worker, queen-dev and the Django backend run an application's code, so they belong beside it.
LEFT_OUT = {"worker", "dev", "django"}
MODULES = collect_submodules(
    "queen.supervisor", filter=lambda name: LEFT_OUT.isdisjoint(name.split(".")[2:3]), on_error="raise"
)
# attrs loads its own parts on first use.
MODULES += collect_submodules("attr") + collect_submodules("attrs")
# Each command, with the modules that it may import by name, which the analysis cannot follow.
COMMANDS = {"queen-supervisor": MODULES, "queen-ctl": MODULES, "queen-install": []}
# Reached only by optional imports. certifi must stay out, so that the host decides whom to trust.
UNUSED = ["certifi", "curses", "multiprocessing", "pkg_resources", "readline", "setuptools", "tkinter"]
UNUSED += ["_uuid", "bz2", "lzma"]
# On macOS, stripping would invalidate the libraries' signatures.
STRIP = sys.platform == "linux"

parts = []
for name, lazy_modules in COMMANDS.items():
    script = name.replace("-", "_")
    analysis = Analysis(
        [str(HERE / "commands" / f"{script}.py")],
        datas=collect_data_files("queen.supervisor"),
        hiddenimports=lazy_modules,
        excludes=UNUSED,
    )
    # The other scripts are run-time hooks. We need none, they slow each start, and some set variables.
    entry = [item for item in analysis.scripts if item[0] == script]
    executable = EXE(
        [("keep_environment", str(HERE / "keep_environment.py"), "PYSOURCE")],
        PYZ(analysis.pure),
        entry,
        [("X utf8", None, "OPTION")],
        name=name,
        exclude_binaries=True,
    )
    parts += [executable, analysis.binaries, analysis.datas]

COLLECT(*parts, name="bundle", strip=STRIP)
