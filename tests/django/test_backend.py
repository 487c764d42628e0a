"""Enqueuing."""

import json
from collections import Counter

from tests.django.case import TARGET, DjangoCase
from tests.support.broker import RealBroker
from tests.support.endpoint import Endpoint, answer
from tests.support.gateway import Gateway


class EnqueueTests(DjangoCase):
    def test_arguments_arrive_and_the_path_is_the_jobs_name(self):
        [[job, status, arguments]] = self.shell("""
            result = ship.enqueue("é\\0", sizes=(1, 2.5), big=2**70, to={"city": None})
            say([result.id, result.status, result.args])
        """)
        self.assertEqual((status, arguments), ("READY", ["é\0"]))
        self.work(1)
        [ran] = self.events("ran")
        self.assertEqual((ran["name"], ran["kind"], ran["job"]), ("é\0", "shop.tasks.ship", job))
        self.assertEqual(ran["more"], {"sizes": [1, 2.5], "big": 2**70, "to": {"city": None}})

    def test_threads_coroutines_and_forked_processes_enqueue_each_task_once(self):
        self.shell("""
            import os
            from concurrent.futures import ThreadPoolExecutor

            async def several(prefix):
                await asyncio.gather(*(mail.aenqueue(f"{prefix} async {n}") for n in range(10)))

            ship.enqueue("before")  # This leaves a connection open.
            forks = [os.fork(), os.fork()]
            prefix = [bool(pid) for pid in forks]
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(ship.enqueue, [f"{prefix} {n}" for n in range(20)]))
            asyncio.run(several(prefix))
            for pid in forks if forks[1] else ():
                assert not pid or os.waitpid(pid, 0)[1] == 0
        """)
        self.assertEqual(self.depth()["pending"], 121)
        self.work(121, "--concurrency=4")
        self.assertEqual(len(set(self.names("ran"))), 121)

    def test_each_task_takes_a_bounded_set_of_its_own_partitions_in_turn(self):
        self.configure(PARTITIONS=3)
        self.shell("for n in range(12): ship.enqueue(n), mail.enqueue(n)")
        self.assertEqual(
            {row["partition"]: row["pending"] for row in self.depth()["partitions"]},
            {f"shop.tasks.{name}:{number}": 4 for name in ("ship", "mail") for number in range(3)},
        )

    def test_a_named_partition_keeps_the_order_of_different_tasks(self):
        self.shell("""
            for n in range(20):
                in_partition(mail if n % 3 else ship, "customer-3").using(queue_name=QUEUE).enqueue(n)
        """)
        self.work(20, "--concurrency=4")
        self.assertEqual(self.names("ran"), list(range(20)))
        self.assertEqual(self.events("ran")[0]["partition"], "customer-3")

    def test_a_task_can_go_to_another_queue(self):
        self.shell("ship.using(queue_name=QUEUE + ' too').enqueue(1)")
        self.work(1, f"--queue={self.queue} too")
        self.assertEqual(self.names("ran"), [1])

    def test_run_after_delays_a_task_and_a_past_one_needs_no_timer(self):
        self.write(
            "shop/tasks.py",
            """
            @task(queue_name=QUEUE)
            def punctual(due):
                import time
                note("ran", name=time.time() >= due)
            """,
        )
        self.shell("""
            for seconds in (3600, 1):
                due = timezone.now() + timedelta(seconds=seconds)
                punctual.using(run_after=due).enqueue(due.timestamp())
            ship.using(run_after=timezone.now()).enqueue("now")
        """)
        self.assertTrue(self.depth()["pending"])
        self.work(2)
        self.assertCountEqual(self.names("ran"), ["now", True])
        self.assertEqual(self.depth()["pending"], 0)

    def test_on_commit_enqueues_only_what_is_committed(self):
        self.write("shop/settings.py", "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n")
        self.write("shop/settings.py", "DATABASES['default']['NAME'] = ':memory:'")
        self.shell("""
            from functools import partial
            from django.db import transaction

            for name in ("rolled back", "committed"):
                with transaction.atomic():
                    transaction.on_commit(partial(ship.enqueue, name))
                    transaction.set_rollback(name == "rolled back")
        """)
        self.work(1)
        self.assertEqual((self.names("ran"), self.depth()["pending"]), (["committed"], 0))


class RefusalTests(DjangoCase):
    def test_what_is_not_supported_says_so_and_enqueues_nothing(self):
        said = self.shell("""
            @task(queue_name=QUEUE)
            def of_a_script():
                pass

            result = ship.enqueue(1)
            say(error_of(result.refresh))
            say(error_of(lambda: ship.using(priority=5)))
            say(error_of(lambda: ship.using(run_after=timezone.now() + timedelta(days=91))))
            say(error_of(ship.enqueue, timezone.now()))
            say(error_of(ship.enqueue, float("nan")))
            say(error_of(in_partition, ship, 7))
            say(error_of(of_a_script.enqueue))
        """)
        expected = ["retrieving", "priority", "90 days", "datetime", "float", "must be a string", "__main__"]
        for words, error in zip(expected, said, strict=True):
            self.assertIn(words, error)
        self.assertEqual(self.depth()["pending"], 1)

    def test_bad_options_are_named_by_the_checks_by_enqueue_and_by_the_worker(self):
        for options, words in [
            ({"URL": "http://a"}, "URL is not one of URLS"),
            ({"URLS": ["redis://:s3cret@a"]}, "URLS must be http"),
            ({"HEADERS": {"a": 1}}, "HEADERS must be"),
            ({"PARTITIONS": 0}, "PARTITIONS must be"),
            ({"TIMEOUT": "5"}, "TIMEOUT must be"),
            ({"IMPORTS": "shop.more"}, "IMPORTS must be"),
        ]:
            self.configure(**options)
            for error in self.shell("""
                from django.core.management import call_command
                say(error_of(call_command, "check"))
                say(error_of(ship.enqueue, 1))
            """):
                self.assertIn(words, error)
                self.assertNotIn("s3cret", error)
        self.assert_exits(self.start(target=TARGET), 1)
        self.assertIn(words, self.read("log"))


