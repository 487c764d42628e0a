"""What a job can know and say, its hooks, and the things that jobs do to their process."""

import os
import signal
import subprocess

from tests.support.master import is_alive
from tests.support.programs import BIN
from tests.worker.case import WorkerCase, require_packages
from tests.worker.tap import Tap

# A program whose own child outlives it, and notes its pid.
PROGRAM = ["sh", "-c", "sleep 600 & echo $! > program; wait"]


class SayingTests(WorkerCase):
    def test_a_job_knows_itself(self):
        [pushed] = self.broker.push(self.queue, [{"name": "one", "describe": True}], partition="mine")
        self.assert_exits(self.start("--max-jobs=1", target="jobs:threaded"), 0)
        job = self.events("description")[0]["job"]
        known = [job[key] for key in ("id", "queue", "partition", "attempt")]
        self.assertEqual(known, [pushed["transaction_id"], self.queue, "mine", 1])
        self.assertGreater(job["age"], 0)

    def test_a_job_can_ask_for_a_later_try_or_none(self):
        self.push("later", retry=0.3)
        self.push("faulty", retry=0, because=True)
        self.push("never", give_up=True)
        self.assert_exits(self.start("--max-jobs=5", "--backoff=600", target="jobs:decorated"), 0)
        first, second = (event["at"] for event in self.events("start") if event["name"] == "later")
        self.assertGreaterEqual(second - first, 0.3)
        self.assertEqual(self.dead_letters(), {"never": "GiveUp: no such customer"})
        self.assertEqual([self.outcomes()[key] for key in ("succeeded", "failed", "dead")], [2, 2, 1])

    def test_a_long_backoff_survives_a_kill(self):
        self.push("bad", exit=1)
        victim = self.start("--backoff=2", "--retry-after=1")
        self.wait(lambda: self.outcomes().get("backing_off"), "the backoff")
        victim.kill()
        self.assert_exits(self.start("--tries=2", "--max-jobs=1"), 0)
        first, second = self.events("start")
        self.assertGreaterEqual(second["at"] - first["at"], 2)

    def test_a_postponed_job_keeps_its_try_its_payload_and_its_time_across_workers(self):
        self.push("later", postpone=[0, 1])
        self.assert_exits(self.start("--tries=1", "--max-jobs=2", target="jobs:destructive"), 0)
        self.assert_exits(self.start("--tries=1", "--max-jobs=1", target="jobs:destructive"), 0)
        _, second, third = self.events("start")
        self.assertGreaterEqual(third["at"] - second["at"], 1)
        self.assertEqual((self.attempts("later"), self.names("end")), ([1, 1, 1], ["later"]))

    def test_a_job_that_always_comes_back_keeps_no_other_out(self):
        self.push("endless", exit=1)
        self.start("--tries=0", "--backoff=0")
        self.wait(lambda: len(self.events("start")) > 2, "retries")
        self.push("other")
        self.wait_for("end", "other")

    def test_a_long_job_learns_of_a_stop_and_saves_its_place(self):
        target = self.application("""
            def plain(job):
                signal.signal(signal.SIGTERM, lambda *details: sys.exit())
                note("start", name="long", attempt=current_job().attempt)
                while not current_job().stopping:
                    time.sleep(0.01)
                raise Postpone(after=0)
        """)
        self.push("long")
        for runs in (1, 2):
            worker = self.start("--tries=1", target=target)
            self.wait(lambda runs=runs: self.attempts("long") == [1] * runs, "the job")
            worker.terminate()
            self.assert_exits(worker, 0)
        self.assertEqual((self.dead_letters(), self.unleased()), ({}, 1))
        self.assertIn("check current_job().stopping", self.read("log"))

    def test_each_job_starts_as_on_start_left_things_and_a_failure_is_told_in_its_context(self):
        self.application("""
            import contextvars, decimal
            from queen.supervisor.worker import on_failure, on_start

            user = contextvars.ContextVar("user")

            @on_start
            async def start():
                user.set("nobody")
                decimal.getcontext().prec = 9

            on_failure(lambda job, error: note("told", name=user.get()))

            def plain(job):
                note("found", name=[user.get(), decimal.getcontext().prec])
                user.set(job["name"])
                decimal.getcontext().prec = 2
                raise ValueError

            async def awaiting(job):
                plain(job)

            decorated = lambda job: awaiting(job)
        """)
        for function in ("plain", "awaiting", "decorated"):
            self.push("a", partition="only")
            self.push("b", partition="only")
            self.assert_exits(self.start("--tries=1", "--max-jobs=2", target=f"shop:{function}"), 0)
        self.assertEqual((self.names("found"), self.names("told")), ([["nobody", 9]] * 6, ["a", "b"] * 3))

    def test_a_job_on_a_thread_can_use_the_sdk(self):
        self.push("one", client=True)
        self.assert_exits(self.start("--concurrency=2", "--max-jobs=1"), 0)
        self.assertEqual(self.names("end"), ["one"])


