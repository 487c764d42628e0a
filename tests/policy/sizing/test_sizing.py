"""How many workers each queue gets, and when."""

from queen.supervisor.config.model import QueueLimits
from queen.supervisor.policy.observations import Depth
from queen.supervisor.policy.sizing.targets import BLIND_SECONDS
from tests.policy.rig import PolicyCase, Rig, backlog, laravel, waiting

BOTH = ("high", "default")
MIB = 2**20


class PaceTests(PolicyCase):
    def sizes_over(self, rig, seconds):
        seen = [rig.size()]
        for _ in range(seconds * 4):
            if rig.run().size() != seen[-1]:
                seen.append(rig.size())
        return seen

    def test_a_burst_is_met_one_shift_for_each_cooldown(self):
        rig = self.rig(laravel(balance_max_shift=2, balance_cooldown=3))
        rig.depths["default"] = backlog(500)
        self.assertEqual(self.sizes_over(rig, 8), [1, 3, 5])
        self.assertEqual(self.sizes_over(rig, 30), [5, 7, 9, 10])

    def test_fast_scale_up_closes_half_the_gap(self):
        rig = self.rig(laravel(balance_max_shift=1, fast_scale_up=True, max_processes=20))
        rig.depths["default"] = backlog(500)
        self.assertEqual(self.sizes_over(rig, 20), [1, 11, 16, 18, 19, 20])

    def test_the_minimum_needs_no_steps(self):
        self.assertEqual(self.rig(laravel(min_processes=6, balance_max_shift=1)).size(), 6)

    def test_workers_that_leave_together_are_refilled_outside_the_step_limit(self):
        rig = self.rig(laravel(balance_max_shift=1, balance_cooldown=2), depths={"default": backlog(80)}).run(
            30
        )
        for worker in rig.workers():
            rig.exit(worker)
        self.assertEqual((rig.size(), len(rig.started)), (8, 16))

    def test_a_trickle_stays_at_the_minimum(self):
        for pool in (laravel(min_processes=2), waiting(min_processes=2)):
            rig = self.rig(pool)
            for _ in range(20):
                worker = rig.workers()[:1]
                rig.occupy(worker)
                rig.depths["default"] = backlog(0, leased=1)
                rig.run().finish(worker)
                rig.depths.clear()
                rig.run(5)
            self.assertEqual(len(rig.started), 2)


