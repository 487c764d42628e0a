"""A master among releases: the right one runs, a refusal holds, and a moved link is followed."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil

from tests.support.master import MasterCase, ctl, fixed, pool, puppet, write_config
from tests.support.programs import BIN, environment
from tests.support.releases import point


class ReleaseCase(MasterCase):
    def release(self, name, *files, pools=None):
        """`files` are a puppet's."""
        folder = self.here / "releases" / name
        folder.mkdir(0o700, parents=True)
        pools = pools or {"jobs": fixed(puppet(), 2)}
        write_config(folder, self.broker.url, pools, state_directory=str(self.here / "state"))
        for file in files:
            (folder / file).write_text("3")
        point(self.here / "current", folder)
        return folder

    def supervise(self, folder):
        """As a monitor does, which leaves the master only the real directory."""
        self.master = self.launch(folder=folder, state=self.here / "state").until_started()
        return self.master

    def homes(self, pids):
        return {Path(psutil.Process(pid).cwd()).name for pid in pids}


class RestartTests(ReleaseCase):
    def test_the_release_comes_with_its_configuration_and_each_command_names_it(self):
        master = self.supervise(self.release("41"))
        old = master.until_ready(2)
        os.kill(old[0], signal.SIGUSR1)
        master.until(lambda: "busy" in master.reports(), "the job")
        self.release("42", pools={"jobs": fixed(puppet(), 3)})
        self.assertRegex(master.do("restart"), "release 42 runs; only the boot(.|\n)*more than one release")
        self.assertEqual(self.homes(master.until_running(3, but=old)), {"42"})
        master.until(lambda: master.lane()["draining"] == 1, "the idle one to leave")
        for command in ("status", "workers"):
            self.assertIn("more than one release: 1 on release 41, 3 on release 42", master.do(command))
        self.assertRegex(master.do("workers"), rf"RELEASE(.|\n)*{old[0]} +41 ")

    def test_a_file_in_the_release_is_read_again_though_the_link_has_not_moved(self):
        master = self.supervise(folder := self.release("41"))
        old = master.until_ready(2)
        write_config(folder, self.broker.url, {"jobs": fixed(puppet(), 3)}, state_directory=str(master.state))
        master.do("restart")
        master.until_running(3, but=old)

    def test_after_a_refusal_every_worker_comes_from_the_last_good_release(self):
        master = self.supervise(self.release("41"))
        old = master.until_ready(2)
        self.release("42", "crash")
        self.assertRegex(master.ctl("restart").stderr, "release 42 was refused: .* start from release 41")
        os.kill(old[0], signal.SIGKILL)
        master.do("scale", "jobs", "--min", "3", "--max", "3")
        self.assertEqual(self.homes(master.until_ready(3, but=old[:1])), {"41"})
        refused = master.status()["refused"]
        self.assertEqual((refused["release"], refused["old_code_gone"]), ("42", False))
        self.assertIn("! release 42 was refused: a new worker", master.do("status"))
        self.assertNotIn("deploying it", master.log())
        self.release("43")
        master.do("restart")
        self.assertIsNone(master.status()["refused"])

    def test_an_edit_in_place_leaves_no_old_code_until_a_restart_succeeds(self):
        master = self.start({"jobs": fixed(puppet())})
        master.until_ready(1)
        (self.here / "crash").write_text("3")
        self.assertIn("the old code is gone", master.ctl("restart").stderr)
        master.do("reload")
        refused = master.status()["refused"]
        self.assertEqual((refused["release"], refused["old_code_gone"]), (None, True))
        (self.here / "crash").unlink()
        master.do("restart")
        self.assertIsNone(master.status()["refused"])

    def test_so_does_a_deleted_release(self):
        first = self.release("41")
        master = self.launch("--config", "current/queen.toml").until_started()
        master.until_ready(2)
        self.release("42", "crash")
        shutil.rmtree(first)
        master.until_logged(f"The old code is gone: {first} has been deleted")
        master.until(lambda: master.status()["refused"], "the status")
        self.assertTrue(master.status()["refused"]["old_code_gone"])

    def test_a_caller_in_another_release_is_refused_but_not_a_shell_that_stayed_behind(self):
        first = self.release("41")
        self.supervise(first).until_ready(2)
        second = self.release("42")
        point(self.here / "current", first)
        for command in ("restart", "reload"):
            self.assertIn("move the link first", ctl(command, cwd=second, PWD=str(second)).stderr)
        point(self.here / "current", second)
        self.assertIn("release 42 runs", ctl("restart", cwd=first, PWD=str(self.here / "current")).stdout)

    def test_a_master_that_found_no_link_restarts_only_the_release_that_it_is_in(self):
        first = self.release("41")
        self.release("42")
        master = self.supervise(first)
        old = master.until_ready(2)
        master.until_logged("cannot follow a deploy")
        for words in ((), ("--config", self.here / "current" / "queen.toml")):
            done = master.ctl("restart", *words)
            self.assertEqual((done.returncode, master.pids()), (1, old))
            self.assertIn("start the master with --artisan or --config", done.stderr)
        master.do("restart", "--config", first / "queen.toml")