class HookTests(WorkerCase):
    HOOKS = """
        from queen.supervisor.worker import around_job, on_exit, on_failure, on_start

        @on_start
        async def started():
            note("hook", name="start")

        @around_job
        def around(job):
            note("hook", name=f"before {job.payload['name']}")
            try:
                yield
            finally:
                note("hook", name="after")

        @around_job
        async def around_async(job):
            note("hook", name="async")
            yield

        on_failure(lambda job, error: 1 / 0)
        on_failure(lambda job, error: note("hook", name=repr(error)))
        on_exit(lambda: note("hook", name="exit"))
    """

    def hooks_around(self, function):
        self.application(self.HOOKS)
        self.push("bad", **{"raise": "no"})
        self.assert_exits(self.start("--max-jobs=1", "--tries=1", target=f"shop:{function}"), 0)
        self.assertIn("ZeroDivisionError", self.read("log"))
        return self.names("hook")

    def test_hooks_of_a_plain_function(self):
        self.assertEqual(
            self.hooks_around("plain"), ["start", "before bad", "after", "ValueError('no')", "exit"]
        )

    def test_hooks_of_an_async_function(self):
        expected = ["start", "before bad", "async", "after", "ValueError('no')", "exit"]
        self.assertEqual(self.hooks_around("awaiting"), expected)

    def test_a_start_hook_that_raises_takes_no_job(self):
        self.push("one")
        target = self.application("from queen.supervisor.worker import on_start\non_start(lambda: 1 / 0)")
        self.assert_exits(self.start(target=target), 1)
        self.assertEqual(self.unleased(), 1)

    def test_sentry_gets_exceptions_and_timeouts(self):
        require_packages("sentry_sdk")
        target = self.application("""
            import sentry_sdk

            class Journal(sentry_sdk.transport.Transport):
                def capture_envelope(self, envelope):
                    if event := envelope.get_event():
                        note("sentry", name=event["exception"]["values"][-1]["type"])

            sentry_sdk.init("http://key@127.0.0.1/1", transport=Journal, auto_enabling_integrations=False)
        """)
        self.push("bad", partition="only", **{"raise": "no"})
        self.push("stuck", partition="only", until="never")
        self.assert_exits(self.start("--tries=1", "--timeout=0.5", target=target), -signal.SIGKILL)
        self.assertEqual(self.names("sentry"), ["ValueError", "JobTimeout"])

    def test_without_a_handler_failures_go_to_stderr_once(self):
        self.push("bad")
        self.assert_exits(self.start("--tries=1", "--max-jobs=1", target="builtins:int"), 0)
        self.assertRegex(self.read("log"), r"\Aqueen-worker\[\d+\]: job .* is dead-lettered\nTraceback")
        self.assertEqual(self.read("log").count("TypeError"), 1)


