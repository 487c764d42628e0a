"""Installing from a wheel and from a git URL, with and without the SDK. These need the package index."""

import subprocess
import sys
import zipfile

from queen.supervisor import __version__
from tests.support.installed import copy_sources, install, pip
from tests.support.master import MasterCase, fixed
from tests.support.programs import require

OUTSIDE_THE_CHECKOUT = {"PYTHONPATH": ""}


class PackagingTests(MasterCase):
    def assertSupervises(self, commands, *program):
        master = self.launch(program=(commands / program[0], *program[1:]), env=OUTSIDE_THE_CHECKOUT)
        master.until_started().until_running(1)
        terminate = [commands / "queen-ctl", "terminate", "--wait"]
        subprocess.run(terminate, cwd=self.here, env=OUTSIDE_THE_CHECKOUT, check=True, capture_output=True)
        self.assertEqual(master.exit_status(), 0)

    def test_a_wheel_and_a_git_url_work_alone_and_beside_the_sdk(self):
        sources = copy_sources(self.here / "sources")
        git = (
            require("git", "apt-get install git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.test",
        )
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]):
            subprocess.run([*git, *words], cwd=sources, check=True, capture_output=True)
        expected = {
            path.relative_to(sources / "src").as_posix()
            for path in sources.glob("src/**/*")
            if path.is_file()
        }
        # What another version left behind is not packed, and nothing is left for the next.
        stale = sources / "build/lib/queen/supervisor/of_another_version.py"
        stale.parent.mkdir(parents=True)
        stale.touch()
        pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", self.here, sources)
        self.assertEqual([path for path in sources.glob("build/**/*") if path.is_file()], [stale])
        [wheel] = self.here.glob(f"queen_supervisor-{__version__}-*.whl")
        names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
        self.assertEqual(names, expected | {"twisted/plugins/queen_supervisor.py"})
        # The SDK owns queen/__init__.py.
        self.assertEqual([name for name in names if name.startswith("queen/") and name.count("/") == 1], [])

        self.configure({"jobs": fixed()})
        commands = install(self.here / "environment", "--no-compile", wheel)
        self.assertSupervises(commands, "twistd", "-n", "queen")
        self.assertSupervises(commands, "queen-supervisor")

        python = commands / "python"
        pip(python, "uninstall", "--yes", "queen-supervisor")
        pip(python, "install", "--no-compile", f"queen-supervisor[worker] @ git+file://localhost{sources}")
        self.assertSupervises(commands, "twistd", "-n", "queen")
        self.assertSupervises(commands, "queen-supervisor")
        pip(python, "uninstall", "--yes", "queen-supervisor")
        subprocess.run([python, "-c", "from queen import Queen"], env=OUTSIDE_THE_CHECKOUT, check=True)
