"""A pool's `nice`."""

import os
from pathlib import Path

import psutil

from tests.support.master import SUPERVISOR, MasterCase, fixed
from tests.support.programs import require, require_linux


class PriorityTests(MasterCase):
    def test_every_thread_of_spawned_and_forked_workers_has_it_and_the_master_does_not(self):
        require_linux("a thread's priority")
        (self.here / "jobs.py").write_text("def handle(job): pass")
        own, worker = os.getpriority(os.PRIO_PROCESS, 0), ["queen-worker", "jobs:handle"]
        master = self.start(
            {
                "spawned": fixed(worker, nice=18),
                "forked": fixed(worker, nice=19, prefork=True),
                "plain": fixed(worker, prefork=True),
            }
        )
        master.until_ready(3)
        self.assertEqual(master.log().count("worker forked"), 2)
        for name, nice in (("spawned", 18), ("forked", 19), ("plain", own)):
            threads = psutil.Process(*master.pids(name)).threads()
            self.assertEqual({os.getpriority(os.PRIO_PROCESS, each.id) for each in threads}, {nice})
        self.assertEqual(psutil.Process(master.pid).nice(), own)

    def test_each_worker_s_autogroup_has_it_too_though_the_kernel_rations_changes(self):
        if not os.path.exists("/proc/self/autogroup"):
            self.skipTest("this kernel has no autogroups")
        (self.here / "jobs.py").write_text("def handle(job): pass")
        forked = fixed(["queen-worker", "jobs:handle"], 2, nice=19, prefork=True)
        self.configure({"spawned": fixed(count=4, nice=19), "forked": forked})
        program = SUPERVISOR
        if os.geteuid() == 0:
            program = (
                require("setpriv", "apt-get install util-linux"),
                "--bounding-set=-sys_admin",
                *program,
            )
        master = self.launch(program=program)
        workers = master.until_running(6)

        def nices(pids):
            return {Path(f"/proc/{pid}/autogroup").read_text().split()[-1] for pid in pids}

        master.until(lambda: nices(workers) == {"19"}, "the workers' autogroups")
        self.assertEqual(nices({master.pid, *master.descendants()} - set(workers)), {"0"})

    def test_a_refusal_is_said_once_and_stops_nothing(self):
        self.configure({"jobs": fixed(count=3, nice=-20)})
        program = SUPERVISOR
        if os.geteuid() == 0:
            program = (require("setpriv", "apt-get install util-linux"), "--bounding-set=-sys_nice", *program)
        master = self.launch(program=program)
        master.until_running(3)
        master.until_logged("worker started", 3)
        self.assertEqual(master.log().count("nice = -20 was refused"), 1)
