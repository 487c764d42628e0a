"""queen-ctl rollback."""

import os
import shutil
import signal

from msgspec.structs import replace

from queen.supervisor.master.lineage import Lineage
from tests.master.test_releases import ReleaseCase
from tests.support.case import Case
from tests.support.master import fixed, puppet
from tests.support.releases import point

JOBS = """
from queen.supervisor.worker import job_name

job_name(lambda job: job)

def handle(job):
    assert job != {!r}
"""


class RollbackTests(ReleaseCase):
    def on_42(self):
        """Release 41 has two workers, and release 42 has three."""
        self.first = self.release("41")
        master = self.launch("--config", "current/queen.toml").until_started()
        master.until_ready(2)
        self.release("42", pools={"jobs": fixed(puppet(), 3)})
        master.do("restart")
        return master

    def successor(self, master):
        master.signal(signal.SIGKILL)
        master.until(lambda: not master.descendants(), "its workers to leave")
        return self.launch("--config", "current/queen.toml").until_started()

    def assertRuns(self, master, release, count, but=()):
        master.until(lambda: not master.lane()["draining"], "the old workers to leave")
        self.assertEqual(self.homes(master.until_running(count, but=but)), {release})

    def test_it_brings_back_the_configuration_and_lasts_until_a_restart(self):
        master = self.successor(self.on_42())
        self.assertEqual(master.status()["previous_release"], "41")
        said = master.do("rollback")
        self.assertIn("release 41 runs; ", said)
        self.assertIn(f"ln -sfn {self.first} {self.here / 'current'}", said)
        self.assertIn("still points to release 42", master.do("status"))
        os.kill(ended := master.until_ready(2)[0], signal.SIGTERM)
        self.assertRuns(master, "41", 2, but=[ended])
        master.do("reload")
        self.assertRuns(master, "41", 2)
        self.assertNotIn("deploying it", master.log())

        master = self.successor(master)
        self.assertRuns(master, "41", 2)
        self.assertIn("a rollback from before this master still stands", master.log())
        self.assertIn("no good release is known from before release 41", master.ctl("rollback").stderr)
        master.do("restart")
        self.assertRuns(master, "42", 3)
        self.assertIsNone(master.status()["rolled_back"])

    def test_a_link_that_is_moved_on_afterwards_is_followed_again(self):
        master = self.on_42()
        master.do("rollback")
        point(self.here / "current", self.first)
        self.assertNotIn("still points", master.do("status"))
        self.release("43")
        os.kill(master.until_ready(2)[0], signal.SIGTERM)
        master.until_logged("release 43 runs")
        self.assertEqual(master.status()["previous_release"], "41")

    def test_with_the_link_moved_back_first_it_takes_one_step_whether_or_not_that_was_followed(self):
        master = self.on_42()
        for followed in (False, True):
            self.release(f"43-{followed}")
            master.do("restart")
            point(self.here / "current", self.first.with_name("42"))
            if followed:
                os.kill(master.until_ready(2)[0], signal.SIGTERM)
                master.until_logged("deploying it")
            self.assertIn("release 42", master.do("rollback"))
            self.assertRuns(master, "42", 3)
        self.assertIn("release 41 runs", master.do("rollback"))

    def test_it_needs_nothing_of_the_release_that_it_leaves(self):
        master = self.on_42()
        (self.here / "current" / "queen.toml").write_text("not TOML")
        master.do("rollback")
        self.assertRuns(master, "41", 2)

    def test_failing_jobs_do_not_stop_it_and_a_blamed_release_is_passed_over(self):
        def release(name, broken):
            folder = self.release(name, pools={"jobs": fixed(["queen-worker", "jobs:handle"], tries=1)})
            (folder / "jobs.py").write_text(JOBS.format(broken))

        release("41", "other")
        master = self.launch("--config", "current/queen.toml").until_started()
        self.broker.push("default", ["mail"] * 30)
        master.until(lambda: master.lane()["succeeded"] == 30, "the usual jobs")
        release("42", "mail")
        master.do("restart")
        self.broker.push("default", ["mail"] * 10)
        master.until(lambda: (master.status()["probation"] or {}).get("blamed"), "the blame")
        release("43", "mail")
        master.do("restart")
        self.broker.push("default", ["other"] * 10)
        self.assertIn("release 41 runs", master.do("rollback"))
        self.assertIsNone(master.status()["probation"])
        master.until(lambda: master.lane()["succeeded"] > 30, "the held jobs")

    def test_each_refusal_says_why_and_changes_nothing(self):
        master = self.on_42()
        second = (self.here / "current").resolve()
        self.release("43", "crash")
        self.assertEqual(master.ctl("restart").returncode, 1)
        self.assertIn("still on release 42; just move the link back", master.ctl("rollback").stderr)
        point(self.here / "current", second)
        self.assertIn("there is no pool 'other'", master.ctl("rollback", "other").stderr)
        (self.first / "crash").write_text("3")
        self.assertIn("exited with status 3", master.ctl("rollback").stderr)
        shutil.rmtree(self.first)
        self.assertIn(f"has been deleted from {self.first}", master.ctl("rollback").stderr)
        self.assertRuns(master, "42", 3)

    def test_a_pool_takes_only_its_own_link_back(self):
        for name in ("a1", "a2", "b1", "b2"):
            (self.here / name).mkdir()
        pools = {name: fixed(puppet(), cwd=name, queues=[name]) for name in "ab"}
        for name in "ab":
            point(self.here / name, f"{name}1")
        master = self.start({**pools, "plain": fixed(puppet())})
        for name in "ab":
            point(self.here / name, f"{name}2")
        master.do("restart")
        self.assertIn("start from no link", master.ctl("rollback", "plain").stderr)
        plain = master.until_running(1, "plain")
        self.assertIn("rolled back a: ", master.do("rollback", "a"))
        self.assertEqual(
            (self.homes(master.pids("a") + master.pids("b")), master.pids("plain")), ({"a1", "b2"}, plain)
        )
        master.do("rollback")
        self.assertEqual(self.homes(master.pids("a") + master.pids("b")), {"a1", "b1"})

    def test_pools_that_share_a_link_go_back_together_and_it_says_so(self):
        for name in ("a1", "a2"):
            (self.here / name).mkdir()
        point(self.here / "a", "a1")
        master = self.start({name: fixed(puppet(), cwd="a", queues=[name]) for name in "ab"})
        point(self.here / "a", "a2")
        master.do("restart")
        self.assertIn("rolled back a, b, which share the release link of b: ", master.do("rollback", "b"))


class LineageTests(Case):
    def after(self, *releases):
        """A release that ends in `!` is blamed while it runs."""
        lineage = Lineage()
        for name in releases:
            lineage = replace(lineage.advanced_to({"link": name.rstrip("!")}), blamed=name.endswith("!"))
        return (lineage.previous(["link"]) or {}).get("link")

    def test_a_blamed_release_is_not_one_to_go_back_to(self):
        self.assertEqual(
            [self.after("1", "2!"), self.after("1", "2!", "3"), self.after("1!", "2")], ["1", "1", None]
        )

    def test_nor_is_one_that_the_link_was_moved_back_from(self):
        self.assertEqual([self.after("1", "2", "3", "2"), self.after("1", "2", "2")], ["1", "1"])
