"""The master against a broker: scaling, watching, failover and secrets."""

import psutil

from tests.support.endpoint import Endpoint, answer, depth_of
from tests.support.gateway import Gateway
from tests.support.https import Authority
from tests.support.master import MasterCase, is_alive, pool, puppet

SECRET = "s3cr3t-t0ken"


class DepthTests(MasterCase):
    def test_a_push_wakes_a_pool_at_zero_long_before_the_poll(self):
        self.broker.push("default", [1], partition="known")
        leased = self.broker.request(
            "GET", "/api/v1/pop/queue/default?consumerGroup=test&autoAck=true&subscriptionMode=all"
        )
        self.assertEqual(len(leased[1]["messages"]), 1)
        master = self.start({"jobs": pool(min_processes=0)}, poll_interval=600)
        master.until(lambda: self.broker.stats()["parked"]["fetch"], "the watch")
        self.assertEqual(master.pids(), [])
        self.broker.push("default", [2], partition="known")
        master.until_running(1)

    def test_a_queue_of_ten_thousand_partitions_is_watched_and_its_totals_are_used(self):
        self.broker.push("default", range(10_000), partitions=10_000)
        master = self.start({"jobs": pool(max_processes=2)})
        master.until(lambda: self.broker.stats()["parked"]["fetch"], "the watch")
        master.until_running(2)
        self.assertEqual(master.lane()["depth"], 10_000)

    def test_a_broker_that_is_short_of_memory_is_named_as_the_cause(self):
        self.broker.set_conditions(memory_percent=85)
        master = self.start({"jobs": pool()})
        master.until_logged("HTTP 503, the broker is short of memory (memory_pressure)")
        self.broker.set_conditions(memory_percent=0)
        master.until_logged("depth is known again")

    def test_a_job_whose_lease_expires_is_taken_up_by_a_pool_that_had_no_worker(self):
        (self.here / "shop.py").write_text("def handle(job): pass")
        self.broker.push("default", [1])
        _, leased = self.broker.request(
            "GET", "/api/v1/pop/queue/default?consumerGroup=test&leaseSeconds=3&subscriptionMode=all"
        )
        self.assertEqual(len(leased["messages"]), 1)
        master = self.start({"jobs": pool(["queen-worker", "shop:handle"], min_processes=0)})
        master.until(lambda: not self.broker.depth("default", "test")["pending"], "the job's end")

    def test_event_driven_watches_the_stripes(self):
        self.broker.push("other", [1])
        self.broker.request("GET", "/api/v1/pop/queue/default?consumerGroup=test")
        master = self.start(
            {"jobs": pool(min_processes=0, strategy="size")}, poll_interval=600, event_driven=True
        )
        master.until(lambda: self.broker.stats()["parked"]["fetch"], "the watch")
        self.broker.push("default", [1], partition="laravel-0063")
        master.until_running(1)

    def test_an_outage_keeps_the_size_replaces_workers_and_ends_by_itself(self):
        gateway = Gateway.start(self, self.broker.url)
        self.broker.push("default", range(3))
        master = self.start({"jobs": pool(puppet(), min_processes=0)}, gateway.url)
        pids = master.until_ready(3)
        gateway.refuse()
        master.until(lambda: master.lane()["depth"] is None, "unknown depth")
        self.assertIn("depth is unknown (connection refused)", master.ctl("status", "--check").stderr)
        psutil.Process(pids[0]).kill()
        master.until_running(3, but=pids[:1])
        self.assertTrue(all(map(is_alive, pids[1:])))
        gateway.restore()
        master.until_logged("depth is known again")
        self.assertEqual(master.log().count("depth is unknown"), 1)

    def test_a_silent_endpoint_is_passed_over(self):
        gateway = Gateway.start(self, self.broker.url)
        gateway.hang()
        self.broker.push("default", range(2))
        master = self.start({"jobs": pool()}, [gateway.url, self.broker.url], http_timeout=600)
        master.until_running(2)
        self.assertEqual([each["healthy"] for each in master.status()["endpoints"]], [False, True])

    def test_https_needs_a_trusted_certificate(self):
        authority = Authority(self.here)
        endpoint = Endpoint.start(
            self, lambda request: depth_of(4), tls=authority.server_context("localhost")
        )
        url = endpoint.url.replace("127.0.0.1", "localhost")
        self.configure({"jobs": pool(strategy="size")}, url)
        doubting = self.launch()
        doubting.until_logged("TLS failed")
        doubting.do("terminate", "--wait")
        trusting = self.launch(env={"SSL_CERT_FILE": str(authority.path)}).until_started()
        trusting.until(lambda: trusting.lane()["depth"] == 4, "the depth")

    def test_credentials_are_sent_and_never_shown(self):
        endpoint = Endpoint.start(self, lambda request: answer(401, {"error": str(request.headers)}))
        connection = {"bearer_token": SECRET, "headers": {"X-Key": SECRET}}
        master = self.start({"jobs": pool()}, endpoint.url, connection=connection)
        master.until_logged("HTTP 401, check the bearer token")
        sent = endpoint.requests[0].headers
        self.assertEqual((sent["authorization"], sent["x-key"]), (f"Bearer {SECRET}", SECRET))
        lines = [" ".join(psutil.Process(pid).cmdline()) for pid in master.until_running(1)]
        shown = [master.log(), master.do("status", "--json"), master.do("explain"), *lines]
        self.assertNotIn(SECRET, "".join(shown))
