"""docs/laravel.md as written, on real Laravel. The lines that install things are not run."""

import json
import signal

from tests.support.laravel import LaravelApp
from tests.support.manual import commands, example, output_of
from tests.support.master import MasterCase

PAGE = "docs/laravel.md"
DEFAULT_STATE = "storage/queen-supervisor"


class LaravelPageTests(MasterCase):
    def setUp(self):
        self.app = LaravelApp(self.here, self.broker.url, settings={"state_directory": DEFAULT_STATE})
        # Queen's package reads config/queen.php, and our stand-in for it reads the same keys as JSON.
        script = f"echo json_encode([{example(PAGE, 'php', 'supervisors')}]);"
        settings = json.loads(output_of([self.app.php, "-r", script], self.here))
        self.app.configure(pools=settings["supervisor"]["supervisors"])
        self.check, self.begin, self.status = commands(PAGE, "twistd")

    def supervise(self):
        """Start the master, and see it run a job of each queue."""
        master = self.launch(program=self.begin, state=self.here / DEFAULT_STATE).until_started()
        jobs = {*self.app.push("high", 1), *self.app.push("default", 1)}
        master.until(lambda: {each.id for each in self.app.finished()} == jobs, "the jobs")
        return master

    def test_install_and_run(self):
        pool = json.loads(output_of(self.check, self.here))["supervisors"]["jobs"]
        self.assertEqual((pool["min_processes"], pool["max_processes"], pool["strategy"]), (2, 20, "size"))
        master = self.supervise()
        self.assertRegex(output_of(self.status, self.here), r"(?m)^jobs +high .*\njobs +default ")
        master.until(lambda: "no Laravel provider" in output_of(self.status, self.here), "the advice")
        master.signal(signal.SIGINT)
        self.assertEqual(master.exit_status(), 0)

    def test_add_the_provider(self):
        self.app.provider.unlink()
        output_of(["sh", "-ec", example(PAGE, "sh", "laravel-provider")], self.here)
        self.app.configure(listener=True)
        master = self.supervise()
        master.until(lambda: {lane["provider"] for lane in master.lanes()} == {"current"}, "the reports")

    def test_shorter_waits(self):
        (self.here / "queen.toml").write_text(example(PAGE, "toml", "[laravel]"))
        strategies = {lane["queue"]: lane["strategy"] for lane in self.supervise().lanes()}
        self.assertEqual(strategies, {"high": "wait", "default": "wait"})
