"""The shipped provider in real `queue:work` processes. The tests write the master's files."""

import fcntl
import itertools
import signal
import time

from queen.supervisor.broker.hand_back import parse_leases
from tests.laravel.workers import V1, WORKER_ARGUMENTS, ForkServer, WorkerCase, mode
from tests.support.laravel import has_laravel

COUNTS = ("succeeded", "failed", "dead", "retries", "retries_failed")
NO_END = "9999.000 5 0.000\n"


class ProviderCase(WorkerCase):
    def setUp(self):
        super().setUp()
        self.leave_file = self.report_file.with_name("report.leave")
        self.pace_file = self.report_file.with_name("pace")
        self.master_file = self.report_file.with_name("master")
        self.variables["QUEEN_SUPERVISOR_PACE_FILE"] = str(self.pace_file)
        self.variables["QUEEN_SUPERVISOR_MASTER_FILE"] = str(self.master_file)

    def assertCounts(self, **expected):
        details = self.details()
        self.assertEqual({name: details[name] for name in COUNTS if details[name]}, expected)

    def until_held(self, reason):
        self.until(lambda: (found := self.details()) and found.get("held") == reason, f"held: {reason}")
        self.assertEqual(self.report()[0], "idle")

    def live_master(self):
        """Close it to let the master die."""
        lock = self.master_file.open("w")
        self.addCleanup(lock.close)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock


