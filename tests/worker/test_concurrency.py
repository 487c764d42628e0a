import json
import signal
import threading
import time
from collections import Counter

from tests.worker.case import GROUP, WorkerCase
from tests.worker.tap import Tap


class ConcurrencyTests(WorkerCase):
    def push_many(self, count, partitions=64, **job):
        self.broker.push(self.queue, [{"name": f"job-{n}", **job} for n in range(count)], partitions)

    def test_a_plain_function_runs_on_threads_and_all_finish_after_sigterm(self):
        self.push_many(6, until="gate")
        worker = self.start("--concurrency=4")
        self.wait(lambda: len(self.events("start")) == 4 == self.outcomes().get("running"), "four jobs")
        self.assertEqual(len({event["thread"] for event in self.events("start")}), 4)
        starts = [job["since"] for job in self.outcomes()["jobs"]]
        self.assertEqual(float(self.report()[1]), min(starts))
        self.assertAlmostEqual(self.outcomes()["running_since"], sum(starts) / 4, places=2)
        worker.terminate()
        self.release()
        self.assert_exits(worker, 0)
        self.assertEqual((len(self.events("end")), self.depth()["ready"]), (4, 2))

    def test_async_functions_share_a_loop_even_behind_a_plain_decorator(self):
        for function in ("awaiting", "decorated"):
            self.setUp()
            self.push_many(5, **{"await": "gate"})
            worker = self.start("--concurrency=5", "--max-jobs=5", target=f"jobs:{function}")
            self.wait(lambda: len(self.events("awaiting")) == 5, "five jobs")
            self.release()
            self.assert_exits(worker, 0)
            self.assertEqual(len({event["thread"] for event in self.events("start")}), 1)

    def test_partitions_stay_in_order_and_tries_and_max_jobs_are_exact(self):
        jobs = [{"name": n, **({"exit": 1} if n % 7 == 0 else {})} for n in range(70)]
        self.broker.push(self.queue, jobs, partitions=5)
        self.assert_exits(self.start("--concurrency=8", "--backoff=0", "--max-jobs=90"), 0)
        starts = self.names("start")
        self.assertEqual(Counter(starts), {n: 3 if n % 7 == 0 else 1 for n in range(70)})
        for partition in range(5):
            order = [n for n in starts if n % 5 == partition]
            self.assertEqual(order, sorted(order))
        self.assertEqual(self.depth()["pending"], 0)

    def test_an_idle_worker_parks_one_poll(self):
        tap = Tap(self, self.broker)
        self.push_many(6, until="gate")
        self.start("--concurrency=6", QUEEN_URLS=tap.url)
        self.wait(lambda: len(self.events("start")) == 6, "six jobs")
        self.release()
        self.wait(lambda: tap.count("wait=true") > 2, "long polls")
        self.assertEqual(tap.most_waiting, 1)

    def test_a_job_that_raised_is_retried_beside_others(self):
        self.push("slow", until="gate")
        self.push("bad", exit=1)
        self.start("--concurrency=3", "--backoff=0")
        self.wait(lambda: "bad" in self.dead_letters(), "the last try")
        self.assertEqual(self.names("end"), [])

    def test_a_stuck_thread_ends_the_worker_after_the_other_jobs(self):
        self.push("stuck", until="never")
        worker = self.start("--concurrency=3", "--timeout=2", "--tries=1")
        self.wait_for("start", "stuck")
        self.wait(lambda: self.age_of("stuck") > 1, "half of its time")
        self.push("sound", until="gate")
        self.wait_for_log("cannot be cancelled")
        self.assertEqual(self.depth()["processing"], 2)
        self.release()
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertEqual((self.names("end"), list(self.dead_letters())), (["sound"], ["stuck"]))
        self.assertEqual(self.depth()["pending"], 0)

    def age_of(self, name):
        return time.monotonic() - next(e["at"] for e in self.events("start") if e["name"] == name)

    def test_a_job_that_blocks_the_loop_spends_no_try_of_another(self):
        self.push("sound", **{"await": "gate"})
        self.push("blocker", until="never")
        flags = "--concurrency=2", "--tries=1"
        self.assert_exits(self.start(*flags, "--timeout=0.5", target="jobs:awaiting"), -signal.SIGKILL)
        self.release()
        self.assert_exits(self.start(*flags, "--max-jobs=1", target="jobs:awaiting"), 0)
        self.assertEqual((self.names("end"), list(self.dead_letters())), (["sound"], ["blocker"]))

    def test_a_job_that_kills_its_worker_spends_one_try_of_the_others(self):
        self.push_many(3, until="lost")
        self.push("poison", kill=True, kill_after="crowded")
        self.push_many(3, until="lost")
        worker = self.start("--concurrency=7")
        self.wait(lambda: len(self.events("start")) == 7, "seven jobs")
        self.release("crowded")
        for _ in range(3):
            self.assert_exits(worker, -signal.SIGKILL)
            self.release("lost")
            self.hand_back()
            worker = self.start("--concurrency=7")
        self.wait_until_done()
        self.assertEqual((self.names("start").count("poison"), list(self.dead_letters())), (3, ["poison"]))
        self.assertEqual(max(e["attempt"] for e in self.events("start") if e["name"] != "poison"), 2)
        self.assertEqual(len(self.events("end")), 6)

    def test_lost_jobs_that_reach_a_busy_worker_together_run_one_by_one_and_lose_no_more(self):
        self.push_many(4, until="never")
        victim = self.start("--concurrency=4", QUEEN_SUPERVISOR_REPORT_FILE="victim")
        self.wait(lambda: len(self.events("start")) == 4, "four jobs")
        victim.kill()
        victim.wait()
        tap = Tap(self, self.broker)
        self.push_many(4, until="gate")
        self.start("--concurrency=4", "--tries=2", QUEEN_URLS=tap.url)
        self.wait(lambda: len(self.events("start")) == 8, "four more")
        self.hand_back("victim")
        self.release("never")
        # Each slot's next pop is answered only once all four have been made.
        together = threading.Barrier(4, action=lambda: setattr(tap, "before_answer", lambda answer: None))
        tap.before_answer = lambda answer: (
            isinstance(answer, dict) and "messages" in answer and together.wait(20)
        )
        self.release()
        self.wait_until_done()
        self.assertEqual([event["attempt"] for event in self.events("start")[8:]], [2] * 4)
        self.assertEqual((self.dead_letters(), ("retry", None) in tap.verdicts), ({}, True))

    def test_a_job_that_is_lost_while_it_waits_to_be_alone_spends_no_try(self):
        self.push("sound", until="gate")
        victim = self.start(QUEEN_SUPERVISOR_REPORT_FILE="victim")
        self.wait_for("start", "sound")
        victim.kill()
        self.push("poison", kill=True, kill_after="crowded")
        worker = self.start("--concurrency=2", "--tries=2")
        self.wait_for("start", "poison")
        self.hand_back("victim")
        self.wait(lambda: self.read("report.leases").count("leaseId") == 2, "the second delivery")
        self.release("crowded")
        self.assert_exits(worker, -signal.SIGKILL)
        self.release()
        sound = json.loads(self.read("victim.leases"))["transactionId"]
        self.hand_back(only=sound)
        self.assert_exits(self.start("--concurrency=2", "--tries=2", "--max-jobs=1"), 0)
        self.assertEqual((self.names("end"), self.events("start")[-1]["attempt"]), (["sound"], 2))

    def start_beside_a_long_job(self, rules):
        """A worker that has a long job in hand, and then gets one that was lost."""
        self.push("lost", partition="lost", until="found")
        victim = self.start(QUEEN_SUPERVISOR_REPORT_FILE="victim")
        self.wait_for("start", "lost")
        victim.kill()
        victim.wait()
        self.release("found")
        self.push("long", partition="long", until="gate")
        tap = Tap(self, self.broker)
        target = self.application(f"from queen.supervisor.worker import rules\nvars(rules).update({rules})")
        self.start("--concurrency=3", "--tries=2", target=target, QUEEN_URLS=tap.url)
        self.wait_for("start", "long")
        self.hand_back("victim")
        self.wait(lambda: tap.verdicts, "the lost job to be put off")
        return tap

    def test_a_job_that_must_run_alone_does_not_idle_the_worker_behind_a_long_one(self):
        self.start_beside_a_long_job({"LONG_JOB_SECONDS": 0, "PUT_OFF_SECONDS": 0.3, "MOST_PUT_OFF": 999})
        self.push("quick", partition="quick")
        self.wait_for("end", "quick")
        self.assertEqual(self.names("end"), ["quick"])
        self.release()
        self.wait_for("end", "lost")
        self.assertEqual((self.events("start")[-1]["attempt"], self.dead_letters()), (2, {}))

    def test_it_is_put_off_only_so_often(self):
        tap = self.start_beside_a_long_job({"LONG_JOB_SECONDS": 0, "PUT_OFF_SECONDS": 0.1, "MOST_PUT_OFF": 2})
        self.wait(lambda: len(tap.verdicts) == 2 and self.depth()["processing"] == 2, "its third coming")
        self.push("quick", partition="quick")
        self.release()
        self.wait_until_done()
        self.assertEqual([status for status, _ in tap.verdicts].count("retry"), 2)

    def test_without_the_key_value_store_every_delivery_is_a_try(self):
        for refused in ("getPrefix", "put"):
            self.setUp()
            tap = Tap(self, self.broker)
            tap.refuse_body = lambda body, refused=refused: refused in str(body)
            self.push("bad", exit=1)
            self.start("--concurrency=2", "--backoff=0", QUEEN_URLS=tap.url)
            self.wait(self.dead_letters, "the last try")
            self.assertEqual([event["attempt"] for event in self.events("start")], [1, 2, 3])

    def hand_back(self, report="report", only="leaseId"):
        for line in filter(lambda line: only in line, self.read(f"{report}.leases").splitlines()):
            verdict = {**json.loads(line), "consumerGroup": GROUP, "status": "retry"}
            self.broker.request("POST", "/api/v1/ack", verdict)
