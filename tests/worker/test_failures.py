import os
import signal
from urllib.parse import quote

from tests.worker.case import WorkerCase
from tests.worker.tap import Tap


class FailureTests(WorkerCase):
    def setUp(self):
        super().setUp()
        self.tap = Tap(self, self.broker)

    def variables(self):
        return {**super().variables(), "QUEEN_URLS": self.tap.url}

    def test_tries_outlast_the_brokers_retry_limit_and_then_free_the_partition(self):
        self.push("bad", partition="only", **{"raise": "no stock"})
        self.push("good", partition="only")
        self.assert_exits(self.start("--tries=6", "--backoff=0", "--max-jobs=7"), 0)
        error = "ValueError: no stock"
        self.assertEqual(self.tap.verdicts, [("dlq", error), ("completed", None)])
        self.assertEqual(self.attempts("bad"), [1, 2, 3, 4, 5, 6])
        self.assertEqual(self.depth()["pending"], 0)
        self.assertIn("jobs.py", self.read("log"))

    def test_system_exit_fails_an_async_job_and_not_the_worker(self):
        self.push("direct", partition="only", exit=0)
        self.push("nested", partition="only", exit=4, in_task=True)
        self.push("good", partition="only")
        self.assert_exits(self.start("--tries=1", "--max-jobs=3", target="jobs:awaiting"), 0)
        self.assertEqual(
            self.tap.verdicts, [("dlq", "SystemExit: 0"), ("dlq", "SystemExit: 4"), ("completed", None)]
        )

    def test_a_job_that_kills_its_worker_is_dead_lettered(self):
        self.push("poison", until="never")
        victim = self.start("--tries=1", "--retry-after=1")
        self.wait_for("start", "poison")
        victim.kill()
        victim.wait()
        self.assert_exits(self.start("--tries=1", "--retry-after=1", "--max-jobs=1"), 0)
        self.assertEqual(self.names("start"), ["poison"])
        error = "its worker died on the last try (tries = 1)"
        self.assertEqual(self.tap.verdicts, [("dlq", error)])

    def test_without_a_master_the_next_worker_on_the_host_counts_a_death(self):
        self.push("poison", kill=True)
        flags, alone = ("--tries=2", "--retry-after=1", "--max-jobs=1"), {"QUEEN_SUPERVISOR_REPORT_FILE": ""}
        for status in (-signal.SIGKILL, -signal.SIGKILL, 0):
            self.assert_exits(self.start(*flags, **alone, TMPDIR=str(self.home)), status)
        self.assertEqual((self.attempts("poison"), list(self.dead_letters())), ([1, 2], ["poison"]))
        self.assertEqual(list(self.home.glob("queen-worker-*/*")), [])

    def test_a_killer_comes_to_an_end_even_if_nobody_sees_it_kill(self):
        self.require_counted_deliveries()
        self.push("poison", kill=True)
        for status in (-signal.SIGKILL,) * 3 + (0,):
            self.assert_exits(self.start("--tries=2", "--max-jobs=1"), status)
            self.hand_back(with_notes=False)
        self.assertEqual(list(self.dead_letters()), ["poison"])

    def test_a_crash_in_native_code_says_where_it_was(self):
        target = self.application("""
            import ctypes, resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

            def plain(job):
                ctypes.string_at(0)
        """)
        self.push("poison")
        self.assert_exits(self.start("--concurrency=2", target=target), -signal.SIGSEGV)
        self.assertRegex(self.read("log"), r'(?s)Segmentation fault.*shop.py", line \d+ in plain')

    def test_backoff_delays_the_next_try_past_the_lease(self):
        self.push("bad", exit=1)
        self.assert_exits(self.start("--backoff=1.2", "--retry-after=1", "--tries=2", "--max-jobs=2"), 0)
        first, second = self.events("start")
        self.assertGreaterEqual(second["at"] - first["at"], 1.2)
        self.assertEqual((self.attempts("bad"), list(self.dead_letters())), ([1, 2], ["bad"]))

    def test_a_backoff_and_its_tries_pass_to_the_next_worker(self):
        self.push("bad", exit=1)
        for _ in range(2):
            self.assert_exits(self.start("--backoff=2", "--tries=2", "--max-jobs=1"), 0)
        first, second = self.events("start")
        self.assertGreaterEqual(second["at"] - first["at"], 2)
        self.assertEqual((self.attempts("bad"), list(self.dead_letters())), ([1, 2], ["bad"]))

    def test_a_long_backoff_holds_no_worker_and_outlasts_it(self):
        self.push("bad", exit=1)
        worker = self.start("--backoff=5", "--retry-after=1")
        self.wait_for("start", "bad")
        self.push("good")
        self.wait_for("end", "good")
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assert_exits(self.start("--tries=2", "--max-jobs=1"), 0)
        first, _, second = self.events("start")
        self.assertGreaterEqual(second["at"] - first["at"], 5)
        self.assertEqual([status for status, _ in self.tap.verdicts], ["completed", "dlq"])

    def test_an_async_timeout_cancels_only_the_job(self):
        self.push("slow", partition="only", sleep=600)
        self.push("good", partition="only")
        self.assert_exits(self.start("--timeout=0.2", "--tries=1", "--max-jobs=2", target="jobs:awaiting"), 0)
        self.assertEqual(self.tap.verdicts, [("dlq", "timed out after 0.2 s (timeout)"), ("completed", None)])
        self.assertEqual(list(self.exits.iterdir()), [])

    def test_a_plain_timeout_ends_the_process(self):
        self.assert_killed_by_timeout("jobs:plain")

    def test_a_timeout_in_a_blocked_loop_ends_the_process(self):
        self.assert_killed_by_timeout("jobs:awaiting")

    def test_a_timeout_in_a_thread_of_the_loop_ends_the_process(self):
        self.assert_killed_by_timeout("jobs:threaded")

    def assert_killed_by_timeout(self, target):
        self.push("stuck", until="never")
        worker = self.start("--timeout=0.2", target=target)
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertEqual(self.read(f"exits/{worker.pid}"), "timeout")
        self.assertEqual(self.tap.verdicts, [("retry", "timed out after 0.2 s (timeout)")])
        self.assertEqual(self.report()[0], "stopping")
        outcomes = self.outcomes()
        self.assertEqual((outcomes["failed"], len(outcomes["jobs"])), (1, 1))
        self.assertEqual(outcomes["kinds"][0]["error"], "JobTimeout: timed out after 0.2 s (timeout)")
        self.assertIn("in wait_for", self.read("log"))


