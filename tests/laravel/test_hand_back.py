"""What becomes of a Laravel worker's jobs when it dies under a real master."""

import os
import signal

from queen.supervisor.broker.hand_back import parse_leases
from tests.laravel.case import LaravelCase
from tests.laravel.provider import ProviderCase
from tests.laravel.workers import PREFETCH, mode
from tests.support.broker import RealBroker
from tests.support.laravel import WORK

ONE = {"max_processes": 1, "balance_max_shift": 1}


class LeaseFileTests(ProviderCase):
    def left_by(self, **traits):
        self.app.dispatch("default", kill=True, partition=str(traits), **traits)
        self.work().wait(30)
        [lease] = parse_leases(self.leases_file.read_bytes())
        return lease

    def test_it_names_the_job_in_hand_and_no_other(self):
        self.app.push("default", 1)
        self.drain()
        self.assertEqual((parse_leases(self.leases_file.read_bytes()), mode(self.leases_file)), ([], 0o600))
        lease = self.left_by()
        self.assertEqual((lease.transaction_id, lease.after), (self.app.started()[-1].id, 0))
        self.assertEqual(bool(lease.tally), not self.broker.counts_deliveries)

    def test_it_says_how_long_a_lock_may_outlive_the_worker(self):
        self.assertEqual(self.left_by(throttled=5, rate_limited=5, own_middleware="plain").after, 0)
        self.assertEqual(self.left_by(without_overlapping={"key": "a", "expire_after": 20}).after, 20)
        self.assertGreater(self.left_by(without_overlapping={"key": "b"}).after, 86400)
        self.assertGreater(self.left_by(own_middleware="locking").after, 86400)


class DeathTests(LaravelCase):
    def tries(self):
        return [(each.number, each.attempt) for each in self.app.started()]

    def push_to_one(self, **data):
        """A job with two tries. Laravel 13 would put a NUL in one that it dispatched."""
        payload = {"uuid": "a", "job": WORK, "maxTries": 2, "data": {"pushed": 0, **data}}
        self.broker.push("default", [payload], partition="one")

    def test_a_killed_workers_batch_is_neither_run_again_nor_charged(self):
        self.app = self.application(ONE, connections=PREFETCH)
        self.app.dispatch("default", partition="one")
        self.app.dispatch("default", partition="one", count=3, until=self.here / "go")
        master = self.launch().until_started()
        master.until(lambda: len(self.app.started()) == 2, "the second job")
        os.kill(self.app.started()[1].pid, signal.SIGKILL)
        master.until(lambda: len(self.app.started()) == 3, "the job's next try")
        self.end_long_job()
        master.until(lambda: not self.broker.depth("default", "laravel")["pending"], "an empty queue")
        self.assertEqual(self.tries(), [(1, 1), (1, 1), (1, 2), (2, 1), (3, 1)])

    def test_a_job_that_times_out_does_not_spend_its_tries_on_its_own_lock(self):
        master = self.supervise(ONE)
        lock = {"key": "stock", "expire_after": 3}
        self.app.dispatch("default", timeout=1, without_overlapping=lock, until=self.here / "go")
        master.until(lambda: master.lane()["exits"].get("timeout"), "the timeout")
        self.end_long_job()
        master.until(lambda: self.app.finished() or self.app.failed(), "the job's end")
        self.assertEqual((self.tries(), self.app.failed()), ([(1, 1), (1, 2)], []))

    def test_a_job_that_kills_its_worker_becomes_a_dead_letter_after_its_tries(self):
        master = self.supervise(ONE | {"restart_backoff": 0})
        self.push_to_one(kill=True)
        self.app.dispatch("default", partition="one")
        master.until(self.app.finished, "the job behind it")
        self.assertEqual(self.tries(), [(None, 1), (None, 2), (1, 1)])
        [letter] = self.broker.dead_letters("default")
        self.assertEqual([letter["data"]["uuid"]], self.app.failed())


class UncountedDeliveryTests(DeathTests):
    """Upstream's broker 1.3.0."""

    def setUp(self):
        self.broker = RealBroker.start(self)

    def test_a_failed_job_that_it_cannot_store_ends_in_its_row_and_frees_its_partition(self):
        master = self.supervise(ONE)
        self.push_to_one(throw=True, private="\0")
        self.app.dispatch("default", partition="one")
        master.until((self.app.storage / "failed-hook").exists, "the job's own hook")
        self.app.dispatch("default", partition="one")
        master.until(lambda: len(self.app.finished()) == 2, "the jobs behind it")
        self.assertEqual((len(self.app.started()), self.app.failed()), (4, ["a"]))
