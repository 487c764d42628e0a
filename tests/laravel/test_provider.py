"""The shipped provider in real `queue:work` processes. The tests write the master's files."""

import signal
import time

from queen.supervisor.laravel import provider_source
from tests.laravel.provider import ProviderCase
from tests.laravel.workers import V1, WORKER_ARGUMENTS, ForkServer, mode
from tests.support.laravel import WORK, has_laravel


class OutcomeTests(ProviderCase):
    def test_tries_and_jobs_are_counted_apart(self):
        self.app.push("default", 2)
        [bad] = self.app.push("default", 1, name="Invoice", throw=True)
        details = self.drain()
        self.assertCounts(succeeded=2, failed=3, dead=1)
        self.assertKind("Work", succeeded=2, waits=2)
        invoice = self.assertKind("Invoice", failed=3, dead=1, missed=1, waits=1)
        error = f"RuntimeException: Job {bad} was told to throw."
        self.assertEqual([invoice[key] for key in ("queue", "id", "error")], ["default", bad, error])
        self.assertEqual((details["v"], details["waits"], self.app.failed()), (1, 3, [bad]))
        self.assertEqual(details.keys() & {"jobs", "queues", "held", "problems"}, set())

    def test_a_release_is_neither_a_success_nor_a_failure(self):
        self.app.push("default", 1, release=0)
        self.drain()
        self.assertCounts(succeeded=1, put_back=1)
        self.assertKind("Work", succeeded=1, put_back=1, missed=1, redeemed=1, waits=1)

    def test_a_job_that_fails_itself_is_busy_until_it_returns(self):
        self.app.push("default", 1, fail=True, until=self.gate)
        self.work()
        self.until(self.app.failed, "the failure")
        self.reported("busy", 0)
        self.gate.touch()
        self.reported("idle", 1)
        self.assertCounts(failed=1, dead=1)
        self.assertIn("ManuallyFailedException", self.kind()["error"])

    def test_a_job_with_no_tries_left_dies_without_failing(self):
        self.app.push("default", 1, release=0, tries=1)
        self.drain()
        self.assertCounts(put_back=1, dead=1)
        self.assertIn("MaxAttemptsExceededException", self.kind()["error"])
        self.assertEqual(len(self.app.started()), 1)

    def test_a_failure_is_counted_though_its_hook_throws(self):
        for flags in (["--max-jobs=1"], []):
            self.app.push("default", 1, throw=b"first", hook_throws=True, tries=1)
            details = self.drain(*flags)
            self.assertCounts(failed=1, dead=1)
            self.assertEqual(
                (details["kinds"][0]["error"], details.get("jobs")), ("RuntimeException: first", None)
            )

    def test_sync_jobs_are_part_of_their_job(self):
        self.app.push("default", 1, nested=True)
        self.app.push("default", 1, nested="throw")
        self.assertEqual(self.drain()["waits"], 2)
        self.assertCounts(succeeded=2)

    def test_a_timeout_is_a_failure_that_names_its_job(self):
        for tries, dead in [(2, {}), (1, {"dead": 1})]:
            [job] = self.app.push("default", 1, timeout=1, tries=tries, until=self.gate)
            self.assertEqual(self.work().wait(30), -signal.SIGKILL)
            self.assertCounts(failed=1, **dead)
            [in_hand], [failure] = self.details()["jobs"], self.details()["kinds"]
            self.assertEqual((in_hand["id"], failure["id"], failure["error"][:8]), (job, job, "Timeout:"))

    def test_a_job_that_kills_its_worker_stays_in_the_report(self):
        [job] = self.app.push("default", 1, kill=True)
        self.assertEqual(self.work().wait(30), -signal.SIGKILL)
        self.assertEqual((self.report()[0], self.details()["jobs"][0]["id"]), ("busy", job))

    def test_jobs_fail_while_a_service_is_down_or_the_release_is_broken(self):
        self.gate.touch()
        self.app.push("default", 1, throw_while=self.gate)
        self.drain("--max-jobs=1")
        self.assertCounts(failed=1)
        self.gate.unlink()
        self.app.configure(broken=True)
        self.assertIn("release is broken", self.drain("--max-jobs=1")["kinds"][0]["error"])
        self.app.configure(broken=False)
        self.drain()
        self.assertCounts(succeeded=1)

    def test_several_queues_are_counted_each(self):
        self.app.push("0", 2, 0.01)
        self.app.push("1", 1, throw=True, tries=2)
        queues = self.drain("--queue=0,1")["queues"]
        self.assertEqual({name: row[:3] for name, row in queues.items()}, {"0": [2, 0, 0], "1": [0, 2, 1]})
        self.assertGreaterEqual(queues["0"][3], 0.02)

    def test_a_job_that_the_connector_fails_inside_its_pop_is_dead_and_no_empty_poll(self):
        [job] = self.app.push("default", 1, name="Export", timeout=90)
        self.app.push("default", 1)
        self.work("--sleep=50")
        self.reported("idle", 2)
        self.assertCounts(succeeded=1, dead=1)
        export = self.assertKind("Export", dead=1, missed=1)
        self.assertEqual((export["id"], self.details().get("polls")), (job, None))
        self.assertIn("does not fit in retry_after", export["error"])


