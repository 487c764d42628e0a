"""Where the product's commands and the outside programs are."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from twisted.trial.unittest import SkipTest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "tests" / "examples"
BIN = Path(sys.executable).parent


def environment(**extra):
    """A child's environment: our commands first on PATH, and no stray Queen settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("QUEEN_")}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    # An editable install leaves the twistd plugin in the checkout.
    return {**inherited, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT), **extra}


def require(program, hint):
    """The path of an outside program, or a skip that says how to get it."""
    path = shutil.which(program, path=environment()["PATH"])
    if path is None:
        raise SkipTest(f"{program} is missing: {hint}")
    return path


def require_linux(purpose):
    if sys.platform != "linux":
        raise SkipTest(f"{purpose} needs Linux")


def require_namespaces(*flags):
    """The words that run a command in new namespaces, or a skip if this user may not make them."""
    command = (require("unshare", "apt-get install util-linux"), *flags)
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        raise SkipTest("namespaces are not allowed here: run the tests as root")
    return command


def require_root(purpose):
    if os.geteuid():
        raise SkipTest(f"{purpose} needs root")
