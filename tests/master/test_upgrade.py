"""queen-ctl upgrade: the same process becomes the installed version, and its workers never stop."""

import os
import resource
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from queen.supervisor.state.handover import Handover, decode, encode
from tests.config.case import ConfigCase, example
from tests.master.test_releases import ReleaseCase
from tests.support.endpoint import Endpoint, answer
from tests.support.gateway import Gateway
from tests.support.master import TWISTD, MasterCase, fixed, is_alive, pool, puppet, write_config
from tests.support.programs import BIN, ROOT, environment, require, require_linux, require_root
from tests.support.shops import PythonShop
from tests.web.case import Client

INSTALLED = """#!{python}
import os, sys, time
import queen.supervisor
queen.supervisor.__version__ = {version!r}
if "QUEEN_SUPERVISOR_HANDOVER_FD" in os.environ:
    open("in-between", "w").close()
    while os.path.exists("slow"):
        time.sleep(0.01)
from queen.supervisor.master.main import main
main()
"""
JOBS = """
import os, time

def handle(job):
    print("began", job, os.getpid(), flush=True)
    with open("journal", "a") as journal:
        journal.write(f"{job} {os.getpid()}\\n")
    while job == "long" and os.path.exists("hold-job"):
        time.sleep(0.01)
    for line in range(3000 if job == "long" else 1):
        print("ended", job, line, "x" * 50, flush=True)
"""


class UpgradeCase(MasterCase):
    def install(self, version="1", text=INSTALLED):
        program = self.here / "installed"
        program.write_text(text.format(python=sys.executable, version=version))
        program.chmod(0o755)
        return program

    def serve(self, pools, before=(), **top):
        self.configure(pools, **top)
        (self.here / "state" / "status.json").unlink(missing_ok=True)
        master = self.launch(program=(*before, self.install()))
        master.until(master.status, "the first status")
        self.install("2")
        return master

    def begin_upgrade(self, master):
        """Returns the command, while the old master has gone and the new one has yet to start."""
        (self.here / "slow").touch()
        command = [BIN / "queen-ctl", "upgrade", "--state-directory", master.state]
        upgrade = subprocess.Popen(command, env=environment(), stdout=-1, stderr=subprocess.STDOUT, text=True)
        self.addCleanup(upgrade.communicate)
        self.addCleanup(upgrade.kill)
        master.until((self.here / "in-between").exists, "the exec")
        return upgrade

    def end_upgrade(self, upgrade):
        (self.here / "slow").unlink()
        return upgrade.communicate(timeout=60)[0]


