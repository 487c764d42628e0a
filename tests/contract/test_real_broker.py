"""The product's main job on upstream's broker, with a real master and real workers."""

import base64
import hmac
import json
import os
import signal
import time

from tests.support.broker import RealBroker
from tests.support.master import MasterCase, fixed
from tests.support.readers import check_status
from tests.support.shops import LaravelShop, PythonShop


class RealBrokerCase(MasterCase):
    def setUp(self):
        self.broker = RealBroker.start(self)

    def until_lane(self, condition, what):
        return self.master.until(lambda: condition(lane := self.master.lane()) and lane, what, timeout=60)


class MainJob:
    def open(self, **keys):
        self.shop = self.Shop(self.here, self.broker, {"poll_interval": 1}, **keys)
        self.master = self.launch().until_started()

    def assertRanOnce(self, jobs):
        self.master.until(lambda: not self.shop.pending(), "an empty queue", timeout=60)
        for records in self.shop.started(), self.shop.finished():
            self.assertEqual(sorted(each.id for each in records), sorted(jobs))

    def test_a_burst_grows_the_pool_and_each_job_runs_once_and_the_pool_shrinks(self):
        self.open(strategy="wait", max_processes=4, scale_down_delay=1, balance_cooldown=1)
        jobs = self.shop.push([{"until": str(self.here / "go")}] * 200)
        lane = self.until_lane(lambda lane: lane["busy"] == 4, "four busy workers")
        check_status(self.master.status())
        self.assertEqual((lane["depth"], lane["dead_letters"]), (200, 0))
        (self.here / "go").touch()
        self.assertRanOnce(jobs)
        lane = self.until_lane(lambda lane: lane["running"] == 1 and not lane["depth"], "one worker")
        self.assertEqual((lane["succeeded"], lane["failed"], lane["troubles"]), (200, 0, []))
        self.assertEqual(self.master.log().count("this broker has no watch"), 1)
        self.assertNotIn("URL", self.master.log())

    def test_a_job_that_kills_its_worker_has_its_tries_and_its_partition_goes_on(self):
        self.open(max_processes=1, tries=3)
        killer, sound = self.shop.push([{"kill": True}, {}], partitions=1)
        self.until_lane(lambda lane: lane["succeeded"] and lane["dead_letters"], "both jobs to end")
        self.assertEqual([each.id for each in self.shop.started()], [killer] * 3 + [sound])
        self.assertEqual(self.master.lane()["dead"], 1)

    def test_a_worker_that_dies_while_the_brokers_database_is_down_has_its_job_handed_back(self):
        self.open(max_processes=1, retry_after=600)
        self.shop.push([{"until": str(self.here / "go")}])
        [first] = self.master.until(self.shop.started, "the job")
        with self.broker.postgres.crashed():
            os.kill(first.pid, signal.SIGKILL)
            self.master.until_logged("cannot hand back")
        self.master.until(lambda: len(self.shop.started()) == 2, "its second try, long before the lease ends")


class PythonTests(MainJob, RealBrokerCase):
    Shop = PythonShop

    def test_a_crash_of_the_brokers_database_runs_no_finished_job_again(self):
        self.open(min_processes=4, max_processes=4, retry_after=600)
        jobs = self.shop.push([{"until": str(self.here / "go")}] * 100)
        self.master.until(lambda: len(self.shop.started()) == 4, "four jobs")
        with self.broker.postgres.crashed():
            (self.here / "go").touch()
            self.master.until_logged("cannot acknowledge", times=4)
        self.assertRanOnce(jobs)


class LaravelTests(MainJob, RealBrokerCase):
    Shop = LaravelShop


class TokenTests(MasterCase):
    def token(self, role):
        def encoded(content):
            return base64.urlsafe_b64encode(content).rstrip(b"=")

        parts = {"alg": "HS256", "typ": "JWT"}, {"sub": "shop", "role": role, "exp": int(time.time()) + 600}
        signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
        return b".".join((signed, encoded(hmac.digest(b"s" * 32, signed, "sha256")))).decode()

    def test_a_read_only_token_scales_and_counts_but_is_named_when_it_cannot_hand_back(self):
        self.broker = RealBroker.start(self, JWT_ENABLED="true", JWT_SECRET="s" * 32)
        lease = json.dumps({"transactionId": "t", "partitionId": "p", "leaseId": "l"})
        dies = ["sh", "-c", 'echo "$0" > "$QUEEN_SUPERVISOR_REPORT_FILE.leases"; exit 1', lease]
        master = self.start({"jobs": fixed(dies)}, connection={"bearer_token": self.token("read-only")})
        master.until_logged("read_bearer_token")
        master.until(lambda: (master.lane()["depth"], master.lane()["dead_letters"]) == (0, 0), "the reads")
