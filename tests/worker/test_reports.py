"""What a worker and its master tell each other, with the test in the master's place."""

import fcntl
import json
import signal
from contextvars import Context
from types import SimpleNamespace

from queen.supervisor.worker import settings
from queen.supervisor.worker.job import Job
from queen.supervisor.worker.reporting.kinds import SUCCESS, Outcome
from queen.supervisor.worker.reporting.report import MOST_BYTES, Report
from queen.supervisor.worker.running.run import Run
from tests.support.case import Case
from tests.worker.case import WorkerCase


class OutcomeTests(WorkerCase):
    def test_outcomes_are_counted_and_the_last_error_has_no_secret(self):
        self.push("good", partition="only")
        self.push("bad", partition="only", **{"raise": "x" * 283 + "hunter2"})
        self.assert_exits(self.start("--max-jobs=4", "--backoff=0", QUEEN_BEARER_TOKEN="hunter2"), 0)
        outcomes = self.outcomes()
        [kind] = outcomes["kinds"]
        counts = {"succeeded": 1, "failed": 3, "dead": 1, "waits": 2}
        for totals in (outcomes, kind):
            self.assertEqual({key: totals[key] for key in counts}, counts)
            self.assertGreater(totals["waited"], 0)
        self.assertEqual(
            (kind["name"], kind["queue"], kind["missed"], len(kind["run"])), ("", self.queue, 1, 1)
        )
        self.assertEqual(kind["error"], "ValueError: " + "x" * 283 + "[reda")

    def test_each_kind_has_its_own_counts_and_its_name_is_on_its_dead_letters(self):
        self.push("a", kind="mail", give_up=True)
        self.push("b", kind="call", retry=0)
        self.push("c", kind="later", postpone=[0, 0])
        self.push("d", kind="two\nlines")
        self.push("e", kind=0)
        self.assert_exits(self.start("--max-jobs=8"), 0)
        keys = "succeeded", "failed", "put_back", "dead", "missed", "redeemed", "waits"
        self.assertEqual(
            {name: [kind.get(key, 0) for key in keys] for name, kind in self.kinds().items()},
            {
                "mail": [0, 1, 0, 1, 1, 0, 1],
                "call": [1, 0, 1, 0, 1, 1, 1],
                "later": [1, 0, 2, 0, 0, 0, 1],
                "two\\nlines": [1, 0, 0, 0, 0, 0, 1],
                "": [1, 0, 0, 0, 0, 0, 1],
            },
        )
        self.assertEqual(self.dead_letters(), {"a": "job: mail\nGiveUp: no such customer"})
        self.assertIn("a job_name hook raised TypeError", self.outcomes()["problems"][0])

    def test_a_kinds_counts_do_not_wait_for_a_long_job(self):
        self.broker.push(
            self.queue, [{"name": "quick"}] * 3 + [{"name": "slow", "until": "gate"}], partitions=1
        )
        self.start()
        self.wait(lambda: self.kinds().get("", {}).get("succeeded") == 3, "the counts")

    def test_several_queues_are_counted_apart(self):
        other = f"{self.queue}-other"
        self.push("good")
        self.push("bad", other, exit=1)
        self.assert_exits(self.start("--max-jobs=2", "--tries=1", f"--queue={self.queue},{other}"), 0)
        counts = {queue: totals[:3] for queue, totals in self.outcomes()["queues"].items()}
        self.assertEqual(counts, {self.queue: [1, 0, 0], other: [0, 1, 1]})

    def test_a_killed_workers_job_is_named_and_can_be_handed_back(self):
        [pushed] = self.broker.push(self.queue, [{"name": "poison", "kill": True, "kind": "crash"}])
        self.assert_exits(self.start(), -signal.SIGKILL)
        [named] = self.outcomes()["jobs"]
        self.assertEqual((named["name"], named["id"], named["try"]), ("crash", pushed["transaction_id"], 1))
        self.hand_back()
        self.assert_exits(self.start("--tries=1", "--max-jobs=1"), 0)
        self.assertEqual([self.outcomes()[key] for key in ("failed", "dead")], [0, 1])
        self.assertRegex(self.dead_letters()["poison"], "^job: crash\nits worker died")

    def test_a_job_that_backs_off_is_counted(self):
        self.push("bad", exit=1)
        self.start("--backoff=600")
        self.wait(lambda: self.outcomes().get("backing_off") == 1, "the backoff")
        self.wait_for_state("idle")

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


class BoundTests(Case):
    def setUp(self):
        self.path = self.folder() / "report"

    def make_report(self, queues):
        flags = ["a:b", f"--queue={','.join(queues)}", "--group=g", "--concurrency=70"]
        return Report(settings.parse(flags, {"QUEEN_SUPERVISOR_REPORT_FILE": str(self.path)}))

    def run_of(self, report, name, queue="q"):
        job = Job(name * 9, queue, "p", 1, None, None, name)
        return Run(SimpleNamespace(kind=report.kind_of(job)), job, Context(), 60)

    def outcomes(self, report):
        report.refresh()
        self.assertLessEqual(self.path.stat().st_size, MOST_BYTES)
        return json.loads(self.path.read_text().split("\n")[1])

    def test_the_longest_names_leave_a_valid_report(self):
        queues = [f"{number:02}" + "\N{DRAGON}" * 63 for number in range(70)]
        report = self.make_report(queues)
        for queue in queues:
            run = self.run_of(report, "\N{DRAGON}" * 128, queue)
            report.begin(run, is_first=True)
            report.count(run, Outcome(failed=True, missed=True, error="\0" * 999), run.started)
        outcomes = self.outcomes(report)
        self.assertEqual((outcomes["failed"], outcomes["running"], len(outcomes["jobs"])), (70, 70, 4))
        self.assertEqual(outcomes["kinds"][0]["queue"], queues[-1])

    def test_names_past_the_bound_are_counted_as_other(self):
        report = self.make_report(["q"])
        for number in range(1000):
            run = self.run_of(report, f"kind-{number}")
            report.count(run, SUCCESS, run.started)
        kinds = self.outcomes(report)["kinds"]
        self.assertEqual((len(kinds), kinds[0]["name"], kinds[0]["succeeded"]), (24, "other", 744))

    def test_only_a_success_that_began_later_ends_a_run_of_misses(self):
        report = self.make_report(["q"])
        early, first, second, late = (self.run_of(report, "mail") for _ in range(4))
        early.started, first.started, second.started, late.started = 1, 2, 3, 4
        miss = Outcome(failed=True, missed=True)
        endings = [(first, miss), (early, SUCCESS), (second, miss), (late, SUCCESS), (first, miss)]
        self.assertEqual([report.count(run, outcome, 9) for run, outcome in endings], [1, 1, 2, 0, 0])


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
        self.assertEqual((self.names("end"), self.unleased()), (["first"], 1))

    def test_a_file_that_is_missing_says_nothing(self):
        self.push("one")
        self.assert_exits(self.start("--max-jobs=1", QUEEN_SUPERVISOR_MASTER_FILE="missing"), 0)
        self.assertEqual(self.names("end"), ["one"])
