"""Loads that are recorded or made up, and the advice that comes of them."""

import json
import time
import tomllib

from queen.supervisor.history import store
from queen.supervisor.history.values import ALL, KindRecord, Step, Sums, Work
from queen.supervisor.state.directory import StateDirectory
from tests.support.case import Case
from tests.support.master import ctl, fixed, pool, write_config


def step(jobs, runtime=1, **more):
    return Sums(seconds=10, arrivals=jobs, jobs=jobs, timed=jobs, worked=jobs * runtime, boot=0.2)._replace(
        **more
    )


class RecordedCase(Case):
    def setUp(self):
        self.here, self.now = self.folder(), int(time.time()) // 10 * 10

    def configure(self, **pools):
        write_config(self.here, "http://queen.test", pools, poll_interval=3)

    def record(self, steps, ago=0, queue="default", total=True, kinds=None):
        start = self.now - 10 * len(steps) - ago
        points = [
            Step(start + 10 * n, dict.fromkeys([("jobs", queue), *[ALL] * total], sums), kinds or {})
            for n, sums in enumerate(steps)
        ]
        store.write(StateDirectory(str(self.here / "state"), create=True), points, [], time.time())

    def ask(self, *words):
        done = ctl(*words, "--json", cwd=self.here)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)


class SimulateTests(RecordedCase):
    def test_a_replay_joins_the_times_when_a_master_ran_and_can_be_multiplied(self):
        self.configure(jobs=fixed(count=8))
        self.record([step(20)] * 6, ago=7200)
        self.record([step(20)] * 6)
        found = self.ask("simulate", "--recorded")
        self.assertEqual((found["jobs"], list(found["pools"])), (240, ["jobs"]))
        self.assertApproximates(found["worker_seconds"], 8 * 120, 20)
        self.assertEqual(self.ask("simulate", "--recorded", "1h", "--load", 3)["jobs"], 360)

    def test_a_burst_is_replayed_at_once_with_the_runtime_that_was_learnt_later(self):
        self.configure(jobs=fixed(count=10))
        burst = Sums(seconds=10, arrivals=200, burst=200, burst_squares=200**2)
        self.record([step(20, 0.01), burst, step(200, 1, arrivals=0)])
        self.assertApproximates(self.ask("simulate", "--recorded")["wait_mean"], 9, 1)

    def test_with_no_record_it_says_what_else_to_do(self):
        self.configure(jobs=fixed())
        self.record([Sums(seconds=10, depth_peak=5)])
        done = ctl("simulate", "--recorded", cwd=self.here)
        self.assertRegex(done.stderr, "(?s)no worker has told of the jobs of default.*--rate with --runtime")
        self.assertEqual(done.returncode, 1)

    def test_a_record_with_many_failures_is_said_to_be_no_guide(self):
        self.configure(jobs=fixed(count=2))
        self.record([step(4, failed=0)] * 31)
        self.assertEqual(ctl("simulate", "--recorded", cwd=self.here).stderr, "")
        self.record([step(4, failed=2)] * 31, ago=3600)
        words = "25% of the recorded tries failed"
        self.assertIn(words, ctl("simulate", "--recorded", cwd=self.here).stderr)
        self.assertIn(words, ctl("advise", cwd=self.here).stdout)

    def test_a_steady_load_needs_no_data(self):
        self.configure(jobs=fixed(count=4))
        light, heavy = (self.ask("simulate", "--rate", 1, "--runtime", 1, "--load", x) for x in (1, 8))
        self.assertEqual((light["jobs"], light["wait_p50"], heavy["jobs"]), (600, 0, 4800))
        self.assertApproximates(heavy["wait_mean"], 300, 30)

    def test_a_limit_that_is_given_or_recorded_bounds_the_work_done(self):
        self.configure(jobs=fixed(count=20))
        free = self.ask("simulate", "--rate", 4, "--runtime", 1)["wait_mean"]
        for flag in ("--cores", "--shared-limit"):
            limited = self.ask("simulate", "--rate", 4, "--runtime", 1, flag, 2)["wait_mean"]
            self.assertEqual((free, round(limited, -2)), (0, 300))
        # Each took 10 s only because 20 shared the service.
        self.record([step(20, 10, shared_limit=2)] * 60)
        self.assertLess(self.ask("simulate", "--recorded")["wait_mean"], 10)
        self.assertApproximates(self.ask("simulate", "--recorded", "--load", 2)["wait_mean"], 300, 30)

    def test_one_queues_bottleneck_does_not_slow_the_others(self):
        self.configure(jobs=pool(queues=["default", "mail"], max_processes=30))
        self.record([step(10, cores=2)] * 30)
        self.record([step(100)] * 30, queue="mail", total=False)
        self.assertLess(self.ask("simulate", "--recorded")["wait_mean"], 1)
        self.assertGreater(self.ask("simulate", "--recorded", "--cores", 2)["wait_mean"], 100)

    def test_a_trace_can_be_multiplied(self):
        self.configure(jobs=fixed(count=4))
        (self.here / "trace.csv").write_text(
            "arrival,queue,runtime\n" + "".join(f"{t},default,0.1\n" for t in range(200))
        )
        for load, jobs in ((3, 600), (0.5, 100)):
            self.assertApproximates(
                self.ask("simulate", "--trace", "trace.csv", "--load", load)["jobs"], jobs, 15
            )

    def test_wrong_usage_is_refused(self):
        for words in (
            "",
            "--rate 1",
            "--rate 1 --runtime nan",
            "--recorded --trace x",
            "--recorded 3",
            "--recorded --load 0",
        ):
            self.assertEqual(ctl("simulate", *words.split(), cwd=self.here).returncode, 2, words)