class UncountedDeliveryTests(WorkerCase):
    """A broker whose pops have no `deliveryAttempt`."""

    def setUp(self):
        super().setUp()
        self.tap, self.operations = Tap(self, self.broker), []
        self.tap.rewrite = lambda body: body.replace(b"deliveryAttempt", b"somethingElse")
        self.tap.refuse_body = lambda body: self.operations.extend(
            operation["op"] for operation in (body or {}).get("operations", ())
        )

    def variables(self):
        own = {"QUEEN_URLS": self.tap.url, "QUEEN_WORKER_RETRY_AFTER": "8", "TMPDIR": str(self.home)}
        return {**super().variables(), **own}

    def test_tries_pass_from_worker_to_worker_and_the_note_goes_with_the_job(self):
        self.push("bad", exit=1)
        for jobs in (2, 3):
            self.assert_exits(self.start("--tries=5", "--backoff=0,0.1", f"--max-jobs={jobs}"), 0)
        self.assertEqual((self.attempts("bad"), self.outcomes()["dead"]), ([1, 2, 3, 4, 5], 1))
        self.assertEqual(self.operations[-1], "delete")

    def test_jobs_that_succeed_at_once_write_nothing_and_share_their_reads(self):
        self.broker.push(self.queue, [{"name": "good"}] * 50)
        self.assert_exits(self.start("--max-jobs=50", "--retry-after=4"), 0)
        self.assertLessEqual(set(self.operations), {"getPrefix"})
        self.assertLess(len(self.operations), 20)

    def test_tries_that_fail_in_an_outage_longer_than_the_lease_stay_spent(self):
        self.push("bad", until="gate", exit=1)
        flags = "--tries=3", "--backoff=0", "--retry-after=2"
        worker = self.start(*flags, "--max-jobs=3")
        self.wait_for("start", "bad")
        self.tap.refuse = lambda path, headers: (503, {})
        self.release()
        self.wait(lambda: self.outcomes().get("failed"), "a failure")
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assert_has_only_its_tries("bad", flags, 3)

    def test_they_stay_spent_where_deliveries_are_counted_too(self):
        self.tap.rewrite = lambda body: body
        self.test_tries_that_fail_in_an_outage_longer_than_the_lease_stay_spent()

    def test_a_death_that_the_broker_never_hears_of_is_a_try(self):
        self.push("poison", kill=True)
        flags = "--tries=2", "--retry-after=1"
        for _ in range(2):
            self.assert_exits(self.start(*flags), -signal.SIGKILL)
            (self.home / "report.leases").unlink()
        self.assert_has_only_its_tries("poison", flags, 2)

    def test_a_success_that_the_broker_never_hears_of_spends_no_try(self):
        self.push("good")
        self.tap.refuse = lambda path, headers: None if "/pop" in path else (503, {})
        self.assert_exits(self.start("--tries=1", "--retry-after=1", "--max-jobs=1"), 0)
        self.tap.refuse = lambda path, headers: None
        self.assert_exits(self.start("--tries=1", "--max-jobs=1"), 0)
        self.assertEqual((self.attempts("good"), self.dead_letters()), ([1, 1], {}))

    def test_old_records_are_pruned_and_a_folder_that_others_can_write_is_not_used(self):
        (folder := self.home / f"queen-worker-{os.geteuid()}").mkdir()
        (folder / "new.tries").touch()
        (folder / "old.tries").touch()
        os.utime(folder / "old.tries", (0, 0))
        for mode, names, problems in [(0o777, ["new", "old"], 1), (0o700, ["new"], 0)]:
            folder.chmod(mode)
            self.push("good")
            self.assert_exits(self.start("--max-jobs=1"), 0)
            self.assertEqual(sorted(path.stem for path in folder.iterdir()), names)
            self.assertEqual(len(self.outcomes().get("problems", ())), problems)

    def assert_has_only_its_tries(self, name, flags, tries):
        self.tap.refuse = lambda path, headers: None
        self.start(*flags)
        self.wait(self.dead_letters, "the dead letter")
        self.assertEqual(self.attempts(name), list(range(1, tries + 1)))
        self.wait(lambda: not list(self.home.glob("queen-worker-*/*")), "its record to go")


