"""The master's side of the fork-server protocol, against Laravel's server and `queen-worker`'s."""

import json
import os
import signal

import psutil
from hypothesis import given
from hypothesis import strategies as st

from queen.supervisor.processes.fork_server import parse_event
from tests.laravel.case import LaravelCase
from tests.support.master import MasterCase, fixed, is_alive
from tests.support.values import damaged

EVENTS = [
    {"ready": "v1"},
    {"forked": 1, "pid": 43},
    {"failed": 1, "error": "no"},
    {"exited": 43, "status": 768},
]
APPLICATION = """
import os, pathlib, time
def handle(name):
    pathlib.Path(f"{name}.began").touch()
    while name == "long" and not os.path.exists("go"):
        time.sleep(0.01)
    pathlib.Path(f"{name}.done").write_text(RELEASE)
RELEASE = """


def parent(pid):
    return psutil.Process(pid).ppid()


class LaravelServerTests(LaravelCase):
    def forking(self, **server):
        return self.supervise({"min_processes": 2}, {"prefork": True}, fork_server=server)

    def test_exit_statuses_come_through_the_server_and_it_leaves_last(self):
        master = self.forking(versions=["v1"])
        pids = master.until_ready(2)
        self.assertEqual({parent(parent(pid)) for pid in pids}, {master.pid})
        self.app.push("default", 1, allocate=130)
        master.until_logged("exited with status 12 at its memory limit")
        long = self.begin_long_job()
        master.do("terminate")
        self.end_long_job()
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))
        self.assertEqual(self.app.finished()[-1].id, long.id)

    def test_a_server_that_speaks_only_v2(self):
        self.forking(versions=["v2"]).until_logged("ready (queen.fork-server/v2)")
        self.assertNotEqual(parent(self.run_one().pid), self.master.pid)

    def test_a_server_that_cannot_boot_leaves_spawning(self):
        self.forking(boot="fail").until_logged("workers are spawned instead")
        self.assertEqual(parent(self.run_one().pid), self.master.pid)

    def test_so_does_a_fork_that_fails(self):
        self.forking(forks="fail").until_logged("a fork failed")
        self.assertEqual(parent(self.run_one().pid), self.master.pid)

    def test_a_fork_that_comes_too_late_is_stopped(self):
        master = self.supervise(settings={"prefork": True}, fork_server={"fork_delay": 5.5})
        master.until_logged("a fork was not answered within 5 s")
        [spawned] = master.until_ready(1)
        [server] = set(master.descendants()) - {spawned}
        process = psutil.Process(server)
        master.until(lambda: sum(process.cpu_times()[2:4]) or process.children(), "the late fork")
        master.until(lambda: set(master.descendants()) == {spawned, server}, "its end")

    def test_workers_outlive_their_server(self):
        master = self.forking()
        first, second = master.until_ready(2)
        os.kill(parent(first), signal.SIGKILL)
        master.until_logged("workers are spawned from now on")
        os.kill(first, signal.SIGTERM)
        self.assertIn(second, master.until_running(2, but=[first]))
        self.run_one()

    def test_queue_restart_boots_a_server_with_the_new_code(self):
        master = self.forking()
        old = master.until_ready(2)
        server = parent(old[0])
        self.app.configure(release="2")
        self.app.run("queue:restart")
        master.until_running(2, but=old)
        self.assertEqual(self.run_one().release, "2")
        master.until(lambda: not is_alive(server), "the old server to leave")

    def test_a_forked_worker_finishes_its_job_when_the_master_is_killed(self):
        master = self.forking()
        idle = set(master.until_ready(2))
        long = self.begin_long_job()
        master.signal(signal.SIGKILL)
        master.until(lambda: not any(map(is_alive, idle - {long.pid})), "the idle worker to leave")
        self.end_long_job()
        master.until(lambda: not master.descendants(), "everything to leave")
        self.assertRanOnce([long.id])