class OutageTests(DjangoCase):
    def forward(self, request):
        return answer(*self.broker.request("POST", request.path, json.loads(request.body)))

    def test_a_request_whose_answer_is_lost_goes_to_the_next_endpoint_and_makes_one_job(self):
        deaf = Endpoint.start(self, lambda request: self.forward(request)[:20])
        self.configure(URLS=[deaf.url, self.broker.url])
        self.shell("ship.enqueue('now')")
        self.shell("ship.using(run_after=timezone.now() + timedelta(seconds=0.5)).enqueue('later')")
        self.assertEqual([request.path for request in deaf.requests], ["/api/v1/push", "/api/v1/timers"])
        self.start(target=TARGET)
        self.wait_for("ran", "later")
        self.wait_until_done()
        self.assertEqual(Counter(self.names("ran")), {"now": 1, "later": 1})

    def test_it_asks_again_when_the_allowance_is_spent_or_there_is_no_leader(self):
        refusals = [
            answer(503, {"error": "no_leader"}),
            answer(429, {"error": "rate_limited"}, retry_after=1),
        ]
        busy = Endpoint.start(self, lambda request: refusals.pop() if refusals else self.forward(request))
        self.configure(URLS=busy.url, BEARER_TOKEN="t0ken", HEADERS={"X-Tenant": "shop"})
        self.shell("ship.using(run_after=timezone.now() + timedelta(seconds=0.5)).enqueue('later')")
        sent = [
            (each.body, each.headers["authorization"], each.headers["x-tenant"]) for each in busy.requests
        ]
        self.assertEqual(sent, [(busy.requests[0].body, "Bearer t0ken", "shop")] * 3)
        self.work(1)

    def test_a_task_that_was_not_taken_raises_with_the_cause_and_no_secret(self):
        gone = Gateway.start(self, self.broker.url)
        gone.refuse()
        strict = Endpoint.start(self, lambda request: answer(401, {"error": "t0ken has expired"}))
        failing = Endpoint.start(self, lambda request: answer(201, [{"status": "error", "error": "no room"}]))
        for url, words in [
            (gone.url, "ConnectionRefused"),
            (strict.url, "has expired"),
            (failing.url, "no room"),
        ]:
            self.configure(URLS=url, BEARER_TOKEN="t0ken", TIMEOUT=0.4)
            [error] = self.shell("say(error_of(ship.enqueue, 1))")
            self.assertRegex(error, f"^EnqueueError: .*{url}.*{words}")
            self.assertNotIn("t0ken", error)
        self.assertEqual(len(strict.requests), 1)

    def test_a_push_that_may_have_arrived_is_repeated_only_once_nothing_is_buffered(self):
        answers = [
            answer(201, [{"status": "buffered"}])[:20],
            answer(200, {"dbHealthy": False, "pending": 0}),
            answer(200, {"dbHealthy": True, "pending": 1}),
            answer(200, {"dbHealthy": True, "pending": 0}),
            answer(201, [{"status": "duplicate"}]),
        ]
        broker = Endpoint.start(self, lambda request: answers.pop(0))
        self.shell("ship.enqueue(1)", QUEEN_URLS=broker.url)
        routes = [request.path.rpartition("/")[2] for request in broker.requests]
        self.assertEqual(routes, ["push", "buffers", "buffers", "buffers", "push"])

    def test_a_lost_answer_while_the_real_brokers_database_is_down_makes_one_job(self):
        self.broker = RealBroker.start(self)
        deaf = Endpoint.start(self, lambda request: self.forward(request)[:20])
        self.configure(URLS=[deaf.url, self.broker.url], TIMEOUT=0)
        with self.broker.postgres.crashed():
            [error] = self.shell("say(error_of(in_partition(ship, 'a').enqueue, 'unheard'))")
            self.configure()
            self.shell("in_partition(ship, 'a').enqueue('last')")
        self.work(2)
        self.assertEqual((self.names("ran"), self.depth()["pending"]), (["unheard", "last"], 0))
        self.assertRegex(error, "^EnqueueError: .*buffering for its database")

    def test_a_buffered_task_counts_as_queued(self):
        buffering = Endpoint.start(self, lambda request: answer(201, [{"status": "buffered"}]))
        self.assertEqual(self.shell("say(ship.enqueue(1).status)", QUEEN_URLS=buffering.url), ["READY"])
        self.assertEqual(len(buffering.requests), 1)

    def test_what_the_real_broker_takes_while_its_database_is_down_runs_afterwards(self):
        self.broker = RealBroker.start(self)
        with self.broker.postgres.crashed():
            self.shell("[in_partition(ship, 'a').enqueue(name) for name in ('first', 'last')]")
        self.work(2)
        self.assertEqual((self.names("ran"), self.depth()["pending"]), (["first", "last"], 0))
