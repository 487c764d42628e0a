"""packaging/constraints.txt names one version of everything that the bundle is built from."""

import configparser
import runpy
import tarfile
from importlib.metadata import distributions

from packaging.requirements import Requirement
from twisted.trial.unittest import SkipTest, SynchronousTestCase

from tests.release.bundle import ARCHIVE, why_unusable
from tests.support.programs import ROOT

SCRIPT = runpy.run_path(ROOT / "packaging" / "pins.py")
canonical, parse_pins, unpinned = SCRIPT["canonical"], SCRIPT["parse_pins"], SCRIPT["unpinned"]
PINS = parse_pins((ROOT / SCRIPT["CONSTRAINTS"]).read_text())


def declared():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = setup["options"]["install_requires"] + setup["options.extras_require"]["release"]
    return [Requirement(line) for line in lines.splitlines() if line]


def needed_by(requirement):
    """As far as this environment knows, which is only where it has the pinned version."""
    pinned = PINS[canonical(requirement.name)]
    packages = [each for each in distributions(name=requirement.name) if each.version == pinned]
    needs = [Requirement(line) for package in packages for line in package.requires or ()]
    extras = ["", *requirement.extras]
    return [
        each for each in needs if not each.marker or any(each.marker.evaluate({"extra": x}) for x in extras)
    ]


class PinTests(SynchronousTestCase):
    def test_every_requirement_is_pinned_to_a_version_that_it_allows(self):
        waiting, seen = declared(), set()
        while waiting:
            if (requirement := waiting.pop()) not in seen:
                seen.add(requirement)
                self.assertIn(canonical(requirement.name), PINS, "run make release PINS=refresh")
                self.assertIn(PINS[canonical(requirement.name)], requirement.specifier, requirement.name)
                waiting += needed_by(requirement)

    def test_the_build_finds_a_package_that_is_not_at_its_pin(self):
        installed = parse_pins("pip==1\nqueen-supervisor==1\nZope_Interface==8\nattrs==2\nnew==3\n")
        self.assertEqual(unpinned(installed, {"zope-interface": "8", "attrs": "1"}), ["attrs 2", "new 3"])

    def test_every_package_in_the_real_bundle_is_pinned(self):
        if reason := why_unusable():
            raise SkipTest(reason)
        with tarfile.open(ARCHIVE) as archive:
            paths = [name.split("/") for name in archive.getnames()]
        licensed = {path[2] for path in paths if len(path) == 3 and path[1] == "licenses"}
        packages = {canonical(name) for name in licensed if not name.startswith("lib")} - {"python"}
        self.assertIn("twisted", packages)
        self.assertEqual(packages - PINS.keys() - {"queen-supervisor"}, set())
