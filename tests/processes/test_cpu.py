"""CPU time of real processes."""

import subprocess
import sys

from queen.supervisor.processes.cpu import CpuMeter
from tests.support.case import Case

# Computes for 0.2 s of its own CPU clock, says so, and stays until its input closes.
COMPUTE = "import sys, time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\nsys.stdin.read()"


class MeterTests(Case):
    def test_a_worker_is_charged_for_what_it_has_started(self):
        argv = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, COMPUTE]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            shell.stdout.readline()
            # The kernel counts in ticks, and rounds down.
            self.assertGreater(CpuMeter().measure([shell.pid])[shell.pid].ran, 0.15)

    def test_a_worker_that_has_gone_is_no_error(self):
        meter = CpuMeter()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
            meter.measure([worker.pid])
        self.assertEqual(meter.measure([worker.pid])[worker.pid], (0, 0))