class OutcomeTests(ProviderCase):
    def test_tries_and_jobs_are_counted_apart(self):
        self.app.push("default", 2)
        [bad] = self.app.push("default", 1, name="Invoice", throw=True)
        details = self.drain()
        self.assertCounts(succeeded=2, failed=3, dead=1, retries=2, retries_failed=2)
        error = f"RuntimeException: Job {bad} was told to throw."
        failure = {"name": "Invoice", "count": 3, "id": bad, "queue": "default", "error": error}
        self.assertEqual((details["v"], details["waits"], details["failures"]), (1, 3, [failure]))
        self.assertEqual((details.keys() & {"jobs", "queues", "held"}, self.app.failed()), (set(), [bad]))

    def test_a_release_is_neither_a_success_nor_a_failure(self):
        self.app.push("default", 1, release=0)
        self.drain()
        self.assertCounts(succeeded=1, retries=1)

    def test_a_job_that_fails_itself_is_busy_until_it_returns(self):
        self.app.push("default", 1, fail=True, until=self.gate)
        self.work()
        self.until(self.app.failed, "the failure")
        self.reported("busy", 0)
        self.gate.touch()
        self.reported("idle", 1)
        self.assertCounts(failed=1, dead=1)
        self.assertIn("ManuallyFailedException", self.details()["failures"][0]["error"])

    def test_a_job_with_no_tries_left_is_only_dead(self):
        self.app.push("default", 1, release=0, tries=1)
        self.assertNotIn("failures", self.drain())
        self.assertCounts(dead=1)
        self.assertEqual(len(self.app.started()), 1)

    def test_a_failure_is_counted_though_its_hook_throws(self):
        for flags in (["--max-jobs=1"], []):
            self.app.push("default", 1, throw=b"first", hook_throws=True, tries=1)
            details = self.drain(*flags)
            self.assertCounts(failed=1, dead=1)
            self.assertEqual(
                (details["failures"][0]["error"], details.get("jobs")), ("RuntimeException: first", None)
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
            [in_hand], [failure] = self.details()["jobs"], self.details()["failures"]
            self.assertEqual((in_hand["id"], failure["id"], failure["error"][:8]), (job, job, "Timeout:"))

    def test_a_job_that_kills_its_worker_stays_in_the_report(self):
        [job] = self.app.push("default", 1, kill=True)
        self.assertEqual(self.work().wait(30), -signal.SIGKILL)
        self.assertEqual((self.report()[0], self.details()["jobs"][0]["id"]), ("busy", job))

    def test_the_leases_file_has_one_line_which_is_the_job_in_hands(self):
        self.app.push("default", 1)
        [job] = self.app.push("default", 1, kill=True)
        self.work().wait(30)
        leases_file = self.report_file.with_name("report.leases")
        self.assertEqual([each.transaction_id for each in parse_leases(leases_file.read_bytes())], [job])
        self.assertEqual(mode(leases_file), 0o600)

    def test_jobs_fail_while_a_service_is_down_or_the_release_is_broken(self):
        self.gate.touch()
        self.app.push("default", 1, throw_while=self.gate)
        self.drain("--max-jobs=1")
        self.assertCounts(failed=1)
        self.gate.unlink()
        self.app.configure(broken=True)
        self.assertIn("release is broken", self.drain("--max-jobs=1")["failures"][0]["error"])
        self.app.configure(broken=False)
        self.drain()
        self.assertCounts(succeeded=1, retries=1)

    def test_several_queues_are_counted_each(self):
        self.app.push("0", 2, 0.01)
        self.app.push("1", 1, throw=True, tries=2)
        queues = self.drain("--queue=0,1")["queues"]
        self.assertEqual({name: row[:3] for name, row in queues.items()}, {"0": [2, 0, 0], "1": [0, 2, 1]})
        self.assertGreaterEqual(queues["0"][3], 0.02)

    def test_the_latest_five_names_are_listed_with_whole_counts(self):
        self.work("--tries=1")
        for done, name in enumerate("0123450", 1):
            self.app.push("default", 1, name=name, throw=True)
            self.reported("idle", done)
        listed = [(each["name"], each["count"]) for each in self.details()["failures"]]
        self.assertEqual(listed, [("0", 2), ("5", 1), ("4", 1), ("3", 1), ("2", 1)])


class TextTests(ProviderCase):
    def error_of(self, **steps):
        self.app.push("default", 1, tries=1, **steps)
        return self.drain()["failures"][0]["error"]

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
        self.assertEqual(len(self.details()["failures"][0]["name"]), 128)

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
        self.assertEqual((details["waits"], details["failures"][0]["name"]), (1, r"App\Jobs\Errand"))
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


class PaceTests(ProviderCase):
    def braked_worker(self, *flags):
        """It has run one job, and waits before the next."""
        self.pace_file.write_text(NO_END)
        self.app.push("default", 2)
        worker = self.work(*flags)
        self.reported("idle", 1)
        return worker

    def test_tries_keep_their_gap_and_the_timeout_does_not_cover_it(self):
        self.pace_file.write_text("1.300 5 0.000\n")
        self.app.push("default", 2)
        self.drain("--timeout=1", "--max-jobs=2")
        first, second = self.app.started()
        self.assertGreater(second.started - first.started, 1.1)

    def test_the_last_good_line_holds_until_a_new_one_lifts_it(self):
        self.pace_file.write_text("0.400 5 0.000\n")
        self.app.push("default", 4)
        worker = self.work("--max-jobs=4")
        self.until(self.app.started, "the first job")
        self.pace_file.write_text("0.000 5 0")
        self.until(lambda: len(self.app.started()) > 1, "the second job")
        self.pace_file.unlink()
        self.assertEqual(worker.wait(30), 0)
        for earlier, later in itertools.pairwise(self.app.started()):
            self.assertGreater(later.started - earlier.started, 0.25)

    def test_a_streak_is_of_different_jobs_and_a_success_ends_it(self):
        self.pace_file.write_text("0.000 2 9999.000\n")
        worker = self.work()
        for steps, done in [
            ({"throw": True}, 3),
            ({}, 4),
            ({"throw": True}, 7),
            ({"release": 0, "tries": 1}, 9),
        ]:
            self.app.push("default", 1, **steps)
            self.reported("idle", done)
        self.app.push("default", 1, throw=True)
        self.reported("idle", 10)
        lifted = time.time()
        self.pace_file.write_text("0.000 3 9999.000\n")
        self.reported("idle", 12)
        self.assertGreater(self.app.started()[-2].started, lifted)
        self.assertIsNone(worker.poll())

    def test_retries_add_nothing_to_a_streak_though_other_jobs_come_between_them(self):
        self.pace_file.write_text("0.000 3 9999.000\n")
        self.app.push("default", 2, throw=True)
        self.drain()
        self.assertCounts(failed=6, dead=2, retries=4, retries_failed=4)
        self.assertEqual(self.details()["streak"], 2)

    def test_a_waiting_worker_leaves_without_another_job(self):
        master = self.live_master()
        for tell in (
            lambda worker: worker.terminate(),
            lambda _: self.leave_file.touch(),
            lambda _: master.close(),
        ):
            worker = self.braked_worker("--sleep=50")
            tell(worker)
            self.assertEqual(worker.wait(30), 0)
            self.reported("stopping", 1)
            self.leave_file.unlink(missing_ok=True)

    def test_a_waiting_worker_obeys_down_and_restart(self):
        worker = self.braked_worker()
        self.app.do("down")
        self.until_held("maintenance")
        self.app.do("up")
        self.until_held(None)
        self.app.do("queue:restart")
        self.assertEqual((worker.wait(30), len(self.app.started())), (0, 1))
        self.assertEqual(self.markers(), {str(worker.pid): "restart"})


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
