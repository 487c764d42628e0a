"""What the master prints, and readers of it that stall or leave."""

import json
import os
import re
import signal
import subprocess

import psutil

from queen.supervisor.master.logs import as_text
from tests.support.master import MasterCase, fixed, puppet


class LogTests(MasterCase):
    def test_json_lines_name_the_pool_queue_pid_and_cause(self):
        master = self.start({"jobs": fixed(queues=["orders"])}, log_format="json")
        [pid] = master.until_running(1)
        os.kill(pid, signal.SIGKILL)
        master.until_logged("restart_backoff")
        [event] = [each for each in map(json.loads, master.log().splitlines()) if each["event"] == "exit"]
        self.assertEqual(
            [event[key] for key in ("pool", "queue", "pid", "cause")], ["jobs", "orders", pid, "crash"]
        )

    def test_a_message_cannot_forge_a_line_or_drive_a_terminal(self):
        line = as_text({"time": "T", "level": "info", "pool": "{p}", "message": "a\nb\x1b[2J"})
        self.assertEqual(line, r"T info  {p}: a\nb\x1b[2J")

    def test_output_is_inherited_or_tagged(self):
        tagged = fixed(puppet(r"say=one\n\x1b{two}\xff\nlast"), output="tagged")
        master = self.start({"plain": fixed(puppet(r"say=as is\n")), "tagged": tagged})
        master.until_ready(2)
        [pid] = master.pids("tagged")
        master.do("terminate", "--wait")
        master.exit_status()
        self.assertIn("\nas is\n", master.log())
        lines = re.findall(rf"^\S+Z out   tagged/default\[{pid}\]: (.*)", master.log(), re.MULTILINE)
        self.assertEqual(lines, ["one", r"\x1b{two}\xff", "last"])

    def test_a_flood_into_a_stalled_reader_is_dropped_and_counted(self):
        floods = {name: fixed(puppet(f"flood={name}"), output="tagged") for name in ("lines", "endless")}
        self.configure(floods)
        master = self.launch(stdout=subprocess.PIPE).until_started()
        master.until(lambda: master.status()["log_lines_dropped"] > 50_000, "lines to be dropped")
        self.assertTrue(psutil.Process(master.pid).memory_info().rss < 100 * 2**20)
        master.do("pause")
        self.assertTrue(any(b"lines were dropped" in line for line in master.process.stdout))
        master.do("terminate", "--wait")

    def test_a_reader_that_has_gone_stops_nothing(self):
        self.configure({"jobs": fixed()})
        master = self.launch(stdout=subprocess.PIPE)
        master.process.stdout.close()
        [pid] = master.until_running(1)
        os.kill(pid, signal.SIGTERM)
        master.until_running(1, but=[pid])
        master.signal(signal.SIGTERM)
        self.assertEqual(master.exit_status(), 0)
