"""`queen-dev demo`, as a newcomer runs it."""

import re
import signal

from tests.support.master import MasterCase
from tests.support.programs import BIN

DEMO = (BIN / "queen-dev", "demo")


class DemoTests(MasterCase):
    def test_the_pool_grows_and_shrinks_and_nothing_is_left(self):
        demo = self.launch(program=DEMO, env={"TMPDIR": str(self.here)})
        self.assertEqual((demo.exit_status(120), demo.descendants()), (0, []), demo.log())
        self.assertIn("300 of 300 done, each exactly once", demo.log())
        self.assertRegex(
            demo.log(), r"(?s)outage .* SendMail braked\n.* tries failed, and 0 jobs failed for good"
        )
        first, most, last = map(
            int, re.search(r"(\d+) at first, (\d+) at most, (\d+) at the end", demo.log()).groups()
        )
        self.assertTrue(max(first, last) <= 4 and most >= 15, demo.log())
        self.assertEqual(list(self.here.glob("queen-demo-*")), [])

    def test_ctrl_c_is_clean(self):
        demo = self.launch("--keep", program=DEMO)
        demo.until_logged("Dashboard: http://127.0.0.1:")
        demo.until_logged("burst")
        demo.signal(signal.SIGINT)
        self.assertEqual((demo.exit_status(), demo.descendants()), (0, []))
        self.assertIn("have stopped", demo.log())
