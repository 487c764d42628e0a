"""From statuses to sums."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.sampler import Sampler
from queen.supervisor.history.values import ALL, KindRecord, Work, combined
from tests.history.statuses import NO_DEPTH, kind, status

MAIL = ("app", "mail")


def steps(lane_at, seconds, key=MAIL, **others):
    sampler = Sampler()
    found = [sampler.observe(status(mail=lane_at(t), **others), t, 1000 + t) for t in range(seconds + 1)]
    return [step[1][key] for step in found if step]


class SamplerTests(SynchronousTestCase):
    def test_a_steady_load_gives_its_rate_its_times_and_no_burst(self):
        times = {"runtime_seconds": 0.5, "measured_wait_seconds": 2}
        [sums] = steps(lambda t: {"jobs": 8 * t, "depth": 3 * t, "running": 4, **times}, 10)
        self.assertEqual((sums.seconds, sums.running, sums.depth_peak), (10, 40, 30))
        self.assertEqual(
            (sums.jobs, sums.arrivals, sums.burst, sums.runtime, sums.wait), (80, 110, 0, 0.5, 2)
        )

    def test_a_burst_is_told_from_the_steady_load_beside_it(self):
        [sums] = steps(lambda t: {"jobs": 8 * t, "depth": 500 * (t >= 4)}, 10)
        self.assertEqual((sums.arrivals, sums.burst), (580, 500))

    def test_a_depth_that_lags_behind_the_reports_invents_no_arrivals(self):
        found = combined(steps(lambda t: {"jobs": 100 * t, "depth": 9000 - 300 * (t // 3)}, 90))
        self.assertEqual((found.jobs, found.burst), (9000, 0))
        self.assertLessEqual(found.arrivals, 200)

    def test_a_purge_does_not_hide_the_jobs_that_come_after_it(self):
        found = steps(lambda t: {"jobs": 5 * max(0, t - 20), "depth": 9000 * (t < 5)}, 40)
        self.assertEqual([sums.arrivals for sums in found], [0, 0, 50, 50])

    def test_jobs_that_come_before_any_worker_has_reported_are_counted_once_one_has(self):
        found = steps(lambda t: {"jobs": None, "depth": 30 * (t > 2)} if t < 15 else {"jobs": 30}, 20)
        self.assertEqual([(sums.jobs, sums.arrivals) for sums in found], [(None, None), (30, 30)])

    def test_an_unknown_depth_is_no_depth_and_leaves_the_total_unknown(self):
        for key in (MAIL, ALL):
            [sums] = steps(lambda t: NO_DEPTH, 10, key, sms={"depth": 5})
            self.assertEqual((sums.depth, sums.depth_peak, sums.seconds), (None, None, 10))
        [total] = steps(lambda t: {"depth": 2}, 10, ALL, sms={"depth": 5})
        self.assertEqual((total.depth, total.depth_peak, total.running), (70, 7, 20))

    def test_a_count_that_begins_again_takes_nothing_away(self):
        [sums] = steps(lambda t: {"jobs": 10 * (t % 6)}, 10)
        self.assertEqual(sums.jobs, 90)

    def test_a_bottleneck_is_kept_in_jobs_at_once(self):
        [sums] = steps(lambda t: {"concurrency": 4, "bottleneck": {"kind": "shared", "workers": 2}}, 10)
        self.assertEqual((sums.shared_limit, sums.cores), (8, None))

    def test_jobs_that_are_held_have_their_real_wait_or_an_unknown_one(self):
        def braked(t):
            return {"depth": 732, "estimated_wait_seconds": None if t else 0, "oldest_wait_seconds": t}

        figures = combined(steps(braked, 90))
        self.assertEqual((figures.known_longest_wait, figures.wait_peak), (90, 90))
        paused = combined(steps(lambda t: NO_DEPTH | {"oldest_wait_seconds": None} if t > 5 else {}, 90))
        self.assertIsNone(paused.known_longest_wait)

    def test_a_step_has_each_kind_that_ran_with_its_error_and_its_wait(self):
        sampler, lane = Sampler(), {"kinds": [kind("Mail", error="boom", error_at=3), kind("Idle")]}
        sampler.observe(status(mail=lane), 0, 1000)
        for work in (Work(succeeded=2, waits=2, waited=600), Work(failed=1)):
            sampler.add_work({(*MAIL, "Mail"): work})
        step = sampler.observe(status(mail=lane), 1, 1001, is_last=True)
        self.assertEqual(
            step.kinds, {(*MAIL, "Mail"): KindRecord(Work(2, 1, waits=2, waited=600), "boom", 3)}
        )
        self.assertEqual(step.lanes[MAIL].longest_wait, 300)
