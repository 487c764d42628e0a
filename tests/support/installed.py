"""The project, installed as a user would install it."""

import os
import shutil
import subprocess
import sys
import venv

from tests.support.programs import ROOT

PACKAGED = ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "src", "twisted")


def copy_sources(folder):
    """Building in the checkout would leave files in it."""
    folder.mkdir()
    for name in PACKAGED:
        if (ROOT / name).is_dir():
            litter = shutil.ignore_patterns("__pycache__", "*.egg-info", "dropin.cache")
            shutil.copytree(ROOT / name, folder / name, ignore=litter)
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def pip(python, *words):
    command = [sys.executable, "-m", "pip", "--python", python, "--quiet", *words]
    # Or pip would take what the tests can import for installed.
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": ""}, capture_output=True, text=True)
    if done.returncode:
        raise AssertionError(f"pip {words} failed:\n{done.stderr}")


def install(folder, *requirements):
    """Make an environment in `folder`, and return its directory of commands."""
    venv.create(folder, symlinks=True)
    pip(folder / "bin" / "python", "install", *requirements)
    return folder / "bin"
