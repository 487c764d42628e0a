import json
import signal

from tests.support.gateway import Gateway
from tests.worker.case import WorkerCase
from tests.worker.tap import Tap


class OutageTests(WorkerCase):
    def setUp(self):
        super().setUp()
        self.gateway = Gateway.start(self, self.broker.url)

    def test_an_outage_is_published_and_ridden_out(self):
        self.gateway.refuse()
        worker = self.start(QUEEN_URLS=self.gateway.url.replace("//", "//shop:hunter2@"))
        name = f"exits/{worker.pid}.pop-failures"
        failures = self.wait(lambda: self.read(name), "the pop failures")
        self.assertEqual(json.loads(failures)["pid"], worker.pid)
        self.assertNotIn("hunter2", failures + self.read("log"))
        self.push("one")
        self.gateway.restore()
        self.wait_for("end", "one")
        self.assertEqual(self.read(name), "")

    def test_sigterm_ends_an_idle_worker_in_an_outage(self):
        self.gateway.refuse()
        worker = self.start(QUEEN_URLS=self.gateway.url)
        self.wait_for_log("cannot pop")
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assertEqual(list(self.exits.iterdir()), [])

    def test_the_next_endpoint_takes_over_in_mid_job(self):
        self.push("first", partition="only", until="gate")
        self.push("second", partition="only")
        worker = self.start("--max-jobs=2", QUEEN_URLS=f"{self.gateway.url},{self.broker.url}")
        self.wait_for("start", "first")
        self.gateway.refuse()
        self.release()
        self.assert_exits(worker, 0)
        self.assertEqual((self.names("start"), self.depth()["pending"]), (["first", "second"], 0))

    def test_an_acknowledgement_waits_for_the_broker_after_sigterm(self):
        worker = self.finish_a_job_in_an_outage()
        self.wait_for_log("cannot acknowledge")
        # The job's own timeout gives way to a bound on the acknowledgement.
        self.wait(lambda: self.report()[0] == "busy" and 90 < float(self.report()[4]) < 200, "the new bound")
        self.gateway.restore()
        self.assert_exits(worker, 0)
        self.assertEqual(self.depth()["pending"], 0)

    def test_an_acknowledgement_is_given_up_with_the_lease(self):
        self.assert_exits(self.finish_a_job_in_an_outage("--retry-after=1"), 0)
        self.assertIn("gave up acknowledging", self.read("log"))
        self.assertEqual(self.depth()["pending"], 1)

    def test_a_waiting_job_is_given_back_when_the_broker_returns(self):
        self.push("bad", exit=1)
        worker = self.start("--backoff=2", "--tries=2", QUEEN_URLS=self.gateway.url)
        self.wait(lambda: self.outcomes().get("backing_off"), "the backoff")
        self.gateway.refuse()
        worker.terminate()
        self.wait(lambda: not self.outcomes().get("backing_off"), "the worker to let go of it")
        self.gateway.restore()
        self.assert_exits(worker, 0)
        self.assert_exits(self.start("--tries=2", "--max-jobs=1"), 0)
        self.assertEqual((self.attempts("bad"), list(self.dead_letters())), ([1, 2], ["bad"]))

    def test_a_stuck_job_does_not_outlive_a_lease_that_cannot_be_renewed(self):
        self.push("stuck", until="never")
        self.push("bad", exit=1)
        flags = "--concurrency=2", "--timeout=2", "--retry-after=4", "--backoff=600"
        worker = self.start(*flags, QUEEN_URLS=self.gateway.url)
        self.wait(lambda: self.outcomes().get("backing_off") and self.attempts("stuck"), "both jobs")
        self.gateway.refuse()
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertIn("cannot be renewed, so this worker ends now", self.read("log"))

    def finish_a_job_in_an_outage(self, *flags):
        self.push("one", until="gate")
        worker = self.start(*flags, QUEEN_URLS=self.gateway.url)
        self.wait_for("start", "one")
        self.gateway.refuse()
        worker.terminate()
        self.release()
        return worker


class RefusalTests(WorkerCase):
    def setUp(self):
        super().setUp()
        self.tap = Tap(self, self.broker)

    def variables(self):
        return {**super().variables(), "QUEEN_URLS": self.tap.url}

    def accept_only(self, token):
        def refuse(path, headers):
            if headers["Authorization"] != f"Bearer {token}":
                return 401, {"error": f"bad {headers['Authorization']} for {headers['X-Key']}"}
            return None

        self.tap.refuse = refuse

    def test_a_refused_token_exits_1_and_is_not_logged(self):
        self.accept_only("right")
        worker = self.start(QUEEN_BEARER_TOKEN="secret-token", QUEEN_HEADERS='{"X-Key": "secret-key"}')
        self.assert_exits(worker, 1)
        self.assertIn("401: bad Bearer [redacted] for [redacted]", self.read("log"))
        self.assertNotIn("secret", self.read("log"))

    def test_a_token_file_is_waited_for_and_followed(self):
        self.accept_only("old")
        self.push("one", until="gate")
        worker = self.start("--max-jobs=1", QUEEN_BEARER_TOKEN_FILE="token")
        self.wait_for_log("cannot read the token file")
        (self.home / "token").write_text("old\n")
        self.wait_for("start", "one")
        (self.home / "token").write_text("new\n")
        self.accept_only("new")
        self.release()
        self.assert_exits(worker, 0)
        self.assertEqual(self.depth()["pending"], 0)

    def test_headers_and_token_files_follow_the_masters_rules(self):
        self.accept_only("right")
        (self.home / "token").write_text("\N{BYTE ORDER MARK}right\r\n")
        self.push("one")
        variables = {"QUEEN_BEARER_TOKEN_FILE": "token", "QUEEN_HEADERS": json.dumps({"X-City": "Zürich"})}
        self.assert_exits(self.start("--max-jobs=1", **variables), 0)
        self.assertEqual(self.tap.requests[0][1]["X-City"].encode("latin-1").decode(), "Zürich")

    def test_only_a_lease_that_has_ended_stops_an_acknowledgement(self):
        refusals = [(200, [{"success": False, "error": "ack flush failed"}])] * 2
        self.tap.refuse = lambda path, headers: refusals.pop() if refusals and "/ack" in path else None
        self.push("one")
        self.assert_exits(self.start("--max-jobs=1"), 0)
        self.assertEqual((self.tap.verdicts, self.depth()["pending"]), ([("completed", None)], 0))
        self.tap.refuse = lambda path, headers: None if "/pop" in path else (200, {"success": False})
        self.push("two")
        self.assert_exits(self.start("--max-jobs=1"), 0)
        self.assertIn("refused the verdict", self.read("log"))

    def test_passing_faults_are_retried(self):
        faults = [(503, {"error": "no leader"}), (429, {"error": "slow down"}), (200, ["not a pop"])]
        self.tap.refuse = lambda path, headers: faults.pop() if faults else None
        self.push("one")
        self.assert_exits(self.start("--max-jobs=1"), 0)
        self.assertEqual(self.tap.verdicts, [("completed", None)])
        self.assertIn("after 3 failed pops", self.read("log"))