class WorkerTests(UpgradeCase):
    def journal(self):
        file = self.here / "journal"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def in_a_long_job(self, **keys):
        (self.here / "jobs.py").write_text(JOBS)
        (self.here / "hold-job").touch()
        master = self.serve({"jobs": fixed(["queen-worker", "jobs:handle"], 2, output="tagged", **keys)})
        old = master.until_ready(2)
        self.broker.push("default", ["long"], partition="long")
        return master, old, int(master.until(self.journal, "the long job")[0][1])

    def test_jobs_flow_throughout_and_a_long_one_ends_with_all_its_output(self):
        for prefork in (False, True):
            master, old, busy = self.in_a_long_job(prefork=prefork)
            instance, upgrade = master.status()["instance_id"], self.begin_upgrade(master)
            self.broker.push("default", ["between"])
            master.until(lambda: len(self.journal()) == 2, "a job while there is no master")
            self.assertIn("upgraded from version 1 to 2: 2 workers replaced", self.end_upgrade(upgrade))
            status = master.status()
            self.assertEqual(
                (status["pid"], status["instance_id"], status["engine_version"]), (master.pid, instance, "2")
            )
            master.until_running(2, but=old)
            master.do("upgrade")
            master.until(
                lambda master=master, busy=busy: master.lane()["draining_pids"] == [busy], "one old worker"
            )
            (self.here / "hold-job").unlink()
            master.until(lambda busy=busy: not psutil.pid_exists(busy), "the old worker to be reaped")
            master.until_logged("ended long", 3000)
            self.assertIn("ended between", master.log())
            self.assertEqual([job for job, _ in self.journal()], ["long", "between"])
            # Its own two workers, a watchdog, and with prefork one server.
            master.until(
                lambda master=master, n=3 + prefork: len(master.descendants()) + 1 == n, "old helpers to go"
            )
            master.do("terminate", "--wait")
            self.assertEqual((master.exit_status(), master.descendants()), (0, []))
            for name in ("journal", "in-between"):
                (self.here / name).unlink()

    def test_the_job_of_a_worker_that_dies_in_between_is_handed_back(self):
        master, _, busy = self.in_a_long_job(prefork=True)
        upgrade = self.begin_upgrade(master)
        os.kill(busy, signal.SIGKILL)
        self.end_upgrade(upgrade)
        master.until_logged("handed back 1 job")
        master.until(lambda: len(self.journal()) == 2, "its second try")

    def test_what_the_old_master_counted_is_not_counted_again(self):
        master, _, _ = self.in_a_long_job()
        self.broker.push("default", range(5))
        master.until(lambda: master.lane()["succeeded"] == 5, "five jobs")
        master.do("upgrade")
        (self.here / "hold-job").unlink()
        master.until(lambda: master.lane()["succeeded"], "the long job")
        self.assertEqual(master.lane()["succeeded"], 1)

    def test_the_history_counts_each_job_once_though_they_flow_throughout(self):
        (self.here / "jobs.py").write_text("import time\ndef handle(job): time.sleep(0.02)")
        master = self.serve({"jobs": fixed(["queen-worker", "jobs:handle"], 2)})
        master.until_ready(2)
        self.broker.push("default", range(400))
        master.do("upgrade")
        master.until(lambda: not self.broker.depth("default", "test")["pending"], "the jobs")
        master.do("terminate", "--wait")
        self.assertRegex(master.do("jobs"), r"\b400\b")

    def test_a_held_kind_stays_held_and_old_workers_that_stay_still_hear_of_it(self):
        shop = PythonShop(self.here, self.broker, max_processes=1, tries=1)
        master = self.launch().until_started()
        old = master.until_ready(1)
        shop.break_service()
        shop.push([{}] * 40)
        master.until(lambda: master.lane()["brake"], "the brake")
        master.do("upgrade")
        self.assertTrue(master.lane()["brake"])
        old = master.until_ready(1, but=old)
        (self.here / "shop_jobs.py").write_text("raise SystemExit(3)")
        self.assertEqual(master.ctl("upgrade").returncode, 1)
        shop.mend_service()
        master.do("continue", "jobs")
        master.until(lambda: not shop.pending(), "the held jobs")
        self.assertEqual({each.pid for each in shop.finished()}, set(old))
        self.assertLess(shop.dead(), 10)

    def test_a_grown_pool_keeps_its_size_and_a_full_master_its_limit(self):
        self.broker.push("default", range(100))
        quick = {"balance_max_shift": 4, "strategy": "size", "target_jobs_per_process": 1}
        master = self.serve({"jobs": pool(puppet(), max_processes=4, **quick)}, process_limit=4)
        old = master.until_ready(4)
        self.configure(
            {"jobs": pool(puppet(), max_processes=4, **quick | {"balance_max_shift": 1})}, process_limit=4
        )
        before = len(master.log())
        master.do("upgrade")
        master.until_running(4, but=old)
        alive = 4
        for line in master.log()[before:].splitlines():
            alive += ("worker started" in line) - ("worker left" in line)
            self.assertIn(alive, (3, 4), master.log())

    def test_old_workers_stay_if_the_new_ones_crash(self):
        master = self.serve({"jobs": fixed(puppet(), 2)})
        old = master.until_ready(2)
        (self.here / "crash").write_text("3")
        self.assertRegex(master.ctl("upgrade").stderr, "from version 1 to 2, but a new worker .* status 3")
        self.assertEqual(master.until_running(2), old)

    def test_new_workers_get_the_first_limit_on_files_and_no_blocked_signal(self):
        require_linux("/proc")
        self.configure({"jobs": fixed()})
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        master = self.launch(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, hard)))
        old = master.until_running(1)
        files = psutil.Process(master.pid).num_fds
        master.do("upgrade")
        had = files()
        master.do("upgrade")
        [worker] = map(psutil.Process, master.until_running(1, but=old))
        self.assertEqual((worker.rlimit(resource.RLIMIT_NOFILE)[0], worker.num_fds()), (200, 3))
        self.assertRegex(Path(f"/proc/{worker.pid}/status").read_text(), r"SigBlk:\s0+\n")
        self.assertNotIn("QUEEN_SUPERVISOR_HANDOVER_FD", worker.environ())
        master.until(lambda: files() <= had, "no descriptor to be left over")


