"""Real processes that exit, crash, freeze and swell."""

import os
import signal

from tests.support.master import MasterCase, fixed, is_alive, puppet


class WorkerTests(MasterCase):
    def test_a_planned_exit_is_replaced_with_no_penalty(self):
        master = self.start({"jobs": fixed(puppet())}, poll_interval=60)
        [pid] = master.until_ready(1)
        (master.state / "exits" / str(pid)).touch(0o600)
        (master.state / "exits" / str(pid)).write_text("timeout\n")
        os.kill(pid, signal.SIGKILL)
        master.until_running(1, but=[pid])
        self.assertEqual((master.lane()["exits"], master.lane()["restart_state"]), ({"timeout": 1}, "closed"))
        self.assertEqual(list((master.state / "exits").iterdir()), [])

    def test_workers_that_cannot_boot_open_the_circuit_and_recover_unaided(self):
        (self.here / "crash").write_text("3")
        master = self.start({"jobs": fixed(puppet(), 5, restart_backoff_max=1, stable_after=1)})
        master.until(lambda: master.lane()["restart_failures"] > 5, "a probe to fail")
        self.assertIn("workers are crashing", master.ctl("status", "--check-capacity").stderr)
        self.assertIn("exited with status 3 and counts as a crash", master.log())
        (self.here / "crash").unlink()
        master.until_logged("workers are stable again")
        master.until_running(5)
        master.do("status", "--check-capacity")

    def test_a_missing_program_is_named_and_tried_again(self):
        (self.here / "worker").write_text("#!/no/such/interpreter\n")
        (self.here / "worker").chmod(0o700)
        master = self.start({"jobs": fixed(["./worker"], 3)})
        master.until_logged("could not be started (./worker: No such file or directory)")
        (self.here / "draft").write_text("#!/bin/sh\nexec sleep 3600\n")
        (self.here / "draft").chmod(0o700)
        (self.here / "draft").rename(self.here / "worker")
        master.until_running(3)

    def test_an_instant_exit_0_with_no_job_done_is_backed_off(self):
        (self.here / "crash").write_text("0")
        self.start({"jobs": fixed(puppet())}).until_logged("exited with status 0 and counts as a crash")

    def test_scale_down_takes_the_idle_workers(self):
        master = self.start({"jobs": fixed(puppet(), 4)})
        busy = master.until_ready(4)[2:]
        for pid in busy:
            os.kill(pid, signal.SIGUSR1)
        master.until(lambda: master.reports().count("busy") == 2, "two jobs")
        master.do("scale", "jobs", "--max", "2")
        self.assertEqual(master.until_running(2), busy)

    def test_a_job_outlives_the_grace_of_a_drain_that_we_chose(self):
        settings = {"timeout": 1, "max_drain_seconds": 3}
        master = self.start({"jobs": fixed(puppet("busy", "timeout=0"), **settings)}, shutdown_grace=2)
        master.until_ready(1)
        master.do("restart")
        master.until_logged("still in a job 3 s after it was told to leave (max_drain_seconds)")

    def test_a_worker_that_swells_is_recycled(self):
        master = self.start({"jobs": fixed(puppet("allocate=90"), memory=8)})
        [pid] = master.until_running(1)
        master.until_running(1, but=[pid])
        self.assertRegex(master.lane()["last_incident"], rf"{pid} was recycled: \d+ MiB resident")

    def test_frozen_workers_and_what_is_left_of_a_group_are_killed(self):
        """One master for all three, since each takes ten seconds or so."""
        pools = {
            "job": fixed(puppet("busy"), timeout=1),
            "exit": fixed(puppet("hang"), timeout=1),
            "helper": fixed(puppet("child"), timeout=1),
        }
        master = self.start(pools, shutdown_grace=2)
        master.until_ready(3)
        pids = {name: master.pids(name)[0] for name in pools}
        [helper] = set(master.descendants()) - set(pids.values())
        os.kill(pids["job"], signal.SIGSTOP)
        os.kill(pids["exit"], signal.SIGTERM)
        os.kill(pids["helper"], signal.SIGKILL)
        master.until_running(1, "exit", but=[pids["exit"]])
        self.assertIn("frozen: exiting", master.lane("exit")["last_incident"])
        self.assertTrue(is_alive(helper))
        master.until_running(1, "job", but=[pids["job"]])
        self.assertIn("past its timeout of 1 s", master.lane("job")["last_incident"])
        master.until(lambda: not is_alive(helper), "the helper's end")
