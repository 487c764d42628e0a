"""Real `queue:work` processes under `twistd -n queen`, configured by the application's export."""

import shutil

import psutil

from tests.laravel.case import LaravelCase
from tests.laravel.workers import PREFETCH
from tests.support.laravel import INVOICES, ORDERS, LaravelApp
from tests.support.master import is_alive
from tests.support.readers import check_status
from tests.support.releases import point


class WithoutListenerTests(LaravelCase):
    listener = False

    def test_a_burst_grows_the_pool_and_it_shrinks_after(self):
        master = self.supervise({"strategy": "time", "target_clear_seconds": 2})
        jobs = self.app.push("default", 40, 0.2)
        master.until_running(4)
        check_status(master.status())
        self.assertRanOnce(jobs)
        master.until_running(1)
        self.assertTrue(0.2 <= master.lane()["runtime_seconds"] < 1)
        self.assertEqual(master.lane()["reporting"], self.listener)

    def test_so_it_does_with_prefetch(self):
        master = self.supervise(connections=PREFETCH)
        jobs = self.app.push("default", 120, 0.1)
        master.until_running(4)
        self.assertRanOnce(jobs)
        self.assertEqual({each.attempt for each in self.app.started()}, {1})
        master.until_running(1)

    def test_pause_and_terminate_let_the_job_in_hand_finish(self):
        master = self.supervise()
        first = self.begin_long_job()
        master.do("pause")
        waiting = self.app.push("default", 1)
        self.end_long_job()
        master.until(lambda: not is_alive(first.pid), "the drain")
        self.assertEqual([each.id for each in self.app.finished()], [first.id])
        (self.here / "go").unlink()
        master.do("continue")
        second = self.begin_long_job()
        master.do("terminate")
        self.end_long_job()
        self.assertEqual((master.exit_status(), master.descendants()), (0, []))
        self.assertRanOnce([first.id, *waiting, second.id])

    def test_maintenance_mode_is_named_and_is_no_fault(self):
        master = self.supervise()
        self.run_one()
        self.app.do("down")
        master.until(lambda: master.lane()["held"], "maintenance mode")
        self.assertIn("maintenance mode", master.do("status", "--check"))

    def test_a_good_release_is_accepted_in_maintenance_mode_with_max_time(self):
        master = self.supervise({"max_time": 3600})
        self.run_one()
        self.app.do("down")
        master.do("restart")
        self.app.do("up")
        self.run_one()

    def test_memory_and_timeout_exits_are_no_crashes(self):
        master = self.supervise({"memory": 32, "max_processes": 1, "balance_max_shift": 1})
        self.app.push("default", 1, allocate=40)
        self.app.push("default", 1, 30, timeout=1, tries=1)
        master.until(lambda: master.lane()["exits"] == {"memory": 1, "timeout": 1}, "both exits")
        self.run_one()
        self.assertEqual(master.lane()["restart_failures"], 0)


class WithListenerTests(WithoutListenerTests):
    listener = True

    def test_a_toml_file_over_the_export_gives_the_wait_strategy(self):
        (self.here / "queen.toml").write_text('[laravel]\n[supervisors.jobs]\nstrategy = "wait"\n')
        master = self.supervise()
        jobs = self.app.push("default", 8, 0.5)
        master.until_running(4)
        self.assertRanOnce(jobs)
        [settings] = master.status()["configuration"]["supervisors"]
        self.assertEqual((settings["strategy"], settings["scaling_strategy"]), ("time", "wait"))


class WakeTests(LaravelCase):
    def test_a_sleeping_worker_is_woken_for_a_job(self):
        master = self.supervise({"sleep": 50, "max_processes": 1, "balance_max_shift": 1})
        master.until_ready(1)
        for _ in range(3):
            self.run_one()


class OutageTests(LaravelCase):
    def check_outage(self, **options):
        master, down = self.supervise(**options), self.here / "down"
        self.run_one()
        down.touch()
        mails = self.app.push("default", 40, name="Mail", throw_while=down)
        orders = self.app.push("default", 40, name="Order")

        def ended():
            return {each.id for each in self.app.finished()} | set(self.app.failed())

        master.until(lambda: ended() >= set(orders), "the orders")
        master.until(lambda: any(kind["held"] for kind in master.lane()["kinds"]), "the hold")
        down.unlink()
        master.until(lambda: ended() >= set(mails), "the mails", timeout=60)
        self.assertLessEqual(len(self.app.failed()), 4)
        self.assertEqual(master.lane()["problems"], [])

    def test_one_kinds_outage_costs_few_of_its_jobs_and_stops_no_others(self):
        self.check_outage()

    def test_so_it_is_with_prefetch(self):
        self.check_outage(connections=PREFETCH)


