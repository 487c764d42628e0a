"""What a worker and its master tell each other, with the test in the master's place."""

import fcntl
import json
import signal
from itertools import pairwise
from types import SimpleNamespace

from queen.supervisor.worker import settings
from queen.supervisor.worker.job import Job
from queen.supervisor.worker.reporting.report import MOST_BYTES, Outcome, Report
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.settling.keeper import Keeper
from queen.supervisor.worker.taking.pace import Pace
from tests.support.case import Case
from tests.worker.case import GROUP, WorkerCase


def job(name, queue="q", attempt=1):
    return Job(name, queue, "p", attempt, None, None)


class OutcomeTests(WorkerCase):
    def test_outcomes_are_counted_and_the_last_error_has_no_secret(self):
        self.push("good", partition="only")
        self.push("bad", partition="only", **{"raise": "x" * 283 + "hunter2"})
        self.assert_exits(self.start("--max-jobs=4", "--backoff=0", QUEEN_BEARER_TOKEN="hunter2"), 0)
        outcomes = self.outcomes()
        [failure] = outcomes.pop("failures")
        self.assertGreater(outcomes.pop("waited"), 0)
        counts = {"succeeded": 1, "failed": 3, "dead": 1, "retries": 2, "retries_failed": 2, "waits": 2}
        outcomes.pop("polls", None)
        self.assertEqual(outcomes, {"v": 1, "streak": 1, "jobs": [], **counts})
        self.assertEqual((failure["name"], failure["count"], failure["queue"]), ("jobs:plain", 3, self.queue))
        self.assertEqual(failure["error"], "ValueError: " + "x" * 283 + "[reda")

    def test_several_queues_are_counted_apart(self):
        other = f"{self.queue}-other"
        self.push("good")
        self.push("bad", other, exit=1)
        self.assert_exits(self.start("--max-jobs=2", "--tries=1", f"--queue={self.queue},{other}"), 0)
        counts = {queue: totals[:3] for queue, totals in self.outcomes()["queues"].items()}
        self.assertEqual(counts, {self.queue: [1, 0, 0], other: [0, 1, 1]})

    def test_a_killed_workers_job_is_named_and_can_be_handed_back(self):
        [pushed] = self.broker.push(self.queue, [{"name": "poison", "kill": True}])
        self.assert_exits(self.start(), -signal.SIGKILL)
        [named] = self.outcomes()["jobs"]
        self.assertEqual(
            (named["name"], named["id"], named["try"]), ("jobs:plain", pushed["transaction_id"], 1)
        )
        verdict = {**json.loads(self.read("report.leases")), "consumerGroup": GROUP, "status": "retry"}
        self.assertTrue(self.broker.request("POST", "/api/v1/ack", verdict)[1][0]["success"])
        self.assert_exits(self.start("--tries=1", "--max-jobs=1"), 0)
        self.assertEqual([self.outcomes()[key] for key in ("failed", "dead", "retries")], [0, 1, 0])

    def test_a_job_that_backs_off_is_counted_and_not_listed(self):
        self.push("bad", exit=1)
        self.start("--backoff=600")
        self.wait(lambda: self.outcomes().get("backing_off") == 1, "the backoff")
        self.assertEqual((self.report()[0], self.read("report.leases").strip()), ("idle", ""))

    def test_a_task_that_blocks_after_its_job_holds_up_no_verdict_and_has_a_bound(self):
        self.push("one", leave_blocked_until="never")
        worker = self.start("--timeout=0.2", target="jobs:awaiting")
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertEqual((self.depth()["pending"], self.read(f"exits/{worker.pid}")), (0, "timeout"))
        self.assertIn("in wait_for", self.read("log"))

    def test_a_job_that_could_not_begin_on_a_blocked_loop_keeps_its_try(self):
        self.push("first", partition="only", leave_blocked_until="never")
        self.push("second", partition="only")
        self.assert_exits(self.start("--timeout=0.2", "--tries=1", target="jobs:awaiting"), -signal.SIGKILL)
        self.assert_exits(self.start("--tries=1", "--max-jobs=1", target="jobs:awaiting"), 0)
        self.assertEqual((self.names("end"), self.dead_letters()), (["first", "second"], {}))


