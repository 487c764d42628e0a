"""Starting, refusing to start, and every way of stopping."""

import json
import os
import signal

import psutil

from tests.support.gateway import Gateway
from tests.support.master import TWISTD, MasterCase, fixed, is_alive, pool, puppet
from tests.support.readers import check_status


class StartTests(MasterCase):
    def test_twistd_runs_the_pool_and_exits_0_on_terminate(self):
        self.configure({"jobs": fixed(count=2)})
        master = self.launch(program=TWISTD)
        pids = master.until_running(2)
        check_status(master.status())
        self.assertIn("stopped", master.do("terminate", "--wait"))
        self.assertEqual((master.exit_status(), master.status()["state"]), (0, "stopped"))
        self.assertFalse(any(map(is_alive, pids)) or (self.here / "twistd.pid").exists())
        check_status(master.status())

    def test_a_bad_configuration_starts_nothing_and_lists_every_fault(self):
        self.configure({"jobs": pool(max_proceses=3, timeout=90, retry_after=60)}, "http://127.0.0.1:1")
        for program in ({}, {"program": TWISTD}):
            master = self.launch(**program)
            self.assertEqual(master.exit_status(), 1)
            self.assertIn("did you mean max_processes?", master.log())
            self.assertIn("retry_after = 60", master.log())
        self.assertFalse((self.here / "state").exists())

    def test_an_unsafe_state_directory_is_refused_with_the_mend(self):
        self.configure({"jobs": fixed()}, "http://127.0.0.1:1")
        self.here.chmod(0o775)
        master = self.launch()
        self.assertEqual(master.exit_status(), 1)
        self.assertIn(f"chmod go-w {self.here}", master.log())

    def test_a_second_master_is_refused_and_disturbs_nothing(self):
        first = self.start({"jobs": fixed()})
        pids = first.until_running(1)
        second = self.launch()
        self.assertEqual(second.exit_status(), 1)
        self.assertIn(f"another master (pid {first.pid})", second.log())
        first.do("pause", "jobs")
        first.until(lambda: not is_alive(pids[0]), "the first master to obey")

    def test_old_state_that_names_another_program_s_pid_is_not_believed(self):
        first = self.start({"jobs": fixed()})
        first.do("terminate", "--wait")
        status = first.status() | {"state": "running", "pid": self.broker.pid}
        status["pool_status"][0]["pids"] = [self.broker.pid]
        (first.state / "status.json").write_text(json.dumps(status))
        (first.state / "supervisor.lock").write_text(json.dumps({"pid": self.broker.pid}))
        second = self.launch().until_started()
        second.do("terminate", "--wait")
        self.assertEqual((second.exit_status(), is_alive(self.broker.pid)), (0, True))

    def test_a_worker_starts_clean_in_a_group_of_its_own(self):
        (self.here / "app").mkdir()
        self.configure({"jobs": fixed(cwd="app", env={"COLOUR": "red"}, queues=["orders"])})
        master = self.launch(
            env={"QUEEN_SUPERVISOR_LEASE_SOCKET": "/inherited"},
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
        )
        worker = psutil.Process(*master.until_running(1))
        env = worker.environ()
        self.assertEqual((os.getpgid(worker.pid), worker.cwd()), (worker.pid, str(self.here / "app")))
        self.assertEqual((env["COLOUR"], env["QUEEN_QUEUE"], worker.num_fds()), ("red", "orders", 3))
        self.assertNotIn("QUEEN_SUPERVISOR_LEASE_SOCKET", env)
        worker.send_signal(signal.SIGHUP)
        master.until_logged("exited with signal SIGHUP")


class StopTests(MasterCase):
    def test_each_stop_signal_drains_and_exits_0(self):
        self.configure({"jobs": fixed(puppet("busy"))})
        for number, options in (
            (signal.SIGTERM, {"program": TWISTD}),
            (signal.SIGINT, {}),
            (signal.SIGQUIT, {}),
        ):
            master = self.launch(**options).until_started()
            [pid] = master.until_ready(1)
            master.signal(number)
            master.until((self.here / f"term-{pid}").exists, "the worker's SIGTERM")
            master.signal(number)
            self.assertEqual((master.status()["state"], is_alive(pid)), ("terminating", True))
            os.kill(pid, signal.SIGUSR1)
            self.assertEqual(master.exit_status(), 0)
            self.assertIn("worker left with status 0", master.log())

    def test_all_pools_share_one_grace_and_then_their_whole_groups_are_killed(self):
        stubborn = fixed(puppet("stubborn", "child"), timeout=1)
        master = self.start({"a": stubborn, "b": stubborn}, shutdown_grace=2)
        pids = master.until_ready(2)
        self.assertEqual(len(master.descendants()), 4)
        master.do("terminate")
        master.until(lambda: all((self.here / f"term-{pid}").exists() for pid in pids), "both SIGTERMs")
        self.assertTrue(all(map(is_alive, pids)))
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))
        self.assertEqual([lane["forced_kills"] for lane in master.lanes()], [1, 1])
        self.assertIn("(shutdown_grace)", master.log())

    def test_the_heartbeat_goes_on_during_a_shutdown(self):
        master = self.start({"jobs": fixed(puppet("busy"))})
        master.until_ready(1)
        master.do("terminate")
        beat = master.status()["updated_at_epoch"]
        master.until(lambda: master.status()["updated_at_epoch"] > beat, "another heartbeat")
        self.assertIn("already terminating", master.ctl("pause").stderr)

    def test_a_stop_does_not_wait_for_a_silent_broker(self):
        gateway = Gateway.start(self, self.broker.url)
        gateway.hang()
        master = self.start({"jobs": pool()}, gateway.url, http_timeout=600)
        master.until_running(1)
        master.signal(signal.SIGTERM)
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))

    def test_a_stop_during_the_first_export_leaves_nothing(self):
        (self.here / "artisan").write_text("touch exporting; exec sleep 3600")
        master = self.launch("--php", "/bin/sh")
        master.until((self.here / "exporting").exists, "the export")
        master.signal(signal.SIGTERM)
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))

    def test_a_stop_in_the_middle_of_many_starts_leaves_nothing(self):
        self.configure({"jobs": fixed(count=400)})
        master = self.launch()
        master.until_logged("worker started")
        master.signal(signal.SIGTERM)
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))
        self.assertNotIn("worker started", master.log().partition("terminating on SIGTERM")[2])

    def test_one_slow_drain_holds_up_nothing_else(self):
        master = self.start({"slow": fixed(puppet("busy")), "other": fixed()})
        [slow], [other] = master.until_ready(1, "slow"), master.until_running(1, "other")
        master.do("pause", "slow")
        os.kill(other, signal.SIGTERM)
        master.until_running(1, "other", but=[other])
        self.assertEqual(master.lane("slow")["draining_pids"], [slow])
        master.do("status", "--check")