class HazardTests(WorkerCase):
    def assert_jobs_survive(self, output, *jobs):
        self.broker.push(self.queue, [{"name": "one", **job} for job in jobs])
        command = [BIN / "queen-worker", "jobs:plain", "--tries=1", f"--max-jobs={len(jobs)}"]
        self.assert_exits(self.spawn(command, self.variables(), stdout=output, stderr=output), 0)
        self.assertEqual(len(self.events("end")), len(jobs))

    def test_a_log_whose_reader_has_gone_fails_no_job(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, writer)
        os.close(reader)
        self.assert_jobs_survive(writer, {"run": ["echo"], "check": True}, {"print": 10})

    def test_a_log_that_is_not_read_fails_no_job(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        self.assert_jobs_survive(writer, *[{"print": 100_000}] * 30)

    def test_a_reader_that_stalls_loses_nothing_and_holds_up_no_job(self):
        self.broker.push(self.queue, [{"name": "one", "print": 50_000}] * 20)
        command = [BIN / "queen-worker", "jobs:plain", "--max-jobs=20"]
        worker = self.spawn(command, self.variables(), stdout=subprocess.PIPE)
        self.wait_until_done()
        self.assertEqual(worker.communicate()[0].splitlines(), [rb"\ud800" + b"x" * 50_000] * 20)

    def test_lines_that_are_lost_are_counted(self):
        target = self.application("""
            from queen.supervisor.worker import log
            log.BACKLOG_BYTES, log.READER_SECONDS = 1000, 0.1
            plain = lambda job: [print("x" * 99) for _ in range(2000)]
        """)
        self.push("one")
        with self.spawn(
            [BIN / "queen-worker", target], self.variables(), stdout=subprocess.PIPE
        ).stdout as pipe:
            self.wait(lambda: "lost" in str(self.outcomes().get("problems")), "the problem")
            self.wait_until_done()
            kept = 0
            while (line := pipe.readline()).startswith(b"x"):
                kept += 1
        self.assertIn(b" %d lines of output" % (2000 - kept), line)

    def test_a_thread_that_a_job_leaves_does_not_keep_the_worker(self):
        target = self.application("""
            import atexit
            atexit.register(note, "atexit")
            plain = lambda job: threading.Thread(target=time.sleep, args=(600,), name="sleeper").start()
        """)
        self.push("one")
        self.assert_exits(self.start("--max-jobs=1", target=target), 0)
        self.assertEqual((len(self.events("atexit")), "sleeper" in self.read("log")), (1, True))

    def test_a_task_that_is_cancelled_before_it_begins_fails_its_try(self):
        target = self.application("""
            from queen.supervisor.worker import on_start

            def cancelled(loop, work, **options):
                loop.set_task_factory(None)
                (task := asyncio.Task(work, loop=loop, **options)).cancel()
                return task

            @on_start
            async def sabotage():
                asyncio.get_running_loop().set_task_factory(cancelled)

            plain = awaiting
        """)
        self.push("one")
        self.assert_exits(self.start("--max-jobs=1", "--tries=1", target=target), 0)
        self.assertIn("cancelled before it began", self.dead_letters()["one"])

    def test_a_fault_in_the_patrol_is_told_and_ends_no_timeout(self):
        target = self.application("""
            from queen.supervisor.worker.settling.lease_keeper import LeaseKeeper
            LeaseKeeper.tend = lambda self, now: 1 / 0
        """)
        self.push("stuck", until="never")
        self.assert_exits(self.start("--timeout=0.3", target=target), -signal.SIGKILL)
        self.assertIn("ZeroDivisionError", self.outcomes()["problems"][0])

    def test_a_log_that_cannot_be_written_fails_no_job(self):
        with open(os.devnull) as read_only:
            self.assert_jobs_survive(read_only, {"print": 10})

    def test_payloads_that_python_cannot_read_are_dead_lettered_by_id(self):
        tap = Tap(self, self.broker)
        payloads = [
            b'{"n":"]\\"}","m":%b}' % (b"9" * 5000),
            b"9" * 5000,
            b"[" * 300_000 + b"]" * 300_000,
            b'"\xff"',
        ]
        tap.rewrite = lambda body: (
            body.replace(b'{"name": "odd"}', payloads.pop()) if b'"odd"' in body else body
        )
        pushed = self.broker.push(self.queue, [{"name": "odd"}] * 4 + [{"name": "good"}], partition="only")
        self.assert_exits(self.start("--max-jobs=5", QUEEN_URLS=tap.url), 0)
        self.assertEqual([status for status, _ in tap.verdicts], ["dlq"] * 4 + ["completed"])
        for job in pushed[:4]:
            self.assertIn(job["transaction_id"], self.read("log"))
        self.assertEqual(self.names("start"), ["good"])

    def test_a_child_that_a_job_forks_exits_with_its_own_status(self):
        for function, flags in [("plain", []), ("awaiting", []), ("plain", ["--concurrency=2"])]:
            self.push(function, fork=7)
            self.assert_exits(self.start("--max-jobs=1", *flags, target=f"jobs:{function}"), 0)
        self.assertEqual([event["status"] for event in self.events("child")], [7] * 3)
        self.assertEqual((len(self.events("start")), self.depth()["pending"]), (3, 0))

    def assert_program_ends_before_the_verdict(self, function, **job):
        tap, alive = Tap(self, self.broker), []
        tap.refuse = lambda path, headers: (
            alive.append(is_alive(int(self.read("program")))) if "ack" in path else None
        )
        self.push("stuck", **job)
        worker = self.start("--timeout=0.5", "--tries=1", target=f"jobs:{function}", QUEEN_URLS=tap.url)
        self.assert_exits(worker, -signal.SIGKILL)
        self.assertEqual((alive, self.names("end")), ([False], []))
        self.assertIn("failed on try 1 and is dead-lettered", self.read("log"))

    def test_a_timeout_ends_the_program_that_a_job_runs(self):
        self.assert_program_ends_before_the_verdict("plain", run=PROGRAM)

    def test_a_timeout_ends_the_program_that_a_job_awaits(self):
        self.assert_program_ends_before_the_verdict("awaiting", spawn=PROGRAM)

    def test_a_timeout_ends_the_program_of_a_jobs_thread(self):
        self.assert_program_ends_before_the_verdict("threaded", run=PROGRAM)

    def test_gevents_patches_are_refused_before_any_job(self):
        require_packages("gevent")
        self.push("one")
        target = self.application("from gevent import monkey\nmonkey.patch_all()")
        self.assert_exits(self.start(target=target), 1)
        self.assertIn("let gevent patch", self.read("log"))
        self.assertEqual(self.unleased(), 1)