class KindTests(ProviderCase):
    def test_the_latest_kinds_are_listed_with_whole_totals_and_later_names_are_other(self):
        names = [*map(str, range(258)), "0"]
        payloads = [{"uuid": name, "displayName": name, "job": WORK, "data": {"pushed": 0}} for name in names]
        self.broker.push("default", payloads, partition="one")
        kinds = self.drain()["kinds"]
        self.assertEqual([each["name"] for each in kinds], ["0", "other", *map(str, range(255, 233, -1))])
        self.assertEqual([each["succeeded"] for each in kinds[:3]], [2, 2, 1])

    def test_the_run_is_of_the_misses_since_the_latest_success_began(self):
        self.work("--tries=1")
        self.reported("idle", 0)
        self.assertEqual(self.details()["kinds"], [])
        for done, count, throw in [(2, 2, True), (3, 1, False), (43, 40, True)]:
            self.app.push("default", count, 0.01 * (not throw), throw=throw)
            self.reported("idle", done)
            self.assertEqual(len(self.kind().get("run", [])), min(32, count * throw))
        kind = self.assertKind("Work", succeeded=1, failed=42, dead=42, missed=42, waits=43)
        times = [kind["succeeded_at"], *kind["run"], time.monotonic()]
        self.assertEqual(times, sorted(times))
        self.assertGreaterEqual(kind["seconds"], 0.01)

    def test_a_first_failure_after_a_release_is_a_miss_and_the_next_on_another_worker_is_none(self):
        self.app.push("default", 1, throw=True, tries=9, payload={"_queen": {"attempts": 2}})
        self.drain("--max-jobs=1")
        self.assertKind("Work", failed=1, missed=1)
        self.drain("--max-jobs=1")
        self.assertKind("Work", failed=1)

    def test_what_throttles_exceptions_swallows_is_the_kinds_error(self):
        self.app.dispatch("default", count=2, name="Partner", throttled=100, throw=b"429")
        self.drain()
        kind = self.assertKind("Partner", put_back=6, dead=2, missed=2, waits=2)
        self.assertEqual(kind["error"], "RuntimeException: 429")

    def test_a_lock_that_is_never_freed_only_puts_jobs_back(self):
        traits = {"name": "Stock", "tries": 0, "without_overlapping": {"key": "stock"}}
        self.app.dispatch("default", kill=True, **traits)
        self.work().wait(30)
        self.app.dispatch("default", count=3, **traits)
        self.drain("--max-jobs=20")
        self.assertEqual((self.kind()["endless"], self.kind().get("error")), (True, None))
        self.assertCounts(put_back=20)

    def test_tries_are_endless_when_no_count_can_run_out(self):
        later = int(time.time()) + 600
        for payload, endless in [
            ({}, False),
            ({"maxTries": 0}, True),
            ({"maxTries": 0, "maxExceptions": 2}, False),
            ({"retryUntil": later}, True),
            ({"retryUntil": later, "maxExceptions": 2}, False),
        ]:
            self.app.push("default", 1, payload=payload)
            self.assertEqual(self.drain()["kinds"][0].get("endless", False), endless, payload)