class SizeTests(Case):
    def test_the_longest_names_leave_a_valid_report(self):
        path, queues = self.folder() / "report", [f"{number:02}" + "\N{DRAGON}" * 63 for number in range(70)]
        flags = ["a:b", f"--queue={','.join(queues)}", "--group=g", "--concurrency=70"]
        report = Report(settings.parse(flags, {"QUEEN_SUPERVISOR_REPORT_FILE": str(path)}), Keeper(None))
        for queue in queues:
            long = job("\N{DRAGON}" * 999, queue)
            report.count(long, Outcome(error="\N{DRAGON}" * 999), 1)
            report.begin(Run(SimpleNamespace(job=long), 60))
        self.assertLessEqual(path.stat().st_size, MOST_BYTES)
        outcomes = json.loads(path.read_text().split("\n")[1])
        self.assertEqual((outcomes["failed"], outcomes["running"], len(outcomes["jobs"])), (70, 70, 4))


class PaceTests(Case):
    def setUp(self):
        self.file = self.folder() / "pace"
        self.pace = Pace(str(self.file))

    def test_only_different_jobs_that_fail_in_a_row_slow_the_worker(self):
        self.file.write_text("0.5 3 2.0\n")
        for name, attempt in zip("abab", (1, 1, 2, 2), strict=True):
            self.pace.failed(job(name, attempt=attempt))
        self.assertEqual(self.pace.gap(0), 0.5)
        self.pace.failed(job("c"))
        self.assertEqual(self.pace.gap(0), 2)
        self.pace.succeeded()
        self.assertEqual(self.pace.gap(0), 0.5)

    def test_the_first_try_never_waits_and_the_last_good_line_holds(self):
        self.assertEqual(self.pace.gap(0), 0)
        self.file.write_text("7 5 0\nleft over")
        self.assertLess(self.pace.delay(1), 0)
        self.pace.began(1)
        for now, line in enumerate(["", "0 5 0", "nan 5 0\n", "inf 5 0\n", "-1 5 0\n", "0 5\n"], 2):
            self.file.write_text(line)
            self.assertEqual(self.pace.delay(now), 8 - now)


class BrakeTests(WorkerCase):
    def start_paced(self, line, *flags):
        (self.home / "pace").write_text(line)
        return self.start("--tries=1", *flags, QUEEN_SUPERVISOR_PACE_FILE="pace")

    def test_a_failing_worker_slows_itself_until_the_master_lets_go(self):
        self.broker.push(self.queue, [{"name": "bad", "exit": 1}] * 10)
        worker = self.start_paced("0 3 600\n", "--max-jobs=10")
        self.wait(lambda: self.outcomes().get("failed") == 3 and self.report()[0] == "idle", "the wait")
        self.assertEqual(self.depth()["ready"], 7)
        (self.home / "pace").write_text("0 3 0\n")
        self.assert_exits(worker, 0)

    def test_the_gap_holds_for_all_of_a_workers_slots_together(self):
        self.broker.push(self.queue, [{"name": "good"}] * 6)
        self.assert_exits(self.start_paced("0.1 3 0\n", "--concurrency=4", "--max-jobs=6"), 0)
        starts = [event["at"] for event in self.events("start")]
        self.assertGreater(sum(later - earlier for earlier, later in pairwise(starts)), 0.4)

    def test_a_waiting_worker_leaves_at_once(self):
        self.broker.push(self.queue, [{"name": "good"}] * 2)
        worker = self.start_paced("600 3 0\n")
        self.wait_for("end", "good")
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assertEqual(self.depth()["ready"], 1)


class MasterLifeTests(WorkerCase):
    def test_the_worker_finishes_its_job_and_leaves_when_the_lock_is_free(self):
        self.push("first", partition="only", until="gate")
        self.push("second", partition="only")
        with open(self.home / "master", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            worker = self.start(QUEEN_SUPERVISOR_MASTER_FILE="master")
            self.wait_for("start", "first")
        self.wait_for_log("the master has gone")
        self.release()
        self.assert_exits(worker, 0)
        self.assertEqual((self.names("end"), self.depth()["ready"]), (["first"], 1))

    def test_a_file_that_is_missing_says_nothing(self):
        self.push("one")
        self.assert_exits(self.start("--max-jobs=1", QUEEN_SUPERVISOR_MASTER_FILE="missing"), 0)
        self.assertEqual(self.names("end"), ["one"])
