"""The workflows and their scripts, as far as they can be checked away from GitHub."""

import json
import runpy
import sys

from queen.supervisor import __version__
from queen.supervisor.release.manifest import select_release
from tests.release.case import run
from tests.support.case import Case
from tests.support.programs import ROOT, environment, require

TARGETS = ["linux-arm64", "linux-x86_64", "macos-arm64", "macos-x86_64"]


def tool(name):
    return require(name, "install it, from conda-forge for one, and put it on PATH")


class Workflow(Case):
    def assertClean(self, result):
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))

    def test_actionlint_passes_them(self):
        workflows = [ROOT / ".github" / "workflows" / name for name in ("checks.yml", "release.yml")]
        self.assertClean(run(tool("actionlint"), *workflows, cwd=ROOT))

    def test_shellcheck_passes_the_launcher(self):
        self.assertClean(run(tool("shellcheck"), ROOT / "src/queen/supervisor/release/launcher.sh"))

    def test_one_manifest_describes_every_targets_archive(self):
        dist = self.folder()
        for target in TARGETS:
            (dist / f"queen-supervisor-{__version__}-{target}.tar.gz").write_text(target)
        (dist / "queen-supervisor-0.0.0-linux-riscv64.tar.gz").write_text("another version")
        # -S: the workflow runs it with nothing installed.
        script = ROOT / "packaging" / "write_manifest.py"
        variables = environment(PYTHONPATH=str(ROOT / "src"))
        self.assertClean(run(sys.executable, "-S", script, dist, env=variables))

        manifest = (dist / "manifest.json").read_bytes()
        self.assertEqual(list(json.loads(manifest)["targets"]), TARGETS)
        for target in TARGETS:
            archive = select_release(manifest, __version__, target, None).archive
            self.assertEqual(((dist / archive.name).read_text(), archive.size), (target, len(target)))
            self.assertIn(f"{archive.sha256}  {archive.name}\n", (dist / "SHA256SUMS").read_text())


class Stamp(Case):
    def test_it_changes_with_any_source_and_with_the_archive(self):
        stamp, root = runpy.run_path(ROOT / "packaging" / "sources.py")["stamp"], self.folder()
        archive = root / "archive"
        archive.touch()
        changed = ["archive", "setup.cfg", "packaging/bundle.spec", "src/queen/supervisor/web/static/a.css"]
        stamps = {stamp(root, archive)}
        for name in [*changed, "src/queen/__pycache__/a.pyc", "docs/a.md"]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("changed")
            stamps.add(stamp(root, archive))
        self.assertEqual(len(stamps), 1 + len(changed))