class OutsideTests(UpgradeCase):
    def test_probes_see_nothing_and_no_second_master_gets_in(self):
        master = self.serve({"jobs": fixed(puppet(), 2)}, http={"listen": "127.0.0.1:0"})
        master.until_ready(2)
        master.until(lambda: master.ctl("status", "--check-capacity").returncode == 0, "readiness")
        client, codes, done = Client(master), [], threading.Event()

        def probe():
            while not done.wait(0.02):
                codes.append(None)
                codes[-1] = client.anonymous("/readyz?capacity").code, master.status()["ready"]

        (prober := threading.Thread(target=probe)).start()
        self.addCleanup(done.set)
        upgrade = self.begin_upgrade(master)
        second = self.launch()
        self.assertEqual(second.exit_status(), 1)
        self.assertIn("another master", second.log())
        self.assertIn("upgraded", self.end_upgrade(upgrade))
        done.set()
        prober.join()
        self.assertEqual(set(codes), {(200, True)})
        self.assertNotIn("recorded no stop", master.log())

    def test_an_incident_that_goes_on_is_not_announced_again(self):
        hook, gateway = (
            Endpoint.start(self, lambda _: answer(200, b"ok")),
            Gateway.start(self, self.broker.url),
        )
        gateway.refuse()
        write_config(self.here, gateway.url, {"jobs": fixed(puppet())}, notify={"url": hook.url})
        master = self.launch().until_started()
        master.until(lambda: hook.requests, "the message")
        master.do("upgrade")
        master.until(lambda: master.do("history").count("gives no depth") == 2, "the new master's record")
        self.assertEqual(master.ctl("restart", "nothing").returncode, 1)
        master.until(lambda: b"deploy_refused" in hook.requests[-1].body, "a later message")
        self.assertEqual(sum(b"depth_unknown" in request.body for request in hook.requests), 1)

    def test_a_stop_signal_in_between_drains_the_workers(self):
        master = self.serve({"jobs": fixed(puppet())})
        [worker] = master.until_ready(1)
        upgrade = self.begin_upgrade(master)
        master.signal(signal.SIGTERM)
        self.end_upgrade(upgrade)
        self.assertEqual((master.exit_status(), master.status()["state"]), (0, "stopped"))
        self.assertTrue((self.here / f"term-{worker}").exists())

    def test_so_does_one_that_comes_while_the_old_master_waits_for_a_stalled_log(self):
        self.configure({"jobs": fixed(puppet("flood=lines"), output="tagged")})
        master = self.launch(stdout=subprocess.PIPE, program=[self.install()]).until_started()
        master.until(lambda: master.status()["log_lines_dropped"], "the log to fill")
        command = [BIN / "queen-ctl", "upgrade", "--state-directory", master.state]
        with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL):
            own = psutil.Process(master.pid)
            master.until(lambda: len(own.children()) > 2, "the check")
            master.until(lambda: len(own.children()) == 2, "its end")
            master.signal(signal.SIGTERM)
            self.assertEqual(master.exit_status(), 0)

    def test_the_watchdog_is_on_guard_in_between_and_afterwards(self):
        for finish in (False, True):
            master = self.serve({"jobs": fixed(puppet("busy"))})
            [worker] = master.until_ready(1)
            upgrade = self.begin_upgrade(master)
            if finish:
                self.end_upgrade(upgrade)
            (self.here / "in-between").unlink()
            (self.here / f"term-{worker}").unlink(missing_ok=True)
            master.signal(signal.SIGKILL)
            master.until((self.here / f"term-{worker}").exists, "the watchdog's signal")
            self.assertTrue(is_alive(worker))
            master.close()

    def test_it_applies_http_and_log_format_and_keeps_the_orders(self):
        pools = {"jobs": fixed(puppet()), "held": fixed(puppet(), queues=["held"])}
        master = self.serve(pools)
        master.do("pause", "held")
        master.do("pause")
        self.configure(pools, http={"listen": "127.0.0.1:0"}, log_format="json")
        self.assertIn("run queen-ctl upgrade", master.ctl("reload").stderr)
        master.do("upgrade")
        self.assertEqual(Client(master).ask("/api/status").json()["state"], "paused")
        master.until_logged('"event":"upgrade"')
        master.do("continue")
        master.do("reload")
        master.until_running(1, "jobs")
        self.assertEqual(master.lane("held")["starts"], 0)

    def test_whatever_is_bad_the_old_master_carries_on(self):
        pools = {"jobs": fixed(puppet(), env={"PASSWORD": "hunter22"})}
        master = self.serve(pools)
        workers = master.until_ready(1)

        def assertRefused(words):
            done = master.ctl("upgrade")
            self.assertEqual(
                (done.returncode, master.pids(), master.status()["engine_version"]), (1, workers, "1")
            )
            self.assertRegex(done.stderr, f"(?s){words}.*carries on as version 1")

        with socket.create_server(("127.0.0.1", 0)) as taken:
            for top, words in (
                ({"poll_intervall": 1}, "did you mean poll_interval"),
                ({"state_directory": "elsewhere"}, "a change of state_directory"),
                ({"http": {"listen": f"127.0.0.1:{taken.getsockname()[1]}"}}, "cannot serve HTTP"),
            ):
                self.configure(pools, **top)
                assertRefused(words)
        self.configure(pools)
        for text, words in (
            ("#!{python}\nimport no_such_module", "No module named 'no_such_module'"),
            ("#!{python}\nimport argparse; argparse.ArgumentParser().parse_args()", "too old"),
            ("#!/no/such/python", "cannot be run"),
            ("#!/bin/sh", "ended with status 0"),
        ):
            self.install(text=text)
            assertRefused(words)
        self.assertNotIn("hunter22", master.log())

    def test_under_twistd(self):
        self.configure({"jobs": fixed(puppet())})
        master = self.launch(program=TWISTD).until_started()
        old = master.until_ready(1)
        master.do("upgrade")
        master.until_running(1, but=old)
        master.do("terminate")
        self.assertEqual(master.exit_status(), 0)

    def test_as_pid_1(self):
        require_root("a pid namespace")
        unshare = (require("unshare", "apt-get install util-linux"), "--pid", "--fork", "--mount-proc")
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            self.skipTest("this host allows no pid namespace")
        master = self.serve({"jobs": fixed(puppet(), 2)}, before=unshare)
        old = master.until_ready(2)
        master.do("upgrade")
        master.until_running(2, but=old)
        self.assertEqual((master.status()["pid"], master.status()["engine_version"]), (1, "2"))
        psutil.Process(master.pid).children()[0].terminate()
        self.assertEqual(master.exit_status(), 0)