class ShrinkTests(PolicyCase):
    def grown(self, pool, new_workers="idle", **top):
        rig = Rig(pool, **top)
        rig.new_workers, rig.depths["default"] = new_workers, backlog(60)
        self.assertEqual(rig.run(2).size(), 6)
        return rig

    def test_a_shrink_waits_for_the_delay_and_shows_the_held_size(self):
        rig = self.grown(laravel(scale_down_delay=10))
        rig.depths.clear()
        self.assertEqual((rig.run(9).size(), rig.crew().size.decision.desired, rig.bound()), (6, 6, "hold"))
        self.assertEqual(rig.run(3).size(), 1)

    def test_a_wavering_target_does_not_restart_the_delay(self):
        rig = self.grown(laravel(scale_down_delay=10))
        for second in range(12):
            rig.depths["default"] = backlog(20 + 10 * (second % 2))
            rig.run(1)
        self.assertEqual(rig.size(), 3)

    def test_the_hold_stops_neither_a_replacement_nor_another_queue(self):
        rig = self.grown(laravel(queues=BOTH, scale_down_delay=60))
        rig.depths = {"high": backlog(5)}
        rig.run(2).exit(rig.workers()[0])
        self.assertEqual(rig.sizes(), {"high": 1, "default": 6})

    def test_idle_workers_leave_first_and_busy_ones_stay_even_with_no_minimum(self):
        rig = self.grown(laravel(min_processes=0))
        busy = rig.workers()[3:5]
        rig.occupy(busy)
        rig.depths["default"] = backlog(0, leased=2)
        self.assertEqual(rig.run(30).workers(), busy)

    def test_leases_count_as_busy_for_workers_that_report_nothing(self):
        rig = self.grown(laravel(min_processes=0), new_workers=None)
        rig.depths["default"] = backlog(0, leased=4)
        self.assertEqual(rig.run(30).size(), 4)

    def test_a_worker_that_may_drop_its_job_stays_while_there_is_a_lease(self):
        rig = self.grown(laravel(command=("script",)), new_workers=None)
        rig.depths["default"] = backlog(0, leased=1)
        self.assertEqual((rig.run(30).size(), rig.bound()), (6, "lease"))
        rig.depths.clear()
        self.assertEqual(rig.run(2).size(), 1)

    def test_unless_its_pool_says_that_it_is_graceful(self):
        rig = self.grown(laravel(command=("script",), graceful=True), new_workers=None)
        rig.depths["default"] = backlog(0, leased=1)
        self.assertEqual(rig.run(3).size(), 1)

    def test_a_full_pool_moves_idle_workers_without_the_delay_and_within_the_limit(self):
        rig = self.grown(laravel(queues=BOTH, max_processes=6, scale_down_delay=600), process_limit=6)
        long_jobs = rig.workers()[:2]
        rig.occupy(long_jobs, timeout=0)
        rig.depths = {"default": backlog(0, leased=2), "high": backlog(30)}
        rig.run(4)
        self.assertEqual(rig.sizes(), {"high": 3, "default": 3})
        self.assertEqual(rig.workers()[:2], long_jobs)

    def test_draining_workers_hold_their_slots(self):
        rig = self.grown(laravel(queues=BOTH, min_processes=0, max_processes=6), process_limit=6)
        rig.obedient, rig.depths = False, {"high": backlog(60)}
        self.assertEqual((rig.run(3).size(), len(rig.alive)), (0, 6))
        self.assertIn("process_limit", rig.status()["pool_status"][0]["scaling"]["limit"])
        rig.exit(rig.alive[0])
        self.assertEqual(rig.sizes(), {"high": 1, "default": 0})

    def test_a_helper_keeps_its_slot_until_its_group_is_empty(self):
        rig = self.rig(laravel(lease_renewal=True, max_processes=1), process_limit=2).run(2)
        [worker] = rig.workers()
        rig.exit(worker, helper_stays=True)
        self.assertEqual(rig.run(2).size(), 0)
        rig.policy.group_emptied(worker.id)
        self.assertEqual(rig.run().size(), 1)


class BoundTests(PolicyCase):
    """These hold under every strategy."""

    def each(self, depths, **keys):
        for pool in (
            laravel(**keys),
            laravel(strategy="time", target_clear_seconds=1, **keys),
            waiting(**keys),
        ):
            yield self.rig(pool, depths=depths).run(3)

    def test_one_hot_partition_gets_one_worker_and_the_log_says_why(self):
        for rig in self.each({"default": backlog(9999, leased=1, holding=1)}):
            self.assertEqual((rig.size(), rig.bound()), (1, "partitions"))
            self.assertIn("spread the jobs over more partitions", rig.log())

    def test_a_few_jobs_that_happen_to_share_a_partition_bring_no_advice_to_spread_them(self):
        for partitions, bound in ((64, "few_jobs"), (2, "partitions")):
            depths = {"default": backlog(5, holding=2, partitions=partitions)}
            rig = Rig(waiting())
            rig.new_workers, rig.depths = None, depths
            self.assertEqual(rig.run(2).bound(), bound)
            self.assertEqual("spread the jobs" in rig.log(), partitions == 2)

    def test_a_queue_has_its_own_minimum_and_maximum(self):
        limits = {"high": QueueLimits(min=2), "default": QueueLimits(max=3)}
        for rig in self.each({"default": backlog(5000)}, queues=BOTH, limits=limits):
            self.assertEqual(rig.sizes(), {"high": 2, "default": 3})

    def test_priority_is_served_first_and_the_rest_does_not_starve(self):
        depths = {"high": backlog(200), "default": backlog(10**6)}
        for rig in self.each(depths, queues=BOTH, limits={"high": QueueLimits(priority=1)}):
            self.assertEqual(rig.sizes(), {"high": 9, "default": 1})

    def test_a_small_queue_gets_a_worker_beside_a_huge_one(self):
        for rig in self.each({"default": backlog(10**6)}, queues=BOTH):
            rig.occupy(rig.workers())
            rig.depths["high"] = backlog(1)
            self.assertEqual(rig.run(3).sizes(), {"high": 1, "default": 9})

    def test_a_pool_at_zero_wakes_within_one_poll_and_goes_back(self):
        for rig in self.each({}, min_processes=0):
            self.assertEqual(rig.started, [])
            rig.depths["default"] = backlog(1)
            self.assertEqual(rig.run(1.3).size(), 1)
            rig.depths.clear()
            self.assertEqual(rig.run(60).size(), 0)

    def test_growth_stops_at_the_memory_headroom(self):
        for rig in self.each({}, memory=100):
            for worker in rig.run(6).workers():
                rig.policy.memory_read(worker.id, 100 * MIB, rig.now)
            rig.policy.headroom_read(350 * MIB, rig.now)
            rig.depths["default"] = backlog(5000)
            self.assertEqual((rig.run(5).size(), rig.bound()), (4, "memory"))
            self.assertIn("memory headroom", rig.status()["pool_status"][0]["scaling"]["limit"])
            rig.policy.headroom_read(-MIB, rig.now)
            self.assertEqual(rig.run(5).size(), 4)