class ProblemTests(ProviderCase):
    def problems_after(self, old, new):
        """The provider is changed to lean on something that is not there, as in some later Laravel."""
        self.app.provider.write_text(provider_source().replace(old, new))
        self.app.push("default", 1)
        details = self.drain()
        self.assertCounts(succeeded=1)
        return " ".join(details["problems"])

    def test_each_internal_that_stops_working_is_named_and_jobs_go_on(self):
        for old, new, words in [
            ("$ask = $this->isDownForMaintenance", "$ask = $this->gone", "see maintenance mode"),
            ("...$this->pipes", "...$this->gone", "see past job middleware"),
            ("instanceof WorkerOptions", "instanceof Gone", "hold jobs back"),
            ("'getNextJob'", "'gone'", "hold jobs back"),
            ("function pop($queue = null", "function gone($queue = null", "without asking it"),
            ("$on(Events\\Looping::class", "$on('gone'", "Looping event does not reach it"),
            ("posix_mkfifo(", "gone(", "wake at once"),
        ]:
            self.assertIn(words, self.problems_after(old, new))
            self.wake_file.unlink(missing_ok=True)

    def test_a_file_that_cannot_be_written_is_named(self):
        self.leases_file.mkdir()
        self.app.push("default", 1)
        [problem] = self.drain()["problems"]
        self.assertIn("could not have its job handed back", problem)
        self.assertCounts(succeeded=1)


class TextTests(ProviderCase):
    def error_of(self, **steps):
        self.app.push("default", 1, tries=1, **steps)
        return self.drain()["kinds"][0]["error"]

    def test_errors_are_bounded_text(self):
        self.assertEqual(self.error_of(throw=b"caf\xe9\n\xff\0"), "RuntimeException: caf?\n?\0")
        self.assertEqual(self.error_of(throw="é".encode() * 5000), "RuntimeException: ".ljust(300, "é"))

    def test_bound_values_are_left_out(self):
        query = {"sql": "insert into users values (?, ?)", "bindings": ["o'hara@example.com", 1]}
        for reason, kept, wrapped in [
            (
                "SQLSTATE[23000]: 1062 Duplicate entry 'o'hara@exam' for key 'email'",
                "Duplicate entry ...",
                False,
            ),
            (
                "SQLSTATE[23502]: Not null violation\nDETAIL: Failing row (o'hara@example.com)",
                "violation ...",
                True,
            ),
            ('SQLSTATE[08006] connection to "db" failed: Connection refused', "Connection refused", False),
        ]:
            error = self.error_of(query_error={"reason": reason, "wrapped": wrapped, **query})
            self.assertTrue(error.endswith(f"{kept} (SQL: {query['sql']})"), error)
            self.assertNotIn(b"hara", self.report_file.read_bytes())

    def test_the_report_keeps_within_its_size(self):
        queues = [f"{index}".ljust(250, "q") for index in range(64)]
        for queue in queues:
            self.app.push(queue, 1, name=queue[:2] + "\1" * 200, throw=b"\1" * 400, tries=1)
        self.drain(f"--queue={','.join(queues[:64])}", "--max-jobs=30")
        self.assertCounts(failed=30, dead=30)
        self.assertLessEqual(self.report_file.stat().st_size, 16384)
        self.assertEqual(len(self.details()["kinds"][0]["name"]), 128)

    def test_a_payload_of_the_wrong_shape_still_runs_and_is_reported(self):
        self.app.push("default", 1, until=self.gate, payload={"displayName": [], "queenDueAt": "soon"})
        self.work()
        self.reported("busy", 0)
        self.gate.touch()
        self.reported("idle", 1)
        self.assertCounts(succeeded=1)