class LeavingTests(LaravelCase):
    def test_a_job_that_watches_for_the_signal_is_told_and_a_plain_ones_sleep_stays_whole(self):
        master = self.supervise({"min_processes": 3})
        master.until_ready(3)
        [early] = self.app.push("default", 1, watch=True)
        [late] = self.app.push("default", 1, until=self.here / "go", watch=True)
        [plain] = self.app.push("default", 1, sleep=4)
        master.until(lambda: len(self.app.started()) == 3, "all three")
        master.do("pause")
        master.until(lambda: early in [each.id for each in self.app.finished()], "the one that watched")
        self.end_long_job()
        self.assertRanOnce([early, late, plain])
        self.assertGreaterEqual(next(each.slept for each in self.app.finished() if each.id == plain), 4)


class HandlerTests(LaravelCase):
    def forked(self, prefork, **server):
        """For each queue, whether the worker that served it came from a fork server."""
        handlers = {"orders": ORDERS, "bills": INVOICES}
        pools = {"events": {"handlers": handlers, "min_processes": 2}, "jobs": {}}
        settings = {"poll_interval": 1, "prefork": prefork}
        self.app = LaravelApp(self.here, self.broker.url, pools=pools, settings=settings, fork_server=server)
        self.master = self.launch().until_started()
        for queue in (*handlers, "default"):
            self.app.push(queue, 1)
        self.master.until(lambda: len(self.app.finished()) == 3, "each queue's job")
        done = self.app.finished()
        self.assertEqual({each.queue: each.handler for each in done}, handlers | {"default": None})
        return {each.queue: psutil.Process(each.pid).ppid() != self.master.pid for each in done}

    def test_spawned(self):
        self.assertEqual(set(self.forked(False).values()), {False})

    def test_forked_beside_queue_work_by_one_server(self):
        self.assertEqual(set(self.forked(True).values()), {True})
        self.assertEqual(self.master.log().count("the fork server is ready"), 1)

    def test_an_old_server_forks_only_queue_work(self):
        self.assertEqual(
            self.forked(True, versions=["v1"]), {"orders": False, "bills": False, "default": True}
        )
        self.assertEqual(self.master.log().count("cannot fork handlers"), 1)


class ReleaseCase(LaravelCase):
    prefork = False

    def release(self, name, **options):
        settings = {"state_directory": self.here / "state", "prefork": self.prefork}
        shared = {"folder": self.here / name, "journal": self.here / "journal"}
        self.app = self.application({"min_processes": 2}, settings, release=name, **shared, **options)
        point(self.here / "current", name)

    def setUp(self):
        self.release("one")
        self.master = self.launch("--artisan", self.here / "current" / "artisan").until_started()
        self.old = (self.master.until_ready if self.listener else self.master.until_running)(2)


class ReleaseTests(ReleaseCase):
    def test_switch_restart_delete_and_the_new_code_answers_while_an_old_job_finishes(self):
        long = self.begin_long_job()
        self.release("two")
        self.master.do("restart")
        self.master.until(lambda: self.master.lane()["draining_pids"] == [long.pid], "the idle one to leave")
        self.assertEqual(self.run_one().release, "two")
        self.end_long_job()
        self.master.until(lambda: not is_alive(long.pid), "the old worker to leave")
        shutil.rmtree(self.here / "one")
        self.assertEqual(self.run_one().release, "two")
        self.assertEqual([each.release for each in self.app.finished() if each.id == long.id], ["one"])

    def test_a_release_that_cannot_boot_is_rolled_back(self):
        self.release("two", crash_at_boot=True)
        done = self.master.ctl("restart")
        self.assertEqual((done.returncode, self.master.pids()), (1, self.old))
        self.assertIn("exited with status 1", done.stderr)
        self.master.do("scale", "jobs", "--min", "3")
        self.master.until_ready(3)
        self.assertEqual(self.run_one().release, "one")

    def test_a_master_whose_release_is_gone_exports_again(self):
        self.release("two")
        shutil.rmtree(self.here / "one")
        self.master.until_running(2, but=self.old)
        self.master.until(lambda: not any(map(is_alive, self.old)), "the old workers to leave")
        self.assertEqual(self.run_one().release, "two")


class PreforkedReleaseTests(ReleaseTests):
    prefork = True


class QueueRestartTests(ReleaseCase):
    def until_both_work(self):
        """A worker that is still booting would miss the command."""
        self.app.push("default", 2, until=self.here / "go")
        self.master.until(lambda: len(self.app.started()) == 2, "both workers")
        self.end_long_job()

    def test_queue_restart_starts_no_worker_on_the_old_release(self):
        self.until_both_work()
        self.release("two")
        self.app.do("queue:restart")
        self.master.until_logged("release two runs")
        self.master.until(lambda: self.master.status()["releases"] == {"two": 2}, "the old workers to leave")
        self.assertEqual((self.run_one().release, self.master.lane()["starts"]), ("two", 4))

    def test_queue_restart_onto_a_release_whose_jobs_fail_brings_the_old_one_back(self):
        self.until_both_work()
        self.release("two", broken=True)
        self.app.push("default", 300, 0.05)
        self.app.do("queue:restart")
        self.master.until_logged("release two was refused")
        self.master.until(lambda: self.master.status()["releases"] == {"one": 2}, "the old release")
        self.assertEqual(self.master.log().count("deploying it"), 1)


class ForkedQueueRestartWithoutProviderTests(QueueRestartTests):
    prefork, listener = True, False