class UnknownDepthTests(PolicyCase):
    def test_the_size_holds_and_dead_workers_are_replaced(self):
        for pool in (laravel(), waiting(max_processes=6)):
            rig = self.rig(pool, depths={"default": backlog(60)}).run(2)
            rig.depths["default"] = "connection refused"
            rig.run(300).exit(rig.workers()[0], 1)
            [lane] = rig.status()["pool_status"]
            self.assertEqual((lane["running"], lane["depth"], lane["ready"]), (6, None, False))
            self.assertEqual((rig.drained, rig.events("not_consuming")), ([], []))
            rig.depths.clear()
            self.assertEqual(rig.run(60).size(), 1)
            self.assertEqual([len(rig.events(name)) for name in ("depth_unknown", "depth_recovered")], [1, 1])

    def test_it_grows_while_every_worker_reports_that_it_is_busy(self):
        for pool in (laravel(), waiting()):
            rig = self.rig(pool, depths={"default": "HTTP 503"}).run(5)
            for _ in range(20):
                rig.occupy([worker for worker in rig.workers()[:5] if not worker.seen.in_hand], timeout=0)
                rig.run(1)
            self.assertEqual(rig.size(), 8)

    def test_one_queue_s_failure_is_its_own(self):
        rig = self.rig(laravel(queues=BOTH), depths={"high": "HTTP 500", "default": backlog(50)}).run(2)
        self.assertEqual(rig.sizes(), {"high": 1, "default": 5})

    def test_a_pool_at_zero_gets_one_worker_after_a_while(self):
        rig = self.rig(laravel(min_processes=0))
        rig.depths["default"] = "connection refused"
        self.assertEqual(rig.run(BLIND_SECONDS - 1).size(), 0)
        self.assertEqual(rig.run(4).size(), 1)

    def test_wait_keeps_a_worker_for_a_job_that_is_leased_elsewhere(self):
        rig = self.rig(waiting(min_processes=0), depths={"default": backlog(0, 1)})
        self.assertEqual((rig.run(100).size(), len(rig.started)), (1, 1))
        rig.depths["default"] = backlog(0)
        self.assertEqual(rig.run(30).size(), 0)

    def test_a_full_pool_keeps_that_worker_too(self):
        depths = {"high": backlog(50), "default": backlog(0, 1)}
        rig = self.rig(waiting(queues=BOTH, min_processes=0, max_processes=2), depths=depths)
        self.assertEqual(rig.run(100).sizes(), {"high": 1, "default": 1})

    def test_an_old_broker_s_pending_is_enough_for_wait(self):
        rig = Rig(waiting())
        rig.new_workers, rig.depths["default"] = None, Depth(4)
        self.assertTrue(4 <= rig.run(30).size() <= 8, rig.size())
        rig.depths["default"] = Depth(0)
        self.assertEqual(rig.run(60).size(), 1)
