"""The `wait` strategy, and what it asks of the broker."""

from queen.supervisor.policy.sizing.strategies.wait import to_catch_up
from tests.policy.rig import PolicyCase, Rig, backlog, laravel, waiting


class WaitTests(PolicyCase):
    def test_a_burst_is_met_in_one_step(self):
        rig = self.rig(waiting(min_processes=2, max_processes=20))
        rig.occupy(rig.workers())
        rig.depths["default"] = backlog(598, leased=2)
        self.assertEqual(rig.run().size(), 20)

    def test_a_steady_load_keeps_spare_workers_and_does_not_flap(self):
        for reports in ("idle", None):
            rig = Rig(waiting(max_processes=40, graceful=True))
            rig.new_workers, rig.depths["default"] = reports, backlog(9)
            rig.run(1)
            if reports:
                rig.occupy(rig.workers()[:9], timeout=0)
            rig.depths["default"] = backlog(0, leased=9)
            settled = rig.run(120).workers()
            self.assertTrue(10 <= len(settled) <= 15, len(settled))
            self.assertEqual(rig.run(300).workers(), settled)

    def test_short_jobs_need_fewer_workers_than_there_are_jobs(self):
        self.assertEqual(to_catch_up(load=0, busy=0, waiting=100, runtime=0.01, target_wait=1), 2)
        self.assertEqual(to_catch_up(load=0, busy=0, waiting=100, runtime=10, target_wait=1), 100)
        self.assertEqual(to_catch_up(load=0, busy=0, waiting=100, runtime=10, target_wait=100), 17)

    def test_the_age_of_unfinished_jobs_stands_in_for_a_runtime(self):
        rig = self.rig(waiting(default_runtime_seconds=0.001, max_processes=30))
        rig.occupy(rig.workers())
        rig.depths["default"] = backlog(20, leased=1)
        self.assertTrue(rig.run().size() < 5)
        self.assertEqual(rig.run(2).size(), 21)

    def test_spare_workers_never_outnumber_the_partitions(self):
        rig = self.rig(waiting(), depths={"default": backlog(3, partitions=3)})
        rig.occupy(rig.workers(), timeout=0)
        rig.depths["default"] = backlog(0, leased=3, partitions=3)
        self.assertEqual((rig.run(60).size(), len(rig.started)), (3, 3))

    def test_a_pace_that_the_file_sets_binds(self):
        rig = self.rig(waiting(balance_max_shift=2, balance_cooldown=10, scale_down_delay=100)).run(10)
        rig.depths["default"] = backlog(500)
        self.assertEqual(rig.run(15).size(), 5)
        rig.depths.clear()
        self.assertEqual(rig.run(90).drained, [])

    def test_each_change_of_size_is_logged_with_its_reason(self):
        rig = self.rig(waiting())
        rig.depths["default"] = backlog(50)
        self.assertEqual(
            rig.run(2).events("resize")[-1].message,
            "1 -> 10 workers: 50 jobs pending in 50 partitions, 50 of them waiting, 0 of 1 worker busy; "
            "50 workers to start them within target_wait_seconds = 1, at 1 s a job; "
            "the pool is full at max_processes = 10",
        )


class ReadTests(PolicyCase):
    def most_in_a_second(self, times):
        return max(sum(start <= each <= start + 1 for each in times) for start in set(times))

    def test_an_idle_queue_is_read_once_for_each_poll(self):
        self.assertEqual(len(self.rig(waiting(), poll_interval=3).run(299).reads), 100)

    def test_a_push_to_an_idle_queue_is_read_at_once(self):
        rig = self.rig(waiting(min_processes=0), poll_interval=60).run(5)
        rig.depths["default"] = backlog(1)
        rig.tell("pushed", "queen", ["default"])
        self.assertEqual(rig.size(), 1)

    def test_only_event_driven_makes_other_strategies_watch(self):
        for event_driven, size in ((None, 0), ({}, 1)):
            rig = self.rig(laravel(min_processes=0), poll_interval=60, event_driven=event_driven).run(5)
            rig.depths["default"] = backlog(1)
            rig.tell("pushed", "queen", ["default"])
            self.assertEqual(rig.size(), size)

    def test_a_busy_queue_is_read_at_most_four_times_a_second(self):
        rig = self.rig(waiting(), depths={"default": backlog(500)})
        for _ in range(100):
            rig.run().tell("pushed", "queen", ["default"])
        self.assertEqual(self.most_in_a_second([when for when, _ in rig.reads]), 4)

    def test_a_connection_gets_at_most_fifty_extra_reads_a_second_and_all_queues_a_turn(self):
        queues = tuple(f"q{number}" for number in range(200))
        rig = self.rig(waiting(queues=queues, max_processes=250), poll_interval=600)
        rig.depths = dict.fromkeys(queues, backlog(500))
        rig.reads.clear()
        for _ in range(40):
            rig.run().tell("pushed", "queen", queues)
        self.assertTrue(40 <= self.most_in_a_second([when for when, _ in rig.reads]) <= 50)
        self.assertEqual({queue for _, queue in rig.reads}, set(queues))

    def test_pushes_alone_keep_the_last_worker_of_a_queue_whose_jobs_no_read_catches(self):
        rig = self.rig(waiting(min_processes=0, graceful=True))
        rig.new_workers, rig.depths["default"] = None, backlog(1)
        rig.run(2).depths["default"] = backlog(0)
        for _ in range(40):
            rig.run(1).tell("pushed", "queen", ["default"])
            self.assertTrue(rig.size())
        self.assertEqual(rig.run(30).size(), 0)