class PythonServerTests(MasterCase):
    def release(self, text):
        (self.here / "shop.py").write_text(APPLICATION + text)

    def result(self, master, name):
        self.broker.push("default", [name])
        done = self.here / f"{name}.done"
        return master.until(lambda: done.exists() and done.read_text(), f"the job {name}")

    def test_restart_boots_a_new_server_and_a_broken_one_is_rolled_back(self):
        self.release("'one'")
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], 2, prefork=True)})
        [first_server] = {parent(pid) for pid in master.until_ready(2)}
        self.release("'second'")
        master.do("restart")
        master.until(lambda: not is_alive(first_server), "the old server to leave")
        self.assertEqual(self.result(master, "a"), "second")
        self.release("broken syntax")
        self.assertIn("exited with status 1", master.ctl("restart").stderr)
        old = master.pids()
        for pid in old:
            os.kill(pid, signal.SIGTERM)
        master.until_ready(2, but=old)
        self.assertEqual(self.result(master, "b"), "second")

    def test_a_reload_keeps_a_good_server_when_the_new_one_is_broken(self):
        self.release("'one'")
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], prefork=True)})
        [old] = master.until_ready(1)
        self.release("broken syntax")
        self.assertIn("the old one runs on", master.do("reload"))
        os.kill(old, signal.SIGTERM)
        master.until_ready(1, but=[old])
        self.assertEqual(self.result(master, "a"), "one")

    def test_a_frozen_server_is_killed_and_its_dead_worker_replaced(self):
        self.release("'one'")
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], 2, prefork=True)})
        lost, kept = master.until_ready(2)
        os.kill(parent(lost), signal.SIGSTOP)
        os.kill(lost, signal.SIGKILL)
        self.assertIn(kept, master.until_running(2, but=[lost]))
        master.do("terminate", "--wait")

    def test_forks_that_are_under_way_when_the_master_is_killed_leave_no_worker(self):
        self.release("os.register_at_fork(before=lambda: time.sleep(0.2))")
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], 8, prefork=True)})
        master.until_logged("worker forked")
        master.signal(signal.SIGKILL)
        master.until(lambda: not master.descendants(), "everything to leave")

    def test_tagged_workers_print_on_after_their_server_is_killed_and_then_the_master(self):
        self.release(
            "'one'\nrun = handle\ndef handle(name): run(name); print(f'{name} line\\n' * 9000, flush=True)"
        )
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], prefork=True, output="tagged")})
        [worker] = master.until_ready(1)
        os.kill(parent(worker), signal.SIGKILL)
        master.until_logged("workers are spawned from now on")
        self.broker.push("default", ["short"])
        master.until_logged("short line", times=9000)
        self.broker.push("default", ["long"])
        master.until((self.here / "long.began").exists, "the job")
        master.signal(signal.SIGKILL)
        (self.here / "go").touch()
        master.until(lambda: not master.descendants(), "everything to leave")
        self.assertEqual(self.broker.depth("default", "test")["pending"], 0)

    def test_a_paused_master_refuses_a_reload_whose_server_fails(self):
        self.release("'one'")
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], prefork=True)})
        master.until_ready(1)
        master.do("pause")
        self.configure({"jobs": fixed(["queen-worker", "missing:handle"], prefork=True)})
        self.assertEqual(master.ctl("reload").returncode, 1)
        master.do("continue")
        self.assertEqual(self.result(master, "a"), "one")

    def test_a_job_survives_the_master(self):
        self.release("'one'")
        master = self.start({"jobs": fixed(["queen-worker", "shop:handle"], prefork=True, output="tagged")})
        self.broker.push("default", ["long"])
        master.until((self.here / "long.began").exists, "the job")
        master.signal(signal.SIGKILL)
        master.exit_status()
        (self.here / "go").touch()
        master.until(lambda: not master.descendants(), "everything to leave")
        self.assertEqual(self.broker.depth("default", "test")["pending"], 0)

    @given(
        st.sampled_from(EVENTS).flatmap(damaged).map(lambda event: json.dumps(event).encode()) | st.binary()
    )
    def test_no_line_can_name_a_pid_that_must_not_be_signalled_or_an_impossible_status(self, line):
        match parse_event(line):
            case ("forked", _, pid):
                self.assertTrue(pid > 1)
            case ("exited", _, status):
                self.assertTrue(-128 < os.waitstatus_to_exitcode(status) < 256)
