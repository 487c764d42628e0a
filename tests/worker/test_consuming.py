import json
import signal
import threading
import time

from tests.worker.case import WorkerCase
from tests.worker.tap import Tap


class ConsumingTests(WorkerCase):
    def test_backlog_is_taken_in_priority_order(self):
        urgent = f"{self.queue}-urgent"
        for name, queue in [("low-1", None), ("high-1", urgent), ("low-2", None), ("high-2", urgent)]:
            self.push(name, queue, partition="only")
        worker = self.start("--max-jobs=5", f"--queue={urgent},{self.queue}")
        self.wait_for("end", "low-2")
        self.push("late")
        self.assert_exits(worker, 0)
        self.assertEqual(self.names("end"), ["high-1", "high-2", "low-1", "low-2", "late"])
        self.assertEqual(self.depth()["pending"], 0)
        self.assertEqual(self.read("log"), "")

    def test_reports_follow_the_worker(self):
        worker = self.start("--timeout=300", IMPORT_UNTIL="imported")
        self.wait(lambda: self.events("import"), "the import")
        self.assertEqual(self.report()[0], "starting")
        self.release("imported")
        self.wait_for_state("idle")
        self.push("one", until="gate", describe=True)
        self.wait_for("description", "one")
        state, since, jobs, _, timeout = self.report()
        self.assertEqual((state, jobs, timeout), ("busy", "0", "300"))
        self.assertLess(float(since), self.events("start")[0]["at"] + 0.001)
        self.assertFalse(self.events("description")[0]["twisted"])
        self.release()
        self.wait_for_state("idle")
        worker.send_signal(signal.SIGINT)
        self.assert_exits(worker, 0)
        state, _, jobs, worked = self.report()
        self.assertEqual((state, jobs), ("stopping", "1"))
        self.assertGreater(float(worked), 0)

    def test_telemetry_counts_jobs_and_failures(self):
        self.push("good")
        self.push("bad", exit=3)
        worker = self.start("--max-jobs=2", "--tries=1")
        self.assert_exits(worker, 0)
        telemetry = json.loads(self.read(f"telemetry/{worker.pid}.json"))
        self.assertEqual((telemetry["supervisor"], telemetry["connection"]), ("orders", "main"))
        runtimes = telemetry["queues"][self.queue]
        self.assertEqual((runtimes["samples"], runtimes["failures"]), (2, 1))

    def test_a_missing_state_directory_fails_nothing(self):
        self.push("one")
        names = ("REPORT_FILE", "EXITS_DIR", "TELEMETRY_DIR")
        gone = {f"QUEEN_SUPERVISOR_{name}": str(self.home / "gone" / name) for name in names}
        self.assert_exits(self.start("--memory=1", **gone), 12)
        self.assertEqual(self.depth()["pending"], 0)
        self.assertFalse((self.home / "gone").exists())

    def test_lease_is_kept_while_a_function_blocks(self):
        taps = {}
        for function in ("plain", "awaiting"):
            queue, taps[function] = f"{self.queue}-{function}", Tap(self, self.broker)
            self.push(function, queue, until="gate")
            self.start(
                "--retry-after=1", target=f"jobs:{function}", QUEEN_QUEUE=queue, QUEEN_URLS=taps[function].url
            )
        self.wait(
            lambda: all(tap.count("/extend") > 4 for tap in taps.values()), "more than a lease's length"
        )
        self.release()
        self.wait(lambda: all(tap.count("/pop") > 2 for tap in taps.values()), "the next pops")
        self.assertEqual(sorted(self.names("start")), ["awaiting", "plain"])
        self.assertEqual(self.read("log"), "")

    def test_a_job_can_terminate_its_own_processes(self):
        self.push("one", subprocess=True)
        self.assert_exits(self.start("--max-jobs=1"), 0)
        self.assertEqual(self.names("end"), ["one"])


class LeavingTests(WorkerCase):
    def test_signals_let_the_job_finish_even_if_it_made_a_client(self):
        self.push("first", partition="only", until="gate", client=True)
        self.push("second", partition="only")
        worker = self.start()
        self.wait_for("client", "first")
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGTERM):
            worker.send_signal(number)
        self.release()
        self.wait(lambda: worker.terminate() or worker.poll() is not None, "the exit, under more signals")
        self.assert_exits(worker, 0)
        self.assertEqual((self.names("start"), self.names("end")), (["first"], ["first"]))
        self.assertEqual((self.depth()["pending"], self.unleased()), (1, 1))

    def test_a_job_on_its_way_at_sigterm_is_run(self):
        tap, signalled, granted = Tap(self, self.broker), threading.Event(), threading.Event()
        self.addCleanup(signalled.set)
        tap.before_answer = lambda answer: granted.set() or signalled.wait()
        self.push("one")
        worker = self.start(QUEEN_URLS=tap.url)
        self.wait(granted.is_set, "the lease")
        worker.terminate()
        signalled.set()
        self.assert_exits(worker, 0)
        self.assertEqual((self.names("end"), self.depth()["pending"]), (["one"], 0))

    def test_sigterm_during_the_import_takes_no_job(self):
        self.push("one")
        worker = self.start(IMPORT_UNTIL="gate")
        self.wait(lambda: self.events("import"), "the import")
        worker.terminate()
        self.release()
        self.assert_exits(worker, 0)
        self.assertEqual((self.names("start"), self.unleased()), ([], 1))

    def test_sigterm_ends_a_rest(self):
        self.push("first", partition="only")
        self.push("second", partition="only")
        worker = self.start("--rest=600")
        self.wait_for("end", "first")
        self.wait_for_state("idle")
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assertEqual(self.names("start"), ["first"])

    def test_max_time_ends_an_idle_worker(self):
        self.assert_exits(self.start("--max-time=0.2"), 0)
        self.assertEqual(list(self.exits.iterdir()), [])

    def test_memory_ends_the_worker_after_the_job(self):
        self.push("small", partition="only")
        self.push("large", partition="only", mib=120)
        worker = self.start(QUEEN_WORKER_MEMORY="120")
        self.assert_exits(worker, 12)
        self.assertEqual(self.read(f"exits/{worker.pid}"), "memory")
        self.assertEqual((self.names("end"), self.depth()["pending"]), (["small", "large"], 0))

    def test_memory_below_the_size_at_import_is_named(self):
        self.start("--memory=1")
        self.wait(lambda: "less than a worker starts with" in str(self.outcomes()), "the problem")

    def test_no_more_jobs_are_taken_near_the_memory_limit(self):
        target = self.application("""
            def plain(job):
                ballast = b"x" * 20 * 2**20
                note("start", name=len(ballast))
                wait_for("gate")
        """)
        self.broker.push(self.queue, [{}] * 30)
        self.start("--concurrency=30", "--memory=250", target=target)
        self.wait(lambda: len(self.events("start")) >= 4, "several jobs at once")
        time.sleep(0.5)  # Nothing marks that no more are coming.
        self.assertLess(len(self.events("start")), 14)
        self.release()
        self.wait(lambda: len(self.events("start")) > 14, "more jobs")