class WaitTests(ProviderCase):
    def test_the_job_in_hand(self):
        before = time.time()
        [job] = self.app.push(
            "default", 1, name="Invoice", until=self.gate, payload={"queenDueAt": before - 40}
        )
        self.work()
        since = float(self.reported("busy", 0)[1])
        [in_hand] = self.details()["jobs"]
        self.assertApproximates(in_hand.pop("since"), since, 0.5)
        self.assertTrue(
            40 <= in_hand.pop("waited") == self.details()["waited"] <= 40.001 + time.time() - before
        )
        self.assertEqual(in_hand, {"name": "Invoice", "id": job, "queue": "default", "try": 1})

    def test_a_dispatched_job_is_stamped(self):
        before = time.time()
        self.app.dispatch("default", throw=True)
        details = self.drain()
        self.assertEqual((details["waits"], details["kinds"][0]["name"]), (1, r"App\Jobs\Errand"))
        self.assertTrue(0 < details["waited"] <= self.app.started()[0].started - before)

    def test_a_delay_is_no_wait(self):
        self.work()
        self.reported("idle", 0)
        self.app.dispatch("default", delay=3)
        self.reported("idle", 1)
        [job], details = self.app.finished(), self.details()
        self.assertEqual(details["waits"], 1)
        # Laravel counts a delay in whole seconds, so one may be lost.
        self.assertLess(details["waited"], job.started - job.pushed - 1.9)

    def test_without_a_stamp_laravels_own_times_are_used_or_the_wait_is_unknown(self):
        before = int(time.time())
        self.app.push("default", 1, payload={"queenDueAt": None, "createdAt": before - 600, "delay": 500})
        self.app.push("default", 1, payload={"queenDueAt": None})
        details = self.drain()
        self.assertEqual((details["succeeded"], details["waits"]), (2, 1))
        self.assertTrue(100 <= details["waited"] <= 100 + time.time() - before)

    def test_time_among_the_failed_jobs_is_no_wait(self):
        [job] = self.app.push("default", 1, throw=True, tries=1, payload={"queenDueAt": time.time() - 9000})
        self.drain()
        before = time.time()
        self.app.do("queue:retry", job)
        details = self.drain()
        self.assertEqual(details["waits"], 1)
        self.assertLessEqual(details["waited"], time.time() - before)


class WakeTests(ProviderCase):
    def sleeping_worker(self, *flags):
        worker = self.work("--sleep=50", *flags)
        self.until(lambda: self.broker.stats()["requests"]["pop"], "the first poll")
        return worker

    def test_a_byte_ends_the_sleep_and_costs_one_poll(self):
        self.sleeping_worker("--queue=high,default", "--timeout=1")
        self.until(lambda: self.broker.stats()["requests"]["pop"] == 2, "both polls")
        self.assertEqual((self.details()["wakes"], mode(self.wake_file)), (True, 0o600))
        self.app.push("default", 1)
        self.wake_file.write_bytes(b"\n\n")
        self.reported("idle", 1)
        self.until(lambda: self.broker.stats()["requests"]["pop"] >= 6, "the polls after the job")
        self.assertEqual((self.broker.stats()["requests"]["pop"], self.details()["polls"]), (6, 1))

    def test_a_byte_leaves_a_jobs_sleep_whole(self):
        self.app.push("default", 1, sleep=1)
        self.work()
        self.reported("busy", 0)
        self.wake_file.write_bytes(b"\n")
        self.assertGreaterEqual(self.until(self.app.finished, "the job")[0].slept, 1)

    def test_a_signal_ends_the_sleep(self):
        worker = self.sleeping_worker()
        worker.terminate()
        self.assertEqual(worker.wait(30), 0)

    def test_a_restart_during_the_sleep_comes_before_the_next_job(self):
        worker = self.sleeping_worker()
        self.app.do("queue:restart")
        self.app.push("default", 1)
        self.wake_file.write_bytes(b"\n")
        self.assertEqual((worker.wait(30), self.app.started()), (0, []))

    def test_a_poll_that_blocked_is_followed_by_no_sleep(self):
        self.work("--sleep=50", QUEEN_LARAVEL_BLOCK_FOR="0.5")
        self.until(lambda: self.details().get("polls", 0) >= 2, "two empty polls")
        self.assertNotIn("wakes", self.details())


