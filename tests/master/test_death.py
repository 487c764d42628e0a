"""The master is killed, or is PID 1."""

import os
import signal

import psutil

from tests.support.master import SUPERVISOR, MasterCase, fixed, is_alive, puppet
from tests.support.programs import require_namespaces


def watchdogs(master):
    children = psutil.Process(master.pid).children()
    return [each.pid for each in children if is_alive(each.pid) and "queen-watchdog" in each.cmdline()]


class DeathTests(MasterCase):
    def test_workers_finish_their_job_and_a_new_master_does_not_wait_for_them(self):
        first = self.start({"jobs": fixed(puppet("busy"), 2)})
        old, [watchdog] = first.until_ready(2), watchdogs(first)
        first.signal(signal.SIGKILL)
        first.until(lambda: all((self.here / f"term-{pid}").exists() for pid in old), "their SIGTERMs")
        self.assertIn("nothing holds its lock", first.ctl("status", "--check-liveness").stderr)
        second = self.launch().until_started()
        new = second.until_running(2, but=old)
        self.assertTrue(all(map(is_alive, old)))
        for pid in old:
            os.kill(pid, signal.SIGUSR1)
        first.until(lambda: not first.descendants() and not is_alive(watchdog), "all of the first to go")
        self.assertEqual(second.pids(), new)

    def test_what_ignores_sigterm_is_killed_after_the_grace_even_in_the_middle_of_a_drain(self):
        stubborn = fixed(puppet("stubborn", "child"), timeout=1)
        master = self.start({"draining": stubborn, "running": stubborn}, shutdown_grace=2)
        master.until_ready(2)
        master.do("pause", "draining")
        master.signal(signal.SIGKILL)
        master.until(lambda: not master.descendants(), "every group to be killed")

    def test_a_kill_in_the_middle_of_spawning_leaves_no_worker(self):
        self.configure({"jobs": fixed(count=300)})
        for started in (1, 20, 60):
            master = self.launch()
            master.until_logged("worker started", started)
            master.signal(signal.SIGKILL)
            master.exit_status()
            master.until(lambda master=master: not master.descendants(), "every worker to leave", 10)

    def test_a_watchdog_that_dies_is_replaced_by_one_that_knows_the_workers(self):
        master = self.start({"jobs": fixed(count=3)})
        master.until_running(3)
        [first] = watchdogs(master)
        os.kill(first, signal.SIGKILL)
        master.until(lambda: set(watchdogs(master)) - {first}, "another watchdog")
        master.do("explain")
        master.signal(signal.SIGKILL)
        master.until(lambda: not master.descendants(), "every worker to leave")

    def test_a_tagged_worker_can_still_print_while_it_finishes(self):
        script = "trap 'head -c 300000 /dev/zero && touch finished; exit' TERM; "
        script += "touch up; while :; do sleep 0.05; done"
        master = self.start({"jobs": fixed(["sh", "-c", script], output="tagged")})
        master.until((self.here / "up").exists, "the worker")
        master.signal(signal.SIGKILL)
        master.until((self.here / "finished").exists, "the job's end")

    def test_a_frozen_master_fails_liveness_and_a_paused_one_passes(self):
        master = self.start({"jobs": fixed()}, http_timeout=1, heartbeat_timeout=8)
        master.do("pause")
        master.do("status", "--check-liveness")
        master.signal(signal.SIGSTOP)
        failed = master.until(lambda: master.ctl("status", "--check-liveness").stderr, "liveness to fail")
        self.assertIn("past heartbeat_timeout (8 s)", failed)


class InitTests(MasterCase):
    def test_as_pid_1_it_reaps_orphans_keeps_exit_statuses_and_obeys_signals(self):
        orphans = "for n in $(seq 30); do setsid -f true; done; touch orphaned; "
        orphans += "until [ -e go ]; do sleep 0.05; done"
        script = f"[ -e orphaned ] && exec sleep 3600; {orphans}; exit 7"
        self.configure({"jobs": fixed(["sh", "-c", script])})
        master = self.launch(program=(*require_namespaces("--pid", "--fork", "--mount-proc"), *SUPERVISOR))
        master.until((self.here / "orphaned").exists, "the orphans")
        [init] = psutil.Process(master.pid).children()
        master.until(lambda: len(init.children()) == 2, "only the worker and the watchdog to be left")
        self.assertEqual((master.status()["pid"], master.lane()["exits"]), (1, {}))
        (self.here / "go").touch()
        master.until_logged("exited with status 7")
        init.terminate()
        self.assertEqual((master.exit_status(), master.lane()["exits"]["crash"]), (0, 1))