class RefusedDeadLetterTests(WorkerCase):
    """Queen 1.3.0 refuses by itself, and the tap does so for a broker that would not."""

    def setUp(self):
        super().setUp()
        self.tap, bodies = Tap(self, self.broker), []
        self.tap.refuse_body = bodies.append
        refusal = 200, [{"success": False, "error": "db error"}]
        if self.broker.counts_deliveries:
            self.tap.refuse = lambda *request: refusal if "'dlq'" in str(bodies[-1]) else None

    def kept(self):
        query = "consumerGroup=operator&subscriptionMode=all"
        path = f"/api/v1/pop/queue/{quote(self.queue, safe='')}.dead?{query}"
        return [message["data"] for message in self.broker.request("GET", path)[1]["messages"]]

    def test_the_job_is_kept_whole_and_named_and_its_partition_goes_on(self):
        self.push("a\0b", partition="only", exit=1)
        self.push("good", partition="only")
        self.assert_exits(self.start("--tries=1", "--max-jobs=2", QUEEN_URLS=self.tap.url), 0)
        self.assertEqual((self.names("start"), self.depth()["pending"]), (["a\0b", "good"], 0))
        self.assertEqual((self.kept(), self.outcomes()["dead"]), ([{"name": "a\0b", "exit": 1}], 1))
        self.assertIn(f"{self.queue}.dead", self.outcomes()["problems"][0])

    def test_so_is_one_that_ends_its_worker_by_a_timeout(self):
        self.push("a\0b", until="never")
        self.assert_exits(self.start("--tries=1", "--timeout=0.2", QUEEN_URLS=self.tap.url), -signal.SIGKILL)
        self.assertEqual((self.kept(), self.depth()["pending"]), ([{"name": "a\0b", "until": "never"}], 0))

    def test_it_stays_in_its_partition_until_the_copy_is_stored(self):
        refuse = self.tap.refuse
        self.tap.refuse = lambda path, headers: (507, {}) if "/push" in path else refuse(path, headers)
        self.push("a\0b", exit=1)
        self.start("--tries=1", QUEEN_URLS=self.tap.url)
        self.wait(lambda: self.tap.count("/push") > 1, "a second push")
        self.assertEqual(self.depth()["pending"], 1)
        self.tap.refuse = refuse
        self.wait_until_done()
        self.assertEqual((len(self.kept()), len(self.names("start"))), (1, 1))

    def test_a_nul_in_the_error_alone_makes_an_ordinary_dead_letter(self):
        self.push("bad")
        target = self.application("def plain(job): raise ValueError(chr(0))")
        self.assert_exits(self.start("--tries=1", "--max-jobs=1", target=target), 0)
        self.assertEqual(self.dead_letters(), {"bad": r"ValueError: \x00"})
