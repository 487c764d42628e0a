"""Reports, exit markers and telemetry."""

import json
import os
import time

from hypothesis import given
from hypothesis import strategies as st

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Report
from queen.supervisor.state import telemetry
from queen.supervisor.state.telemetry import TelemetryFiles, parse_telemetry, runtimes
from queen.supervisor.state.worker_files import WorkerFiles, parse_report
from tests.state.case import StateCase, example
from tests.support.values import damaged

TELEMETRY = example("telemetry")
POOL = Pool(name="jobs", queues=("high",))
WORDS = st.sampled_from([b"busy", b"idle", b"1", b"-1", b"2.5", b"nan", b"1e999", b"\xff", b"\n"])


class ReportTests(StateCase):
    def test_a_shorter_line_over_a_longer_one(self):
        self.assertEqual(parse_report(b"busy 8.5 17 15.25 300\n00\n"), Report("busy", 8.5, 17, 15.25, 300))

    @given(st.lists(WORDS, max_size=6).map(b" ".join) | st.binary())
    def test_any_line_is_ignored_or_sane(self, content):
        if report := parse_report(content):
            self.assertTrue(0 <= report.since + report.jobs + report.worked + (report.timeout or 0) < 1e16)

    def test_a_torn_write_is_no_report(self):
        files = WorkerFiles(self.directory, "ab" * 16)
        self.write(files.report_path(1), b"busy 1 0 0\n")
        self.assertEqual(files.read_report(1), Report("busy", 1))
        self.write(files.report_path(1), b"")
        self.assertIsNone(files.read_report(1))

    def test_a_marker_is_read_once_and_an_old_master_s_never(self):
        files = WorkerFiles(self.directory, "ab" * 16)
        self.write("exits/7", b"timeout")
        files.clear()
        self.write("exits/8", b" memory\n", 0o644)
        self.assertEqual([files.take_marker(pid) for pid in (7, 8, 8)], [None, "memory", None])


class TelemetryTests(StateCase):
    def scan(self, files):
        list(files.scan(300, time.time()))
        return {queue: round(seconds, 6) for queue, seconds in runtimes(files.files, POOL).items()}

    def test_only_this_pool_s_fresh_private_files_count(self):
        slow = TELEMETRY | {"queues": {"high": {"samples": 9, "runtime_ewma_seconds": 99}}}
        self.write("telemetry/1.json", TELEMETRY)
        self.write("telemetry/2.json", slow | {"consumer_group": "other"})
        self.write("telemetry/3.json", slow, 0o644)
        os.utime(self.write("telemetry/4.json", slow), (0, time.time() - 301))
        self.assertEqual(self.scan(TelemetryFiles(self.directory)), {"high": 1.9875})
        self.assertFalse((self.path / "telemetry/4.json").exists())

    def test_a_departed_worker_s_file_is_read_once_more(self):
        files = TelemetryFiles(self.directory)
        self.write("telemetry/1.json", TELEMETRY)
        files.worker_left(1)
        self.assertEqual([self.scan(files), self.scan(files)], [{"high": 1.9875}, {}])

    def test_only_the_newest_files_are_kept(self):
        self.patch(telemetry, "MOST_FILES", 2)
        for age in range(4):
            os.utime(self.write(f"telemetry/{age}.json", TELEMETRY), (0, time.time() - age))
        self.scan(TelemetryFiles(self.directory))
        self.assertEqual(sorted(os.listdir(self.path / "telemetry")), ["0.json", "1.json"])

    @given(damaged(TELEMETRY))
    def test_any_file_gives_no_runtime_or_a_usable_one(self, document):
        file = parse_telemetry(json.dumps(document).encode())
        self.assertTrue(
            all(0 < seconds < float("inf") for seconds in runtimes([file] if file else [], POOL).values())
        )
