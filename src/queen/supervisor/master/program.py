"""How this master was started, so that an upgrade can start what is installed in its place."""

import os
import sys
from pathlib import Path

# Taken at the start, while a relative path still means what it did.
_SCRIPT, ARGUMENTS = os.path.abspath(sys.argv[0]), sys.argv[1:]
_BUNDLED = hasattr(sys, "frozen")


def own_program() -> list[str]:
    if _BUNDLED:
        return [sys.executable]
    # A script names its own interpreter, which a new installation may have changed.
    return [_SCRIPT] if os.access(_SCRIPT, os.X_OK) else [sys.executable, _SCRIPT]


def installed_program() -> list[str]:
    """pip replaces a version in place. queen-install adds DIR/versions/NAME/libexec, and moves DIR/bin."""
    versions = Path(sys.executable).parent.parent.parent
    if _BUNDLED and versions.name == "versions":
        return [str(versions.parent / "bin" / "queen-supervisor")]
    return own_program()
