"""Jobs that fail or kill their worker, under a real master with real Python and Laravel workers."""

import os
import signal

from queen.supervisor.laravel import provider_source
from tests.support.master import MasterCase, pool, puppet, write_config
from tests.support.shops import GROUP, QUEUE, LaravelShop, PythonShop

TOKEN = "tk-5f1c9a7e33b04d"


class ShopCase(MasterCase):
    def open(self, top=None, **keys):
        self.shop = self.Shop(self.here, self.broker, {"poll_interval": 1, **(top or {})}, **keys)
        self.master = self.launch().until_started()

    def until_lane(self, condition, what):
        return self.master.until(lambda: condition(lane := self.master.lane()) and lane, what)

    def checks(self):
        """Whether it is live, ready and at full capacity."""
        flags = ("--check-liveness", "--check", "--check-capacity")
        return [not self.master.ctl("status", flag).returncode for flag in flags]

    def until_braked(self, jobs, error="The database is down."):
        self.shop.break_service(error)
        self.shop.push([{}] * jobs)
        return self.until_lane(lambda lane: lane["brake"], "the brake")

    def begin_job(self):
        [job] = self.shop.push([{"until": str(self.here / "go")}])
        return self.master.until(lambda: [each for each in self.shop.started() if each.id == job], "a job")[0]


class ReportingTests:
    def test_an_outage_is_braked_and_no_job_is_lost_to_it(self):
        self.open({"connection": {"bearer_token": TOKEN}}, max_processes=2)
        self.until_braked(100, f"Refused {TOKEN} today.")
        self.assertEqual(self.checks(), [True, True, False])
        told = [self.master.do(*words) for words in (["status"], ["status", "--json"], ["explain"])]
        told += [
            line
            for line in self.master.log().splitlines()
            if "jobs are failing" in line and "brake holds" in line
        ]
        self.assertEqual([("Refused" in text, TOKEN in text) for text in told], [(True, False)] * 4)

        self.shop.mend_service()
        self.master.until_logged("jobs succeed again, so the brake is lifted")
        # A job that Laravel has set aside on a timer is in no queue meanwhile.
        self.master.until(lambda: len(self.shop.finished()) >= 100 and not self.shop.pending(), "every job")
        self.assertEqual((len(self.shop.finished()), self.shop.dead()), (100, 0))

    def test_continue_lets_bad_jobs_fail_and_each_try_is_counted_once(self):
        self.open(max_processes=1, tries=1)
        self.until_braked(300)
        self.assertLess(self.shop.dead(), 50)
        self.master.do("continue", "jobs")
        lane = self.until_lane(lambda lane: lane["dead"] == 300, "every job to fail")
        self.assertEqual((lane["brake"], lane["succeeded"], lane["failed"]), (None, 0, 300))
        self.assertEqual(self.checks(), [True, True, False])

    def test_a_killed_job_is_named_and_handed_back(self):
        self.open(max_processes=1)
        self.master.until_ready(1)
        self.assertRegex(self.master.do("workers"), r"jobs +default +\d+ +idle")
        first = self.begin_job()
        self.assertRegex(self.master.do("workers"), rf"{first.pid} +busy .* {self.shop.job_name} +{first.id}")
        os.kill(first.pid, signal.SIGKILL)
        self.master.until_logged(f"SIGKILL inside job {self.shop.job_name} ({first.id})")
        self.master.until_logged("handed back 1 job")
        self.master.until(lambda: len(self.shop.started()) == 2, "its second try")
        self.assertIn("(try 2)", self.master.do("workers"))

    def test_a_worker_killed_between_jobs_has_nothing_to_hand_back(self):
        self.open(max_processes=1)
        self.shop.push([{}])
        [pid] = self.until_lane(lambda lane: lane["succeeded"] and not lane["depth"], "a job")["pids"]
        os.kill(pid, signal.SIGKILL)
        self.master.until_ready(1, but=[pid])
        self.assertNotRegex(self.master.log(), "handed back|inside")
        self.assertEqual((self.master.lane()["succeeded"], len(self.shop.started())), (1, 1))

    def test_a_job_that_kills_its_workers_uses_its_own_tries_and_its_partition_goes_on(self):
        self.open(max_processes=1)
        _, sound = self.shop.push([{"kill": True}, {}], partitions=1)
        lane = self.until_lane(lambda lane: lane["succeeded"] and lane["dead"], "both jobs to end")
        self.assertEqual((lane["exits"], lane["failed"], lane["restart_failures"]), ({"job": 3}, 3, 0))
        self.assertEqual([each.id for each in self.shop.finished()], [sound])

    def test_a_queue_of_nothing_but_such_jobs_is_braked_and_stays_ready(self):
        self.open(prefork=True, tries=1)
        self.shop.push([{"kill": True}] * 200)
        self.until_lane(lambda lane: lane["brake"] and lane["exits"].get("job", 0) > 4, "the first probes")
        self.assertEqual((self.checks(), self.master.lane()["restart_failures"]), ([True, True, False], 0))

    def test_a_timeout_names_its_job(self):
        self.open(max_processes=1, timeout=1, tries=1)
        [job] = self.shop.push([{"seconds": 30}])
        self.master.until_logged(f"after job {self.shop.job_name} ({job}) passed its timeout")
        lane = self.until_lane(lambda lane: lane["failures"], "the failure")
        self.assertEqual((lane["failed"], lane["dead"], lane["failures"][0]["id"]), (1, 1, job))


