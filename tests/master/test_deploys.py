"""Reload, restart and scale on a running master."""

import json
import os
import signal

import psutil

from tests.config.case import example
from tests.support.master import MasterCase, fixed, is_alive, pool, puppet


class ReloadTests(MasterCase):
    def test_only_what_changed_is_touched(self):
        same = fixed(puppet())
        master = self.start({"kept": same, "changed": same, "removed": same})
        master.until_ready(3)
        before = {name: master.pids(name)[0] for name in ("kept", "changed", "removed")}
        self.configure({"kept": same, "changed": same | {"env": {"NEW": "1"}}, "added": same})
        self.assertIn("1 worker replaced", master.do("reload"))
        master.until(
            lambda: sorted(master.status()["pools"]) == ["added", "changed", "kept"], "the new pools"
        )
        self.assertEqual(master.pids("kept"), [before["kept"]])
        self.assertEqual(psutil.Process(*master.pids("changed")).environ()["NEW"], "1")
        master.until(
            lambda: not is_alive(before["changed"]) and not is_alive(before["removed"]), "the drains"
        )

    def test_sighup_reloads(self):
        master = self.start({"jobs": fixed(puppet())})
        self.configure({"jobs": fixed(puppet(), 3)})
        master.signal(signal.SIGHUP)
        master.until_running(3)

    def test_an_invalid_file_or_a_key_that_needs_a_new_master_is_refused(self):
        master = self.start({"jobs": fixed()})
        pids = master.until_running(1)
        for words, pools, top in (
            ("did you mean timeout?", {"jobs": fixed(timout=5)}, {}),
            ("a change of state_directory needs a new master", {"jobs": fixed()}, {"state_directory": "new"}),
        ):
            self.configure(pools, **top)
            done = master.ctl("reload")
            self.assertEqual(done.returncode, 1)
            self.assertIn(words, done.stderr)
        self.assertEqual(master.pids(), pids)

    def test_new_workers_that_crash_bring_the_old_configuration_back(self):
        master = self.start({"jobs": fixed(puppet(), 2)})
        pids = master.until_ready(2)
        self.configure({"jobs": fixed(["sh", "-c", "exit 42"], 3)})
        done = master.ctl("reload")
        self.assertEqual(done.returncode, 1)
        self.assertIn("exited with status 42", done.stderr)
        self.assertEqual(
            (master.pids(), master.status()["configuration"]["supervisors"][0]["processes"]), (pids, 2)
        )
        os.kill(pids[0], signal.SIGKILL)
        master.until_ready(2, but=pids[:1])


class RestartTests(MasterCase):
    def test_a_switched_release_is_followed(self):
        for name in ("one", "two"):
            (self.here / name).mkdir()
        (self.here / "current").symlink_to("one")
        master = self.start({"jobs": fixed(puppet(), 4, cwd="current"), "other": fixed()})
        old, other = master.until_ready(4, "jobs"), master.until_running(1, "other")
        (self.here / "current").unlink()
        (self.here / "current").symlink_to("two")
        done = master.ctl("restart", "jobs")
        self.assertIn("restarted jobs: 4 workers replaced; release two runs; ", done.stdout)
        self.assertRegex(done.stderr, r"\d of 4 replaced")
        homes = {psutil.Process(pid).cwd() for pid in master.until_running(4, "jobs", but=old)}
        self.assertEqual((homes, master.pids("other")), ({str(self.here / "two")}, other))

    def test_a_long_job_finishes_while_new_workers_serve_within_the_limit(self):
        master = self.start({"jobs": fixed(puppet(), 3)}, process_limit=3)
        old = master.until_ready(3)
        os.kill(old[0], signal.SIGUSR1)
        master.until(lambda: "busy" in master.reports(), "the job")
        master.do("restart")
        self.assertEqual((master.lane()["draining_pids"], len(master.descendants())), (old[:1], 3))
        os.kill(old[0], signal.SIGUSR1)
        master.until_running(3, but=old)

    def test_a_gap_needs_force(self):
        master = self.start({"jobs": fixed(puppet())}, process_limit=1)
        old = master.until_ready(1)
        self.assertIn("--force", master.ctl("restart").stderr)
        self.assertEqual(master.pids(), old)
        master.do("restart", "--force")
        master.until_running(1, but=old)


class ScaleTests(MasterCase):
    def test_it_is_validated_shown_kept_over_a_reload_and_reset(self):
        master = self.start({"jobs": pool(puppet(), max_processes=4)}, process_limit=6)
        self.assertIn("process_limit", master.ctl("scale", "jobs", "--max", "7").stderr)
        self.assertIn("there is no pool 'job'", master.ctl("scale", "job", "--max", "2").stderr)
        self.assertEqual(master.do("scale", "jobs", "--min", "3"), "jobs now runs 3 to 4 workers\n")
        master.do("reload")
        master.until_running(3)
        self.assertEqual(
            json.loads(master.do("status", "--json"))["scaled"], {"jobs": {"min": 3, "max": None}}
        )
        master.do("scale", "jobs", "--reset")
        master.until_running(1)


class ExportTests(MasterCase):
    def test_an_export_that_hangs_holds_up_nothing_and_is_killed_by_a_stop(self):
        document = example(
            "minimal",
            queen={"url": self.broker.url},
            state_directory=str(self.here / "state"),
            cwd=str(self.here),
        )
        (self.here / "export.json").write_text(json.dumps(document))
        (self.here / "artisan").write_text(
            "if [ -e hang ]; then touch exporting; exec sleep 3600; fi; cat export.json"
        )
        master = self.launch("--php", "/bin/sh").until_started()
        master.do("pause")
        master.do("reload")
        (self.here / "hang").touch()
        master.signal(signal.SIGHUP)
        master.until((self.here / "exporting").exists, "the export")
        master.do("terminate")
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))