class AdviseTests(RecordedCase):
    def test_the_printed_lines_meet_the_wait_and_then_leave_nothing_to_change(self):
        keys = {"strategy": "size", "min_processes": 1, "max_processes": 4}
        self.configure(jobs=pool(**keys))
        self.record([step(50)] * 30)
        [report] = self.ask("advise")
        self.assertGreater(min(report[row]["wait_mean"] for row in ("before", "under_wait")), 20)
        _, stanza, *_ = ctl("advise", cwd=self.here).stdout.split("\n\n")
        changes = tomllib.loads(stanza)["supervisors"]["jobs"]
        self.assertEqual((changes, changes["strategy"]), (report["changes"], "wait"))
        self.assertIn(changes["max_processes"], range(6, 11))
        self.configure(jobs=pool(**keys | changes))
        self.assertLessEqual(self.ask("simulate", "--recorded")["wait_p95"], 1)
        self.assertEqual(self.ask("advise")[0]["changes"], {})

    def test_a_fixed_pool_that_is_too_large_is_cut(self):
        self.configure(jobs=fixed(count=30))
        self.record([step(20)] * 30)
        [report] = self.ask("advise")
        self.assertIn(report["changes"]["processes"], (3, 4, 5))
        self.assertTrue(report["meets_target"])

    def test_stretches_of_a_long_record_see_a_backlog_that_takes_hours_to_grow(self):
        self.configure(jobs=fixed(count=2))
        self.record([step(0)] * 360 + [step(22)] * 720 + [step(0)] * 360)
        [report] = self.ask("advise")
        self.assertApproximates(report["before"]["wait_mean"], 360, 50)
        self.assertApproximates(report["before"]["worker_hours"], 8, 0.2)
        self.assertIn("stretches", str(report["notes"]))

    def test_it_asks_for_no_more_workers_than_a_recorded_bottleneck_can_use(self):
        self.configure(jobs=pool(max_processes=2))
        for limit, words in (
            ("cores", "the CPU"),
            ("shared_limit", "a service"),
            ("partitions", "only 3 partitions"),
        ):
            self.record([step(50, 0.5, **{limit: 3})] * 30)
            [report] = self.ask("advise", "--load", 2)
            self.assertEqual((report["changes"].get("max_processes"), report["meets_target"]), (3, False))
            self.assertIn(words, str(report["notes"]))
            (self.here / "state" / "history.sqlite").unlink()

    def test_a_slow_kind_is_named_if_quick_ones_wait_behind_it(self):
        self.configure(jobs=pool(["work"], max_processes=20))
        work = {"quick": Work(300, seconds=30), "report": Work(3, seconds=90)}
        kinds = {("jobs", "default", name): KindRecord(each) for name, each in work.items()}
        self.record([step(30, 0.4, partitions=16)] * 60, kinds=kinds)
        words = r"In default, report takes 30 s .* Give it its own queue"
        self.assertRegex(self.ask("advise")[0]["notes"][0], words)
        self.assertNotIn("own queue", str(self.ask("advise", "--partitions", 10**6, "--boot", 0)))

    def test_a_few_of_many_queues_stand_for_the_rest(self):
        queues = [f"queue-{n}" for n in range(256)]
        self.configure(jobs=fixed(count=1000, queues=queues))
        lanes = dict.fromkeys([ALL, *(("jobs", queue) for queue in queues)], step(10))
        steps = [Step(self.now - 10 * n, lanes) for n in range(31, 0, -1)]
        store.write(StateDirectory(str(self.here / "state"), create=True), steps, [], time.time())
        [report] = self.ask("advise", "--wait", 5)
        self.assertIn("of its 256 queues stand for the rest", str(report["notes"]))
        self.assertApproximates(report["jobs"], 256 * 310, 256)
        self.assertApproximates(report["before"]["worker_hours"], 1000 * 310 / 3600, 9)
        self.assertIn(report["changes"]["processes"], range(300, 700))

    def test_it_says_when_it_has_too_little(self):
        self.configure(jobs=pool())
        self.record([step(1)] * 40)
        done = ctl("advise", cwd=self.here)
        self.assertEqual((done.returncode, "too little to go on: 40 jobs" in done.stdout), (1, True))
        self.assertIn("the pools are jobs", ctl("advise", "jbos", cwd=self.here).stderr)
