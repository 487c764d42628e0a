"""Imports point one way, as docs/architecture.md draws them."""

import ast
import re

from tests.support.case import Case
from tests.support.programs import ROOT

SOURCE = ROOT / "src" / "queen" / "supervisor"
# A package imports only from the layers below its own.
LAYERS = (
    ("master", "cli", "dev", "release", "worker"),
    ("web", "simulation"),
    ("control", "broker", "processes"),
    ("state",),
    ("policy",),
    ("config", "reactor"),
)
LEVEL = {package: level for level, layer in enumerate(LAYERS) for package in layer}
WITHOUT_TWISTED = ("config", "policy", "release", "simulation", "state", "worker")
EFFECTS = ("os", "pathlib", "random", "socket", "subprocess", "time")


def imports():
    """Each file with its package, and each name that it imports, wherever the statement stands."""
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, package, prefix + alias.name) for alias in node.names)


class ArchitectureTests(Case):
    def setUp(self):
        self.imports = list(imports())
        self.assertEqual({package for _, package, _ in self.imports}, set(LEVEL))

    def test_no_package_imports_from_beside_or_above_itself(self):
        for file, package, name in self.imports:
            self.assertFalse(name.startswith("."), f"{package}/{file} has a relative import")
            match = re.match(r"queen\.supervisor\.([a-z]+)", name)
            if match and match[1] != package:
                self.assertTrue(LEVEL[match[1]] > LEVEL[package], f"{package}/{file} imports {name}")

    def test_the_policy_decides_and_does_nothing(self):
        used = {name.partition(".")[0] for _, package, name in self.imports if package == "policy"}
        self.assertEqual(used & set(EFFECTS), set())

    def test_what_runs_without_a_reactor_imports_no_twisted(self):
        users = {package for _, package, name in self.imports if name.startswith("twisted")}
        self.assertEqual(users & set(WITHOUT_TWISTED), set())