class LeaveTests(ProviderCase):
    def test_a_busy_worker_finishes_its_sleep_and_leaves(self):
        self.app.push("default", 2, sleep=1)
        worker = self.work()
        self.reported("busy", 0)
        self.assertIs(self.details()["leaves"], True)
        self.leave_file.touch()
        self.assertEqual(worker.wait(30), 0)
        [job] = self.app.finished()
        self.assertGreaterEqual(job.slept, 1)
        self.assertEqual((len(self.app.started()), self.broker.depth("default", "shop")["pending"]), (1, 1))

    def check_watcher(self, **traits):
        """Only while it runs does the worker ask for the signal, and the next job is spared again."""
        self.app.dispatch("default", **traits)
        worker = self.work()
        self.until(
            lambda: self.app.started() and self.details().get("leaves", 0) == 0 < len(self.details()), "it"
        )
        worker.terminate()
        self.until(self.app.finished, "the job to be told")
        self.until(lambda: self.details().get("leaves"), "the next report")

    def test_a_job_that_sets_a_handler_wants_the_signal(self):
        self.check_watcher(watch=True)

    def test_so_does_one_that_reads_the_workers_flag(self):
        self.check_watcher(sort="FlagWatching")

    if has_laravel(13):

        def test_so_does_an_interruptible_one(self):
            self.check_watcher(sort="Interruptible")

    def test_a_signal_that_crosses_with_a_job_lands_before_its_code(self):
        worker = self.work(QUEEN_LARAVEL_BLOCK_FOR="20")
        self.until(lambda: self.broker.stats()["parked"]["pop"], "the pop")
        self.leave_file.touch()
        self.app.push("default", 1, sleep=1)
        self.reported("busy", 0)
        worker.terminate()
        self.assertEqual(worker.wait(30), 0)
        self.assertGreaterEqual(self.app.finished()[0].slept, 1)

    def test_waiting_for_a_signal_takes_nothing_from_the_timeout(self):
        worker = self.work(QUEEN_LARAVEL_BLOCK_FOR="20")
        self.until(lambda: self.broker.stats()["parked"]["pop"], "the pop")
        self.leave_file.touch()
        self.app.push("default", 1, timeout=1, until=self.gate)
        self.assertEqual(worker.wait(30), -signal.SIGKILL)
        self.assertGreaterEqual(float(self.report()[3]), 1.25)

    def test_a_worker_outlives_its_master_by_the_job_in_hand(self):
        master = self.live_master()
        self.app.push("default", 1, 1.1)
        worker = self.work()
        self.reported("idle", 1)
        self.app.push("default", 2, 1, until=self.gate)
        self.reported("busy", 1)
        master.close()
        self.master_file.unlink()
        self.live_master()  # the next one, with a file of its own
        self.gate.touch()
        self.assertEqual((worker.wait(30), len(self.app.finished())), (0, 2))


class HeldTests(ProviderCase):
    def check_maintenance(self):
        self.app.do("down")
        self.app.push("default", 1)
        worker = self.work()
        self.until_held("maintenance")
        self.assertEqual(self.app.started(), [])
        self.app.do("up")
        self.reported("idle", 1)
        self.until_held(None)
        self.app.do("down")
        self.until_held("maintenance")
        self.leave_file.touch()
        self.assertEqual(worker.wait(30), 0)

    def test_maintenance_mode(self):
        self.check_maintenance()

    if has_laravel(9):

        def test_maintenance_mode_in_the_cache(self):
            self.app.configure(maintenance_driver="cache")
            self.check_maintenance()

    def test_a_worker_forked_in_maintenance_mode_says_so_before_it_sleeps(self):
        self.app.do("down")
        server = ForkServer(self, self.app, V1)
        server.receive()
        server.fork(id=1, argv=[*WORKER_ARGUMENTS, "--sleep=50"], env=self.variables)
        self.until_held("maintenance")

    def test_a_forced_worker_is_not_held(self):
        self.app.do("down")
        self.app.push("default", 1)
        self.assertNotIn("held", self.drain("--force"))
        self.assertCounts(succeeded=1)

    if has_laravel(12):

        def test_a_worker_is_paused_when_all_of_its_queues_are(self):
            self.app.do("queue:pause", "queen:high")
            self.app.push("default", 1)
            self.assertNotIn("held", self.drain("--queue=high,default"))
            self.work("--queue=high,default")
            self.app.do("queue:pause", "queen:default")
            self.until_held("paused")
            self.app.do("queue:resume", "queen:high")
            self.until_held(None)
