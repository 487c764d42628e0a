"""Pauses and `scale` outlast the master."""

import json
import signal

from tests.support.master import MasterCase, fixed, pool

NONE = {"paused": False, "paused_pools": [], "scaled": {}}


class OrderTests(MasterCase):
    def successor(self, master, number=None):
        if number:
            master.signal(number)
        else:
            master.do("terminate")
        master.exit_status()
        return self.launch().until_started()

    def test_a_pool_s_pause_and_scale_outlast_any_end_until_they_are_undone(self):
        master = self.start({"held": fixed(), "sized": pool(min_processes=1, max_processes=2)})
        self.assertEqual(master.status()["orders"], NONE)
        master.do("scale", "sized", "--min", 3, "--max", 3)
        master.do("pause", "held")
        orders = {"paused": False, "paused_pools": ["held"], "scaled": {"sized": {"min": 3, "max": 3}}}
        for number in (signal.SIGKILL, signal.SIGTERM, None):
            master = self.successor(master, number)
            master.until_running(3, "sized")
            self.assertEqual((master.status()["orders"], master.lane("held")["starts"]), (orders, 0))
            self.assertIn("held is paused until queen-ctl continue held; sized is scaled", master.log())
        self.assertIn("held is paused", master.do("history"))
        master.do("continue", "held")
        master.do("scale", "sized", "--reset")
        master = self.successor(master, signal.SIGKILL)
        master.until_running(1, "held")
        self.assertEqual(master.status()["orders"], NONE)
        self.assertNotIn("orders", master.log().replace(str(self.here), ""))

    def test_a_whole_pause_outlasts_a_crash_and_a_signal_but_not_terminate(self):
        master = self.start({"jobs": fixed()})
        master.do("pause")
        for number in (signal.SIGKILL, signal.SIGTERM):
            master = self.successor(master, number)
            status = json.loads(master.do("status", "--json"))
            self.assertEqual((status["state"], status["pool_status"][0]["starts"]), ("paused", 0))
        master.do("continue")
        master.until_running(1)
        master.do("pause")
        self.successor(master).until_running(1)

    def test_orders_that_no_longer_fit_lapse_and_do_not_stop_the_start(self):
        master = self.start({"gone": fixed(), "jobs": pool(max_processes=2)})
        master.do("pause", "gone")
        master.do("scale", "jobs", "--max", 9)
        self.configure({"jobs": pool(max_processes=2)}, process_limit=4)
        master = self.successor(master)
        master.until_logged("the scale of jobs no longer fits")
        self.assertEqual(master.status()["orders"], NONE)

    def test_a_damaged_file_is_named_and_unknown_sections_are_kept(self):
        master = self.start({"jobs": fixed()})
        file = master.state / "notebook.json"
        later = '{"version": 1, "sections": {"later": [1], "orders": {"paused": 3}}}'
        for content in ("", "{", '{"version": 2}', later):
            master.until(file.exists, "the file")
            master.do("terminate", "--wait")
            file.write_text(content)
            master = self.launch()
            master.until_logged("notebook.json cannot be read")
            master.until_started().do("pause")
        sections = json.loads(file.read_text())["sections"]
        self.assertEqual((sections["later"], sections["orders"]["paused"]), ([1], True))

    def test_an_order_that_cannot_be_saved_is_obeyed_and_saved_later(self):
        master = self.start({"jobs": fixed()})
        file = master.state / "notebook.json"
        master.do("continue")
        file.unlink()
        file.mkdir()
        self.assertIn("not saved yet", master.do("pause", "jobs"))
        master.until_running(0)
        file.rmdir()
        master.until_logged("notebook.json is being written again")
        self.assertEqual(self.successor(master, signal.SIGKILL).status()["orders"]["paused_pools"], ["jobs"])