class FollowingTests(ReleaseCase):
    def test_the_first_job_of_an_empty_pool_brings_the_new_release_and_other_pools_stay(self):
        self.release("41")
        idle = pool(puppet(), min_processes=0, max_processes=1, cwd="current")
        master = self.start({"jobs": idle, "other": fixed(puppet(), queues=["other"])})
        other = master.until_ready(1, "other")
        self.release("42")
        self.broker.push("default", [1])
        master.until_logged("release 42 runs")
        self.assertEqual(self.homes(master.until_running(1, "jobs")), {"42"})
        self.assertEqual((master.lane("jobs")["starts"], master.pids("other")), (1, other))

    def test_a_restart_that_arrives_meanwhile_shares_the_outcome(self):
        master = self.supervise(self.release("41"))
        old = master.until_ready(2)
        self.release("42", "hold")
        os.kill(old[0], signal.SIGTERM)
        master.until(lambda: master.status()["roll"] and len(master.pids()) == 2, "the canary")
        [canary] = set(master.pids()) - set(old)
        restart = subprocess.Popen(
            [BIN / "queen-ctl", "restart"],
            cwd=self.here / "current",
            env=environment(),
            stderr=subprocess.PIPE,
            text=True,
        )
        self.assertIn("replaced", restart.stderr.readline())
        os.kill(canary, signal.SIGKILL)
        self.assertIn("release 42 was refused", restart.communicate(timeout=30)[1])
        self.assertEqual(self.homes(master.until_ready(2, but=[canary])), {"41"})
        self.assertEqual((restart.returncode, master.lane()["starts"]), (1, 4))

    def test_a_refusal_for_a_link_to_nothing_does_not_end_the_following(self):
        self.release("41")
        master = self.start({"jobs": fixed(puppet(), cwd="current")})
        old = master.until_ready(1)
        point(self.here / "current", "nowhere")
        self.assertEqual(master.ctl("restart").returncode, 1)
        self.release("42")
        os.kill(old[0], signal.SIGTERM)
        self.assertEqual(self.homes(master.until_running(1, but=old)), {"42"})

    def test_a_release_with_a_bad_configuration_is_refused_and_the_held_start_goes_ahead(self):
        master = self.supervise(self.release("41"))
        old = master.until_ready(2)
        self.release("42", pools={"jobs": fixed(timout=5)})
        os.kill(old[0], signal.SIGTERM)
        self.assertEqual(self.homes(master.until_ready(2, but=old[:1])), {"41"})
        self.assertIn("did you mean timeout?", master.status()["refused"]["reason"])
        self.assertEqual(master.log().count("deploying it"), 1)
