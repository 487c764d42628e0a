"""The real bundle that `make release` left in dist/."""

import runpy

from queen.supervisor import __version__
from queen.supervisor.release.target import host_target
from tests.support.programs import ROOT

DIST = ROOT / "dist"
NAME = f"queen-supervisor-{__version__}-{host_target()}"
ARCHIVE = DIST / f"{NAME}.tar.gz"
FILES = ("--manifest", DIST / "manifest.json", "--archive", ARCHIVE)


def why_unusable():
    """None only if the archive was built from the checkout as it stands."""
    if not ARCHIVE.exists() or not (DIST / ".sources").exists():
        return "dist/ has no bundle: run make release"
    stamp = runpy.run_path(ROOT / "packaging" / "sources.py")["stamp"]
    if (DIST / ".sources").read_text() != stamp(ROOT, ARCHIVE):
        return "the bundle in dist/ was built from other sources: run make release"
    return None
