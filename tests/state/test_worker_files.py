"""Exit markers and telemetry."""

import json
import os
import time

from hypothesis import given

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Telemetry
from queen.supervisor.state import telemetry
from queen.supervisor.state.telemetry import TelemetryFiles, parse_telemetry, runtimes
from queen.supervisor.state.worker_files import WorkerFiles
from tests.state.case import StateCase, example
from tests.support.values import damaged

TELEMETRY = example("telemetry")
POOL = Pool(name="jobs", queues=("high",))


class MarkerTests(StateCase):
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

    def test_each_try_is_counted_once_and_an_earlier_master_s_never(self):
        def counted(name, samples, failures):
            entry = {"samples": samples, "runtime_ewma_seconds": 1, "failures": failures}
            self.write(f"telemetry/{name}.json", TELEMETRY | {"queues": {"high": entry}})
            self.scan(files)
            return files.readings(POOL)["high"]

        files = TelemetryFiles(self.directory)
        self.assertEqual(counted(1, 50, 50), Telemetry(1, {}))
        self.assertEqual(counted(2, 10, 3), Telemetry(1, {2: (10, 3)}))
        self.assertEqual(counted(2, 30, 4), Telemetry(1, {2: (20, 1)}))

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
