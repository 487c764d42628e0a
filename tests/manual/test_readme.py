"""The README's pool and commands, as they are written."""

import signal

from tests.support.manual import commands, example, output_of
from tests.support.master import MasterCase


class ReadmeTests(MasterCase):
    def test_its_pool_runs_jobs(self):
        (self.here / "queen.toml").write_text(example("README.md", "toml", "[supervisors."))
        (self.here / "jobs.py").write_text(example("docs/python.md", "python", "# jobs.py"))
        start, status = commands("README.md", "twistd")
        master = self.launch(
            program=start, state=self.here / ".queen-supervisor", env={"QUEEN_URL": self.broker.url}
        ).until_started()

        self.broker.push("orders", [{"id": number} for number in range(5)])
        master.until_logged("shipping", times=5)
        self.assertRegex(output_of(status, self.here), r"(?m)^orders +orders ")

        master.signal(signal.SIGINT)
        self.assertEqual(master.exit_status(), 0)
        self.assertEqual(self.broker.depth("orders", "shop")["pending"], 0)
