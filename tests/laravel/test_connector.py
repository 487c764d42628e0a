"""The test application's connector, where it has to be as hard on us as upstream's."""

import os
import signal

import psutil

from tests.laravel.workers import PREFETCH, WorkerCase
from tests.support.broker import push_items
from tests.support.laravel import LaravelApp
from tests.support.postgres import Postgres


class ConnectorCase(WorkerCase):
    def setUp(self):
        super().setUp()
        self.app.configure(listener=False)

    def pending(self):
        return self.broker.depth("default", "shop")["pending"]

    def tries(self):
        return [(each.number, each.attempt) for each in self.app.started()]


class DispatchTests(ConnectorCase):
    def test_the_transaction_id_is_the_jobs_uuid(self):
        self.app.dispatch("default", throw=True, tries=1)
        self.drain()
        [letter] = self.broker.dead_letters("default")
        self.assertEqual(letter["transactionId"], self.app.started()[0].id)
        self.assertIn("was told to throw", letter["errorMessage"])

    def test_after_commit_drops_the_jobs_of_a_transaction_that_is_rolled_back(self):
        self.app.configure(connections={"queen": {"after_commit": True}})
        for end in ("rollBack", "commit"):
            self.app.dispatch("default", name=end, transaction=end)
        self.drain()
        self.assertEqual([each.name for each in self.app.started()], ["commit"])

    def test_middleware_can_release_a_job(self):
        self.app.dispatch("default", count=3, name="Limited", rate_limited=2)
        self.app.dispatch("default", name="Throttled", throttled=2, throw=True, tries=9)
        self.drain()
        self.assertCountEqual([each.name for each in self.app.started()], ["Limited", "Throttled"] * 2)
        self.assertEqual((self.app.failed(), self.pending()), ([], 0))


class InsidePopTests(ConnectorCase):
    def test_a_job_that_could_outlast_its_lease_fails_unrun_unless_the_lease_is_renewed(self):
        for timeout in (0, 90):
            [job] = self.app.push("default", 1, timeout=timeout)
            self.drain()
            self.assertEqual((self.app.failed()[-1], self.app.started()), (job, []))
        self.app.configure(connections={"queen": {"lease_renewal": True}})
        self.app.push("default", 1, 1.5, timeout=90)
        for worker in [self.work("--max-time=2", QUEEN_LARAVEL_RETRY_AFTER="1") for _ in range(2)]:
            worker.wait(30)
        self.assertEqual((len(self.app.started()), self.pending()), (1, 0))

    def test_a_message_that_is_no_job_is_only_a_dead_letter(self):
        push_items(self.broker.url, [{"queue": "default", "payload": {"order": 7}}])
        self.drain()
        self.assertEqual((len(self.broker.dead_letters("default")), self.app.failed()), (1, []))

    def test_a_prefetched_job_that_is_never_settled_ends_the_worker(self):
        self.app.configure(connections=PREFETCH)
        self.app.push("default", 2, payload={"job": r"App\Jobs\Work@inner"})
        self.assertEqual(self.work().wait(30), 1)


class PrefetchTests(ConnectorCase):
    def begin_batch(self, **traits):
        """The first job of one partition has finished, the second runs and two wait."""
        self.app.configure(connections=PREFETCH)
        self.app.dispatch("default", partition="one")
        self.app.dispatch("default", count=3, partition="one", until=self.gate, **traits)
        worker = self.work()
        self.until(lambda: len(self.app.started()) == 2, "the second job")
        self.assertEqual(self.pending(), 4)  # the first one's ack is kept back
        return worker

    def end_batch(self):
        self.gate.touch()
        self.drain()
        self.assertEqual(self.pending(), 0)
        return self.tries()[2:]

    def test_a_stop_completes_what_has_finished_and_hands_on_the_rest_unspent(self):
        worker = self.begin_batch()
        worker.terminate()
        self.gate.touch()
        self.assertEqual((worker.wait(30), self.pending()), (0, 2))
        self.assertEqual(self.end_batch(), [(2, 1), (3, 1)])

    def test_a_timeout_charges_only_the_running_job(self):
        self.assertEqual(self.begin_batch(timeout=1).wait(30), -signal.SIGKILL)
        self.assertEqual(self.end_batch(), [(1, 2), (2, 1), (3, 1)])

    def test_the_helper_of_a_killed_worker_does_the_same_from_its_own_group(self):
        worker = self.begin_batch()
        [helper] = psutil.Process(worker.pid).children()
        self.until(lambda: os.getpgid(helper.pid) == helper.pid, "the helper's own group")
        self.assertEqual(os.getsid(helper.pid), os.getsid(worker.pid))
        worker.kill()
        self.until(lambda: self.pending() == 3, "the helper's transaction")
        self.assertEqual(self.end_batch(), [(1, 2), (2, 1), (3, 1)])

    def test_a_worker_does_not_outlive_its_helper_or_its_lease(self):
        worker = self.begin_batch()
        psutil.Process(worker.pid).children()[0].kill()
        self.assertEqual(worker.wait(30), -signal.SIGKILL)
        self.app.push("other", 1, until=self.gate)
        worker = self.work("--queue=other", QUEEN_LARAVEL_RETRY_AFTER="1")
        self.until(lambda: len(self.app.started()) == 3, "the job")
        self.broker.stop()
        self.assertEqual(worker.wait(30), -signal.SIGKILL)

    def test_a_dead_letter_gives_up_the_jobs_behind_it(self):
        self.app.configure(connections=PREFETCH)
        self.app.dispatch("default", partition="one", throw=True, tries=1)
        self.app.dispatch("default", count=2, partition="one")
        self.drain()
        self.assertEqual(([each.number for each in self.app.finished()], self.pending()), ([1, 2], 0))


class FailedJobsTests(ConnectorCase):
    def fail_one(self):
        self.gate.touch()
        [job] = self.app.push("default", 1, throw_while=self.gate, tries=2)
        self.drain()
        self.gate.unlink()
        self.assertEqual(len(self.broker.dead_letters("default")), 1)
        return job

    def test_a_row_and_its_dead_letter_go_together(self):
        for command in (["queue:forget", None], ["queue:flush"], ["queue:retry", None]):
            job = self.fail_one()
            self.assertEqual(self.app.failed(), [job])
            self.app.do(*(word or job for word in command))
            self.assertEqual((self.app.failed(), self.broker.dead_letters("default")), ([], []))
        self.drain()
        self.assertEqual([(each.id, each.attempt) for each in self.app.finished()], [(job, 1)])

    def test_while_the_database_is_down_there_is_only_the_dead_letter(self):
        postgres = Postgres(self)
        self.app = LaravelApp(self.folder(), self.broker.url, postgres=postgres)
        with postgres.crashed():
            self.fail_one()
        self.assertEqual(self.app.failed(), [])
        [job] = self.app.push("default", 1, throw=True)
        self.drain()
        self.assertEqual(self.app.failed(), [job])
