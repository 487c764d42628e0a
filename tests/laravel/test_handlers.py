"""The test application's `queen:consume`, spawned and forked by hand."""

import os
import signal

from tests.laravel.workers import V1, V2, WORKER_ARGUMENTS, ForkServer, WorkerCase
from tests.support.laravel import INVOICES, ORDERS


def arguments(queue, handler):
    """As a master gives them, but for a shorter poll."""
    flags = [
        "--group=shop",
        "--auto-ack",
        "--subscription-mode=all",
        "--lease=90",
        "--timeout=500",
        "--quiet",
    ]
    return [queue, handler, *flags]


class ConsumeTests(WorkerCase):
    def test_a_stop_lets_the_message_in_hand_finish_and_nothing_is_reported(self):
        ids = self.app.push("orders", 2, until=self.gate)
        worker = self.artisan("queen:consume", *arguments("orders", ORDERS))
        self.until(self.app.started, "a message")
        worker.terminate()
        self.gate.touch()
        self.assertEqual(worker.wait(30), 0)
        [done] = self.app.finished()
        self.assertEqual((done.id in ids, done.queue, done.handler), (True, "orders", ORDERS))
        self.assertEqual(self.broker.depth("orders", "shop")["pending"], 1)
        self.assertEqual((self.report(), self.telemetry.exists(), self.log()), ([], False, ""))

    def test_a_message_that_always_fails_uses_the_brokers_retries(self):
        self.broker.configure("orders", retryLimit=1, retryDelay=0)
        self.app.push("orders", 1, throw=True)
        self.artisan("queen:consume", *arguments("orders", ORDERS))
        self.until(lambda: self.broker.dead_letters("orders"), "a dead letter")
        attempts = [1, 2] if self.broker.counts_deliveries else [1, 1]
        self.assertEqual([each.attempt for each in self.app.started()], attempts)

    def test_a_missing_handler_or_a_bad_release_ends_the_worker(self):
        self.assertEqual(self.artisan("queen:consume", "orders", r"App\Handlers\Gone").wait(30), 1)
        self.assertIn(r"no handler App\Handlers\Gone", self.log())
        self.app.configure(crash_at_boot=True)
        self.assertEqual(self.artisan("queen:consume", *arguments("orders", ORDERS)).wait(30), 1)


class ForkedConsumeTests(WorkerCase):
    def test_one_v2_server_forks_both_kinds_of_worker(self):
        server = ForkServer(self, self.app, V2)
        self.assertEqual(server.receive()["ready"], V2)
        consumer = server.fork(id=1, command="queen:consume", argv=arguments("bills", INVOICES), env={})[
            "pid"
        ]
        worker = server.fork(id=2, argv=WORKER_ARGUMENTS, env=self.variables)["pid"]
        self.assertEqual(server.fork(id=3, command="down", argv=[], env={})["failed"], 3)
        self.app.push("bills", 1)
        self.app.push("default", 1)
        self.until(lambda: len(self.app.finished()) == 2, "both")
        ran = {each.pid: each.handler for each in self.app.finished()}
        self.assertEqual(ran, {consumer: INVOICES, worker: None})
        os.kill(consumer, signal.SIGTERM)
        self.assertEqual(server.receive(), {"exited": consumer, "status": 0})

    def test_an_old_server_refuses_v2_and_forks_only_queue_work(self):
        self.app.configure(fork_server={"versions": ["v1"]})
        self.assertIsNone(ForkServer(self, self.app, V2).receive())
        server = ForkServer(self, self.app, V1)
        self.assertEqual(server.receive()["ready"], V1)
        self.assertEqual(
            server.fork(id=1, command="queen:consume", argv=arguments("orders", ORDERS))["failed"], 1
        )
        self.assertEqual(server.fork(id=2, argv=WORKER_ARGUMENTS, env=self.variables)["forked"], 2)
        self.reported("idle", 0)