class ReleaseTests(ReleaseCase):
    def test_it_keeps_the_last_good_release_whatever_the_link_points_to(self):
        self.release("40")
        master = self.launch("--config", "current/queen.toml").until_started()
        master.until_ready(2)
        self.release("41")
        master.do("restart")
        old = master.until_ready(2)
        (self.release("42") / "queen.toml").write_text("not TOML")
        self.assertEqual(master.ctl("restart").returncode, 1)
        self.assertIn("release 41 runs", master.do("upgrade"))
        self.assertEqual(self.homes(master.until_running(2, but=old)), {"41"})
        status = master.status()
        self.assertEqual((status["refused"]["release"], status["previous_release"]), ("42", "40"))
        self.assertNotIn("deploying it", master.log())


class FormatTests(ConfigCase):
    def test_the_first_format_is_still_read(self):
        handover = decode((ROOT / "tests/examples/handover-1.json").read_bytes(), Handover)
        [worker], [server], [output] = handover.workers, handover.servers, handover.outputs
        self.assertEqual((server.workers, output.pid), ([worker.pid], server.pid))
        self.assertEqual((worker.queue.pool, handover.written.pools["jobs"].prefork), ("jobs", True))
        self.assertTrue(handover.reports[worker.id].startswith(b"idle"))

    def test_a_configuration_crosses_unchanged(self):
        for config in (
            self.json(example("full")),
            self.toml(
                "[supervisors.a]\ncommand = ['work']\nconsumer_group='g'\nbackoff = [0.5, 2]\nenv.A = '${A}'",
                A="é",
            ),
        ):
            handover = Handover(1, "1", self.toml_source(""), config, {})
            self.assertEqual(decode(encode(handover), Handover), handover)
