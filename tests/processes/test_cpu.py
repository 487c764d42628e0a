"""CPU time of real processes."""

import os
import subprocess
import sys

from queen.supervisor.processes.cpu import CpuMeter
from tests.support.case import Case

# Computes for 0.2 s of its own CPU clock, says so, and stays until its input closes.
COMPUTE = "import sys, time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\nsys.stdin.read()"
# Four threads compute on one core, outside the interpreter's lock, while the main thread only waits.
CROWD = """
import hashlib, os, sys, threading
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
done = threading.Barrier(5)
def compute():
    hashlib.pbkdf2_hmac("sha256", b"", b"", 300_000)
    done.wait()
    threading.Event().wait()
for _ in range(4):
    threading.Thread(target=compute, daemon=True).start()
done.wait()
print(flush=True)
sys.stdin.read()
"""


class MeterTests(Case):
    def test_a_worker_is_charged_for_what_it_has_started(self):
        argv = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, COMPUTE]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            shell.stdout.readline()
            # The kernel counts in ticks, and rounds down.
            self.assertGreater(CpuMeter().measure([shell.pid])[shell.pid].ran, 0.15)

    def test_the_waits_of_all_its_threads_count(self):
        if not os.path.exists("/proc/self/schedstat"):
            self.skipTest("only Linux says how long a thread has waited for a core")
        with subprocess.Popen(
            [sys.executable, "-c", CROWD], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as worker:
            worker.stdout.readline()
            ran, waited = CpuMeter().measure([worker.pid])[worker.pid]
            self.assertGreater(waited, ran / 2)

    def test_a_worker_that_has_gone_is_no_error(self):
        meter = CpuMeter()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
            meter.measure([worker.pid])
        self.assertEqual(meter.measure([worker.pid])[worker.pid], (0, 0))
