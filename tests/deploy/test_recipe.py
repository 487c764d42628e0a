"""The recipe in docs/deploying.md as written: real supervisord, real Laravel, a user of its own."""

import collections
import os
import pwd
import re
import subprocess
import sys

import psutil
from twisted.trial.unittest import SkipTest

from tests.release.bundle import FILES, why_unusable
from tests.release.case import InstallerCase
from tests.support.installed import copy_sources, pip
from tests.support.laravel import LaravelApp
from tests.support.master import MasterCase
from tests.support.programs import BIN, ROOT, environment, require_linux, require_root

SETUP, DEPLOY, DEPLOY_WHILE_DOWN, ROLL_BACK = re.findall(
    r"(?s)```sh\n(.*?)```", (ROOT / "docs/deploying.md").read_text()
)
STANZA = "deploy/supervisord/queen-supervisor.conf"
USER = "nobody"
MONITOR = """
[supervisord]
nodaemon=true
childlogdir={here}
[unix_http_server]
file={here}/supervisor.sock
[supervisorctl]
serverurl=unix://{here}/supervisor.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[include]
files={here}/etc/supervisor/conf.d/*.conf
"""


class Recipe:
    """The page's paths are moved into the test's folder, and its user is one that exists."""

    def setUp(self):
        require_root("running as another user")
        require_linux("mv -T")
        self.addCleanup(os.umask, os.umask(0o022))
        self.here.chmod(0o755)
        self.user, self.shop, self.queen = pwd.getpwnam(USER), self.here / "srv/shop", self.here / "opt/queen"

    def moved(self, text):
        return re.sub(r"/(srv|opt|etc)/", rf"{self.here}/\1/", text).replace("user=shop", f"user={USER}")

    def as_user(self, *command):
        who = {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []}
        variables = {"PATH": os.environ["PATH"]}
        return subprocess.run(
            command, cwd="/", env=variables, capture_output=True, text=True, timeout=90, **who
        )

    def build(self, name, **options):
        folder = self.shop / "releases" / name
        self.app = LaravelApp(
            folder,
            self.broker.url,
            journal=self.shop / "shared/journal",
            storage=self.shop / "shared/storage",
            listener=True,
            release=name,
            pools={"jobs": {"min_processes": 2, "max_processes": 2}},
            settings={"poll_interval": 1, "state_directory": folder / "storage/queen-supervisor"},
            **options,
        )
        subprocess.run(["chown", "-hR", USER, self.shop], check=True)

    def deploy(self, script, name):
        return self.as_user("sh", "-c", self.moved(script), "deploy", name)

    def releases_of(self, jobs):
        """Which releases finish them. None may be lost or run twice."""
        finished = self.master.until(
            lambda: (done := [e for e in self.app.finished() if e.id in jobs])[len(jobs) - 1 :] and done,
            "the jobs",
            60,
        )
        self.assertEqual(collections.Counter(each.id for each in finished), collections.Counter(jobs))
        return {each.release for each in finished}

    def test_the_recipe(self):
        self.install()
        self.build("41")
        (self.shop / "current").symlink_to("releases/41")
        for folder in ("etc/supervisor/conf.d", "deploy/supervisord"):
            (self.here / folder).mkdir(parents=True)
        (self.here / STANZA).write_text(self.moved((ROOT / STANZA).read_text()))
        (self.here / "supervisord.conf").write_text(MONITOR.format(here=self.here))
        master = self.master = self.launch(
            *("-c", "supervisord.conf"),
            program=("env", "-u", "PYTHONPATH", BIN / "supervisord"),
            state=self.shop / "shared/storage/queen-supervisor",
        )
        master.until((self.here / "supervisor.sock").exists, "supervisord")
        subprocess.run(
            ["sh", "-ec", self.moved(SETUP)],
            cwd=self.here,
            env=environment(),
            check=True,
            capture_output=True,
        )
        master.until_ready(2)
        pid = master.status()["pid"]
        self.assertIn(f"sudo -u {USER}", master.ctl("status").stderr)

        self.build("42")
        done = self.deploy(DEPLOY, "42")
        self.assertIn("release 42 runs", done.stdout, done.stderr)
        master.until(lambda: master.status()["releases"] == {"42": 2}, "the old workers to leave")

        self.build("43", broken=True)
        jobs = self.app.push("default", 200, 0.05, tries=100)
        done = self.deploy(DEPLOY, "43")
        self.assertEqual((done.returncode, os.readlink(self.shop / "current")), (1, "releases/42"))
        self.assertIn("release 43 was refused", done.stderr)
        self.assertEqual(self.releases_of(jobs), {"42"})

        self.build("44")
        done = self.deploy(DEPLOY_WHILE_DOWN, "44")
        self.assertEqual(done.returncode, 0, done.stderr)
        master.until(lambda: master.status()["releases"] == {"44": 2}, "the old workers to leave")
        self.assertEqual(self.releases_of(self.app.push("default", 10)), {"44"})
        self.assertEqual((master.status()["pid"], master.status()["refused"]), (pid, None))

        self.install()
        jobs, old = self.app.push("default", 40, 0.1), master.pids()
        done = self.as_user(self.queen / "bin/queen-ctl", "upgrade", "--state-directory", master.state)
        self.assertIn("2 workers replaced; release 44 runs", done.stdout, done.stderr)
        master.until_running(2, but=old)
        self.assertEqual((master.status()["pid"], self.releases_of(jobs)), (pid, {"44"}))
        self.assertRunsWhatIsInstalled(pid)

        done = self.deploy(ROLL_BACK, master.status()["previous_release"])
        self.assertEqual(
            (done.returncode, os.readlink(self.shop / "current")), (0, "releases/42"), done.stderr
        )
        master.until(lambda: master.status()["releases"] == {"42": 2}, "the old workers to leave")
        self.assertEqual(self.releases_of(self.app.push("default", 10)), {"42"})


class WheelTests(Recipe, MasterCase):
    def install(self):
        for python in (sys.executable, "/usr/bin/python3"):
            if not self.as_user("env", python, "-c", "import tomllib, venv").returncode:
                break
        else:
            raise SkipTest(f"{USER} can run no Python 3.11 or newer: apt-get install python3-venv")
        again = ("--force-reinstall", "--no-deps") if self.queen.exists() else ()
        subprocess.run([python, "-m", "venv", "--without-pip", self.queen], check=True)
        pip(self.queen / "bin/python", "install", *again, copy_sources(self.folder() / "sources"))

    def assertRunsWhatIsInstalled(self, pid):
        self.assertIn(str(self.queen / "bin/queen-supervisor"), psutil.Process(pid).cmdline())


class BundleTests(Recipe, InstallerCase, MasterCase):
    def install(self):
        if reason := why_unusable():
            raise SkipTest(reason)
        self.queen.parent.mkdir(exist_ok=True)
        done = self.installer("--path", self.queen, *FILES)
        self.assertEqual(done.returncode, 0, done.stderr)

    def assertRunsWhatIsInstalled(self, pid):
        installed = (self.queen / "bin").resolve().parent
        self.assertEqual(psutil.Process(pid).exe(), str(installed / "libexec/queen-supervisor"))
