import fcntl
import signal
import time
from collections import Counter
from functools import partial

from tests.worker.case import WorkerCase, require_packages
from tests.worker.tap import Tap


class ConcurrencyTests(WorkerCase):
    def push_many(self, count, partitions=64, **job):
        self.broker.push(self.queue, [{"name": f"job-{n}", **job} for n in range(count)], partitions)

    def test_a_plain_function_runs_on_threads_and_all_finish_after_sigterm(self):
        self.push_many(6, until_stop=True)
        worker = self.start("--concurrency=4")
        self.wait(lambda: len(self.events("start")) == 4 == self.outcomes().get("running"), "four jobs")
        self.assertEqual(len({event["thread"] for event in self.events("start")}), 4)
        starts = [job["since"] for job in self.outcomes()["jobs"]]
        self.assertAlmostEqual(float(self.report()[1]), min(starts), places=2)
        self.assertAlmostEqual(self.outcomes()["running_since"], sum(starts) / 4, places=2)
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assertEqual((len(self.events("end")), self.unleased()), (4, 2))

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
        self.assertEqual((self.depth()["pending"], self.dead_letters()), (2, {}))
        self.release()
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertEqual((self.names("end"), list(self.dead_letters())), (["sound"], ["stuck"]))
        self.assertEqual(self.depth()["pending"], 0)

    def test_stuck_threads_have_ended_before_their_jobs_go_back(self):
        target = self.application("""
            import fcntl

            def plain(job):
                fcntl.flock(lock := open(job["name"], "w"), fcntl.LOCK_EX)
                wait_for("never")
        """)
        tap, still_running = Tap(self, self.broker), []
        tap.refuse = lambda path, headers: (
            still_running.extend(self.locked("job-*")) if "/ack" in path else None
        )
        self.push_many(5)
        worker = self.start("--concurrency=5", "--timeout=1", target=target, QUEEN_URLS=tap.url)
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertEqual((len(tap.verdicts), still_running), (5, []))

    def locked(self, pattern):
        for path in self.home.glob(pattern):
            with path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield path.name

    def test_a_job_that_is_stuck_on_any_thread_ends_the_worker_and_costs_those_behind_it_nothing(self):
        require_packages("asgiref")
        self.application("""
            from concurrent.futures import ThreadPoolExecutor
            from asgiref.sync import sync_to_async

            pool = ThreadPoolExecutor(1)
            through_asgiref = lambda job: sync_to_async(plain)(job)

            async def through_a_pool(job):
                await asyncio.wrap_future(pool.submit(contextvars.copy_context().run, plain, job))

            import contextvars
        """)
        for function in ("through_asgiref", "through_a_pool"):
            self.push(f"stuck-{function}", until="never")
            flags = "--concurrency=4", "--tries=1", "--timeout=1.5"
            worker = self.start(*flags, target=f"shop:{function}")
            self.wait_for("start", f"stuck-{function}")
            self.push_many(3)
            self.assert_exits(worker, -signal.SIGKILL)
            self.assert_exits(self.start(*flags, "--max-jobs=3"), 0)
        self.assertEqual(sorted(self.dead_letters()), ["stuck-through_a_pool", "stuck-through_asgiref"])
        self.assertEqual(len(self.events("end")), 6)

    def test_a_timeout_beside_a_neighbours_program_cancels_only_the_job(self):
        self.push("slow", sleep=600)
        worker = self.start(
            "--concurrency=2", "--timeout=2", "--tries=1", "--max-jobs=2", target="jobs:awaiting"
        )
        self.wait(
            lambda: self.report()[:1] == ["busy"] and time.monotonic() - float(self.report()[1]) > 1, "half"
        )
        self.push("sound", spawn=["sh", "-c", "while [ ! -e gate ]; do sleep 0.02; done"])
        self.wait(self.dead_letters, "the timeout")
        self.release()
        self.assert_exits(worker, 0)
        self.assertEqual(self.names("end"), ["sound"])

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

    def survive_killers(self, *flags):
        """Plays the master until the queue is empty. Returns the number of deaths."""
        for deaths in range(20):
            worker = self.start(*flags)
            self.wait(lambda w=worker: w.poll() or not self.depth()["pending"], "a death, or an empty queue")
            if not worker.poll():
                return deaths
            self.release("lost")
            self.hand_back()
        return None

    def test_a_killer_is_dead_after_its_tries_and_takes_no_other_job_with_it(self):
        for tries, runs in [(3, 3), (2, 2), (1, 2)]:
            self.setUp()
            self.push_many(3, until="lost")
            self.push("poison", kill=True, kill_after="crowded")
            self.push_many(3, until="lost")
            # A job that is on its way as its worker dies comes back with its lease.
            flags = "--concurrency=7", "--retry-after=2", f"--tries={tries}"
            worker = self.start(*flags)
            self.wait(lambda: len(self.events("start")) == 7, "seven jobs")
            self.release("crowded")
            self.assert_exits(worker, -signal.SIGKILL)
            self.release("lost")
            self.hand_back()
            self.assertEqual(self.survive_killers(*flags), runs - 1)
            self.assertEqual((len(self.attempts("poison")), list(self.dead_letters())), (runs, ["poison"]))
            self.assertEqual(len(set(self.names("end"))), 3)

    def test_a_killer_that_has_the_worker_to_itself_gets_no_second_run_of_one(self):
        self.push("poison", kill=True)
        self.assertEqual(self.survive_killers("--concurrency=4", "--tries=1"), 1)
        self.assertEqual(list(self.dead_letters()), ["poison"])

    def test_jobs_that_return_after_a_stall_spend_no_try_and_run_side_by_side(self):
        self.push_many(8, until="gate")
        stalled = self.start("--concurrency=8", "--retry-after=1", QUEEN_SUPERVISOR_REPORT_FILE="stalled")
        self.wait(lambda: len(self.events("start")) == 8, "eight jobs")
        stalled.send_signal(signal.SIGSTOP)
        self.start("--concurrency=8", "--tries=1")
        self.wait(lambda: len(self.events("start")) == 16, "all eight again")
        self.assertEqual({event["attempt"] for event in self.events("start")}, {1})

    def test_without_the_key_value_store_a_killer_still_comes_to_an_end(self):
        self.require_counted_deliveries()
        for refused in ("getPrefix", "put"):
            self.setUp()
            tap = Tap(self, self.broker)
            tap.refuse_body = lambda body, refused=refused: refused in str(body)
            self.push("poison", kill=True)
            self.patch(self, "hand_back", partial(WorkerCase.hand_back, self, with_notes=False))
            self.assertEqual(self.survive_killers("--tries=1", f"--url={tap.url}"), 4)
            self.assertIn("key/value store refuses us", self.read("log"))
