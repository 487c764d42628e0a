import errno
import json
import os

from queen.supervisor.state.telemetry import MOST_SAMPLES
from queen.supervisor.worker import settings
from queen.supervisor.worker.reporting.files import PopFailures, Telemetry, leave_exit_marker
from queen.supervisor.worker.reporting.report import Report
from queen.supervisor.worker.settling.leases_file import LeasesFile
from tests.support.case import Case
from tests.support.programs import EXAMPLES


class FileTests(Case):
    def setUp(self):
        self.home = self.folder()
        flags = [f"--exits-dir={self.home}", f"--telemetry-dir={self.home}/telemetry"]
        variables = {"QUEEN_SUPERVISOR_REPORT_FILE": str(self.home / "report")}
        self.settings = settings.parse(["a:b", "--queue=q", "--group=g", *flags], variables)
        self.telemetry = self.home / "telemetry" / f"{os.getpid()}.json"
        self.pop_failures = self.home / f"{os.getpid()}.pop-failures"

    def runtimes(self):
        return json.loads(self.telemetry.read_text())["queues"]["q"]

    def write_everything(self):
        Telemetry(self.settings).record("q", 1, False, now=0)
        PopFailures(self.settings).record("down", now=0)
        leave_exit_marker(self.settings, "memory")
        LeasesFile(self.settings)
        Report(self.settings).enter("idle")

    def test_modes_are_exact_whatever_the_umask(self):
        self.addCleanup(os.umask, os.umask(0o277))
        self.write_everything()
        modes = sorted(path.stat().st_mode & 0o7777 for path in self.home.rglob("*"))
        self.assertEqual(modes, [0o600] * 5 + [0o700])

    def test_a_full_disk_leaves_no_temporary_files(self):
        def full(*arguments):
            raise OSError(errno.ENOSPC, "full")

        self.patch(os, "replace", full)
        self.patch(os, "pwrite", full)
        self.write_everything()
        self.assertEqual(
            sorted(path.name for path in self.home.rglob("*")), ["report", "report.leases", "telemetry"]
        )

    def test_telemetry_has_upstreams_keys_and_smoothing(self):
        telemetry = Telemetry(self.settings)
        telemetry.record("q", 10, False, now=0)
        telemetry.record("q", 20, True, now=1)
        example = json.loads((EXAMPLES / "telemetry.json").read_text())
        self.assertEqual(json.loads(self.telemetry.read_text()).keys(), example.keys())
        self.assertEqual(self.runtimes(), {"samples": 2, "runtime_ewma_seconds": 12, "failures": 1})

    def test_quick_jobs_write_every_tenth_sample_up_to_full_weight_and_then_each_second(self):
        telemetry, written = Telemetry(self.settings), set()
        for _ in range(125):
            telemetry.record("q", 1, False, now=0)
            written.add(self.runtimes()["samples"])
        self.assertEqual(written, {1, *range(10, 101, 10)})
        self.assertEqual(max(written), MOST_SAMPLES)
        telemetry.record("q", 1, False, now=1)
        self.assertEqual(self.runtimes()["samples"], 126)

    def test_pop_failures_are_refreshed_every_five_seconds_and_stay_small(self):
        failures, counts = PopFailures(self.settings), []
        for now in (100, 104, 105):
            failures.record('"\N{SNOWMAN}' * 5000, now)
            counts.append(json.loads(self.pop_failures.read_text())["failures"])
        self.assertEqual(counts, [1, 1, 3])
        self.assertLessEqual(self.pop_failures.stat().st_size, 2048)
