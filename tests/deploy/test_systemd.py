import configparser
import shlex
import signal
import subprocess
import tomllib

import psutil
import tomli_w

from tests.master.test_systemd import Manager
from tests.support.master import MasterCase, puppet
from tests.support.programs import BIN, ROOT, environment, require

FOLDER = ROOT / "deploy" / "systemd"
UNIT = (FOLDER / "queen-supervisor.service").read_text()
CONFIG = (FOLDER / "queen.toml").read_text()


def service(text):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser["Service"]


class UnitTests(MasterCase):
    def installed(self):
        return UNIT.replace("/opt/queen/bin", str(BIN)).replace("/etc/queen", str(self.here))

    def analyze(self, text, *words):
        path = self.here / "queen-supervisor.service"
        path.write_text(text)
        command = [require("systemd-analyze", "install systemd"), *words, path]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def test_systemd_has_no_complaint(self):
        done = self.analyze(self.installed(), "verify", "--recursive-errors=no")
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, ""))
        misspelt = self.installed().replace("KillMode=mixed", "KillMode=mixd")
        self.assertIn("mixd", self.analyze(misspelt, "verify", "--recursive-errors=no").stderr)

    def test_its_exposure_is_at_most_2_of_10(self):
        done = self.analyze(self.installed(), "security", "--offline=true", "--threshold=20")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_a_stop_lets_jobs_finish(self):
        unit, config = service(UNIT), tomllib.loads(CONFIG)
        self.assertEqual((unit["KillMode"], unit["Restart"]), ("mixed", "always"))
        self.assertGreaterEqual(unit.getint("TimeoutStopSec"), config["shutdown_grace"] + 15)

    def test_its_commands_run_the_example_configuration(self):
        unit, config = service(self.installed()), tomllib.loads(CONFIG)
        self.assertEqual(config["state_directory"], f"/var/lib/{unit['StateDirectory']}")
        (self.here / "state").mkdir(int(unit["StateDirectoryMode"], 8))
        config |= {"state_directory": str(self.here / "state"), "cwd": str(self.here)}
        config["connections"]["queen"]["urls"] = [self.broker.url]
        config["supervisors"]["jobs"]["command"] = puppet()
        (self.here / "queen.toml").write_text(tomli_w.dumps(config))
        manager = Manager(self, str(self.here / "notify"))
        master = self.launch(
            program=shlex.split(unit["ExecStart"]),
            env={"NOTIFY_SOCKET": str(self.here / "notify")},
            umask=int(unit["UMask"], 8),
        )
        [old] = master.until_ready(1)

        config["supervisors"]["jobs"]["env"] = {"RELEASE": "2"}
        (self.here / "queen.toml").write_text(tomli_w.dumps(config))
        subprocess.run(
            shlex.split(unit["ExecReload"]), cwd="/", env=environment(), capture_output=True, check=True
        )
        [new] = master.until_running(1, but=[old])
        self.assertEqual(psutil.Process(new).environ()["RELEASE"], "2")
        master.signal(signal.SIGTERM)
        self.assertEqual(master.exit_status(), 0)
        self.assertEqual(manager.phases(), ["READY", "RELOADING", "READY", "STOPPING"])