class PythonTests(ReportingTests, ShopCase):
    Shop = PythonShop

    def test_an_outage_that_stops_every_partition_within_one_tick_is_braked(self):
        self.open(max_processes=1, concurrency=16, backoff=600)
        self.shop.push([{"seconds": 0.02}] * 5000, partitions=32)
        self.until_lane(lambda lane: lane["succeeded"], "jobs to flow")
        self.shop.break_service()
        self.until_lane(lambda lane: lane["brake"], "the brake")

    def test_dead_letters_are_listed_and_run_again(self):
        self.open(tries=1)
        self.shop.break_service()
        [job] = self.shop.push([{}])
        self.master.until(self.shop.dead, "a dead letter")
        self.assertRegex(self.master.do("failed", "jobs"), rf"{job} .* The database is down")
        self.shop.mend_service()
        self.master.do("retry", "jobs", "--all")
        self.master.until(self.shop.finished, "the job to run again")

    def test_workers_that_serve_two_queues_do_not_give_one_the_wait_of_the_other(self):
        self.open(balance="off", queues=[QUEUE, "second"], max_processes=1)
        self.begin_job()
        self.master.until(lambda: self.master.lane(queue=QUEUE)["measured_wait_seconds"], "its own wait")
        self.shop.push([{}], queue="second")
        self.master.until(lambda: self.master.lane(queue="second")["depth"], "the second queue's job")
        self.assertEqual([lane["measured_wait_seconds"] for lane in self.master.lanes()], [None, None])


class LaravelTests(ReportingTests, ShopCase):
    Shop = LaravelShop

    def test_the_provider_that_is_printed_is_the_current_one(self):
        self.open()
        self.until_lane(lambda lane: lane["provider"] == "current", "the provider to be recognised")
        self.assertEqual(self.master.ctl("laravel-provider").stdout, provider_source())


class LaravelWithoutProviderTests(ShopCase):
    Shop = LaravelShop

    def test_probes_keep_the_pool_ready_and_end_the_brake(self):
        self.open(provider=False, max_processes=1, tries=0)
        starts = self.until_braked(50)["starts"]
        self.until_lane(lambda lane: lane["starts"] > starts + 1, "the first probes")
        self.assertEqual([self.checks() for _ in range(2)], [[True, True, False]] * 2)
        self.shop.mend_service()
        self.master.until_logged("jobs succeed again, so the brake is lifted")
        self.master.until(lambda: len(self.shop.finished()) == 50, "every job")

    def test_a_wait_for_a_dead_workers_lease_is_called_that(self):
        self.open(provider=False, max_processes=1)
        self.shop.push([{}, {"kill": True}, {}], partitions=1)
        lane = self.until_lane(lambda lane: lane["troubles"], "the wait to show")
        self.assertEqual((lane["troubles"][0]["code"], lane["busy"]), ("dead_worker_lease", 0))
        self.master.until(lambda: "waiting for a dead worker's lease" in self.master.do("status"), "the note")


class FleetTests(MasterCase):
    def host(self, command):
        keys = {"consumer_group": GROUP, "min_processes": 0, "max_processes": 4}
        folder = self.folder()
        write_config(folder, self.broker.url, {"jobs": pool(command) | keys}, http_timeout=1, coordination={})
        return self.launch(folder=folder).until_started()

    def test_a_host_that_cannot_boot_a_worker_gives_up_its_share(self):
        broken, sound = self.host(["false"]), self.host(puppet())
        self.broker.push(QUEUE, range(100), partitions=2)
        broken.until(lambda: broken.lane()["replicas"] == 2, "both hosts to be counted")
        sound.until(
            lambda: (lane := sound.lane())["replicas"] == 1 and lane["running"] == 2, "the whole share"
        )
        self.assertEqual(broken.ctl("status", "--check-capacity").returncode, 1)
