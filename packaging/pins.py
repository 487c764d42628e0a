"""constraints.txt: the one version of each package that the bundle is built from."""

import re
from pathlib import Path

CONSTRAINTS = Path("packaging", "constraints.txt")
HEADER = "# The versions that `make release` builds from. `make release PINS=refresh` rewrites this file.\n"
# PyInstaller needs this on macOS alone. A refresh installs it anyway, so that one file serves every target.
FOR_OTHER_TARGETS = ("macholib",)
NOT_PINNED = ("pip", "queen-supervisor")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_pins(text: str) -> dict[str, str]:
    """Versions by name, from lines of NAME==VERSION."""
    lines = (line.partition("==") for line in text.splitlines() if line and not line.startswith("#"))
    return {canonical(name): version for name, _, version in lines if canonical(name) not in NOT_PINNED}


def render_pins(pins: dict[str, str]) -> str:
    return HEADER + "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))


def unpinned(installed: dict[str, str], pins: dict[str, str]) -> list[str]:
    return [f"{name} {version}" for name, version in installed.items() if pins.get(name) != version]
