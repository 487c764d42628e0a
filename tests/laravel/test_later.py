"""Delayed and released jobs, which wait in the broker's timers."""

from tests.laravel.workers import WorkerCase


class LaterTests(WorkerCase):
    def held_by_a_timer(self):
        """The queue looks empty meanwhile."""
        self.until(lambda: self.broker.stats()["timers"] == 1, "a timer")
        self.assertEqual(self.broker.depth("default", "shop")["pending"], 0)

    def test_a_delayed_job_runs_when_it_is_due(self):
        self.work()
        self.app.push("default", 1)
        self.reported("idle", 1)
        self.app.dispatch("default", delay=3)
        self.held_by_a_timer()
        self.reported("idle", 2)
        job = self.app.finished()[1]
        self.assertEqual(job.attempt, 1)
        self.assertGreaterEqual(job.started - job.pushed, 2)

    def test_a_released_job_keeps_its_id_and_its_count(self):
        [job] = self.app.push("default", 1, release=2)
        self.work()
        self.held_by_a_timer()
        self.reported("idle", 2)
        first, second = self.app.started()
        self.assertEqual([(each.id, each.attempt) for each in (first, second)], [(job, 1), (job, 2)])
        self.assertGreaterEqual(second.started - first.started, 2)
        self.assertEqual([each.attempt for each in self.app.finished()], [2])

    def test_a_backoff_lets_the_partition_go_on_and_ends_in_a_dead_letter(self):
        ids = self.app.push("default", 1, throw=True, backoff="2,0") + self.app.push("default", 64)
        self.work()
        self.reported("idle", 67)
        tries = [(each.id, each.attempt) for each in self.app.started()]
        self.assertLess(tries.index((ids[64], 1)), tries.index((ids[0], 2)))  # they share a partition
        [letter] = self.broker.dead_letters("default")
        self.assertEqual((letter["data"]["uuid"], self.app.failed()), (ids[0], ids[:1]))
        self.assertEqual((self.broker.stats()["timers"], len(self.app.finished())), (0, 64))

    def test_a_release_after_the_lease_has_lapsed_makes_no_second_copy(self):
        timers = self.broker.stats()["timers"]
        self.app.push("default", 1, release=1, until=self.gate)
        self.work(QUEEN_LARAVEL_RETRY_AFTER="1")
        self.until(self.app.started, "the job")
        self.until(lambda: not self.broker.depth("default", "shop")["processing"], "the lease to lapse")
        self.gate.touch()
        self.reported("idle", 2)
        self.assertIn("was not acknowledged", self.log())
        self.assertEqual([each.attempt for each in self.app.started()], [1, 2])
        self.assertEqual(self.broker.stats()["timers"], timers)
        self.assertEqual(self.broker.depth("default", "shop")["pending"], 0)
