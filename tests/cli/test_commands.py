"""queen-ctl against files alone, as an engine of upstream's leaves them."""

import json
import signal
import subprocess

from tests.state.case import StateCase
from tests.support.master import ctl, pool, write_config
from tests.support.programs import BIN, environment

STATUS_TABLE = """\
POOL  QUEUE    DEPTH  RUNNING  BUSY  DESIRED  DRAINING  WAIT  SUCCEEDED  FAILED  PUT BACK  DEAD  NOTE
jobs  high     120    3        -     4        0         -     -          -       -         -
jobs  default  30     1        -     1        1         -     -          -       -         -

! jobs/high: 3 of 4 desired workers are running
"""


class CommandTests(StateCase):
    def ctl(self, *words, **variables):
        return ctl(*words, "--state-directory", self.path, **variables)

    def test_status_shows_a_table_and_each_check_says_why_it_failed(self):
        self.pose_as_upstream()
        ready = self.ctl("status", "--check", "--check-liveness")
        self.assertEqual((ready.returncode, ready.stdout.partition("\n\n")[2]), (0, STATUS_TABLE))
        short = self.ctl("status", "--json", "--check-capacity")
        self.assertEqual((short.returncode, json.loads(short.stdout)["processing_healthy"]), (1, False))
        self.assertEqual(
            short.stderr, "queen-ctl: not at full capacity: jobs/high: 3 of 4 desired workers are running\n"
        )

    def test_config_says_what_a_master_would_say_of_the_state_directory_and_creates_nothing(self):
        home = self.folder()
        (home / "open").mkdir(0o755)
        for state, code, words in (("new", 0, ""), ("open", 1, "not 0700"), ("a/b", 1, "a does not exist")):
            path = write_config(home, "http://127.0.0.1:1", {"jobs": pool()}, state_directory=state)
            done = ctl("config", "--config", path)
            self.assertEqual((done.returncode, json.loads(done.stdout)["version"]), (code, 2))
            self.assertIn(words, done.stderr)
        self.assertEqual(sorted(each.name for each in home.iterdir()), ["open", "queen.toml"])

    def test_a_stale_status_fails_only_a_check(self):
        self.pose_as_upstream(updated_at_epoch=1)
        self.assertEqual(
            [self.ctl("status", *flags).returncode for flags in ([], ["--check-liveness"])], [0, 1]
        )

    def test_no_status_is_a_failure_and_wrong_usage_is_2(self):
        missing = self.ctl("status", "--json")
        self.assertEqual((missing.returncode, missing.stdout), (1, ""))
        self.assertIn("no master has run", missing.stderr)
        for words in (
            ["stop"],
            ["scale", "jobs"],
            ["status", "--watch", "--json"],
            ["pause", "--php", "a", "--config", "b"],
        ):
            self.assertEqual(self.ctl(*words).returncode, 2, words)

    def test_with_no_socket_commands_go_through_the_file(self):
        status = self.pose_as_upstream()
        self.assertIn("has no control socket", self.ctl("reload").stderr)
        self.assertIn("has no control socket", self.ctl("pause", "jobs").stderr)
        self.assertEqual(self.ctl("pause").returncode, 0)
        request = json.loads((self.path / "control.json").read_text())
        self.assertEqual((request["command"], request["instance_id"]), ("pause", status["instance_id"]))
        self.assertEqual(
            request["expires_at_epoch"] - request["requested_at_epoch"],
            status["configuration"]["control_ttl"],
        )

    def test_the_directory_is_found_from_the_environment_or_the_file(self):
        self.pose_as_upstream()
        self.assertEqual(ctl("status", QUEEN_SUPERVISOR_STATE_DIRECTORY=str(self.path)).returncode, 0)
        write_config(self.path.parent, "http://queen.test", {"jobs": {"broken": True}})
        self.assertEqual(ctl("status", cwd=self.path.parent).returncode, 0)

    def test_status_and_control_import_no_twisted(self):
        self.pose_as_upstream()
        for command in ("status", "pause"):
            imports = self.ctl(command, PYTHONPROFILEIMPORTTIME="1").stderr
            self.assertIn("queen.supervisor.state.directory", imports)
            self.assertNotIn("twisted", imports)

    def test_config_redacts_unless_it_is_for_the_engine(self):
        connection = {"bearer_token": "t0ken", "headers": {"X-Key": "v4lue"}}
        path = write_config(self.path.parent, "http://queen.test", {"jobs": pool()}, connection=connection)
        for flags, shown in (([], False), (["--for-engine", "--pretty"], True)):
            printed = json.dumps(json.loads(ctl("config", "--config", path, *flags).stdout))
            self.assertEqual(("t0ken" in printed, "v4lue" in printed), (shown, shown))

    def test_watch_follows_the_status(self):
        self.pose_as_upstream()
        command = [BIN / "queen-ctl", "status", "--watch", "--state-directory", self.path]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as watch:
            self.addCleanup(watch.kill)
            self.assertTrue(any("running" in line for line in watch.stdout))
            self.lock.close()
            self.assertTrue(any("stale" in line for line in watch.stdout))
            watch.send_signal(signal.SIGTERM)
            self.assertEqual(watch.wait(), 0)
