"""The modelled workers do what the real ones do."""

from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS, HANGS, KILLS, Loaded, put_back
from tests.policy.mixes import Mix
from tests.policy.rig import PolicyCase, laravel, waiting

POOLS = laravel, waiting


def first_try(ending):
    return lambda attempt: SUCCEEDS if attempt.message.number or attempt.message.attempts > 1 else ending


class WorkerTests(PolicyCase):
    def test_a_retry_keeps_its_place_in_python_and_goes_to_the_back_in_laravel(self):
        for pool, order in ((waiting(), [0, 0, 1, 2]), (laravel(), [0, 1, 2, 0])):
            world = Loaded(pool, fate=first_try(FAILS)).burst(3, partition="one").finish()
            self.assertEqual([attempt.message.number for attempt in world.tries], order)

    def test_a_job_dies_after_its_tries_however_they_end(self):
        for pool in POOLS:
            for ending in (FAILS, HANGS, KILLS, put_back(1)):
                world = Loaded(pool(max_brake_seconds=0), fate=lambda _, ending=ending: ending)
                world.burst(1).finish().run(4)
                self.assertEqual(
                    (len(world.tries), world.count("dead"), world.lane["dead"]), (3, {"Send": 1}, 1)
                )

    def test_a_job_that_hangs_ends_at_its_timeout(self):
        for pool in POOLS:
            world = Loaded(pool(timeout=7), fate=first_try(HANGS), boot=0).burst(1).finish()
            self.assertEqual([entry.how for entry in world.journal], ["timed_out", "succeeded"])
            self.assertApproximates(world.journal[0].at, 7, 0.1)

    def test_a_backoff_holds_no_slot(self):
        world = Loaded(waiting(max_processes=1, concurrency=4), fate=first_try(FAILS), partitions=None)
        self.assertEqual(world.burst(9, 1).run(2.4).count("succeeded"), {"Send": 8})

    def test_an_idle_laravel_worker_sleeps_through_a_push_unless_it_has_the_provider(self):
        for provider, least, most in ((True, 0, 0.05), (False, 0.3, 0.7)):
            jobs = [Job(5 + 2.13 * n, "default", 0.01) for n in range(40)]
            waits = Loaded(laravel(), provider=provider).load(jobs).finish().waits
            self.assertTrue(least < sum(waits) / len(waits) < most, waits)

    def test_tries_know_their_release(self):
        world = Loaded(waiting(release="1")).burst(2000).run(3).deploy("2").finish()
        self.assertEqual((world.tries[0].release, world.tries[-1].release), ("1", "2"))

    def test_in_a_shop_the_bad_jobs_die_and_the_rest_succeed_once(self):
        for seed, pool in enumerate(POOLS * 2):
            jobs = (mix := Mix(seed)).steady(120)
            world = Loaded(pool(), fate=mix.fate()).load(jobs).finish()
            ends = sorted((e.number, e.how) for e in world.journal if e.how in ("succeeded", "dead"))
            self.assertEqual(ends, [(n, "dead" if mix.is_bad(n) else "succeeded") for n in range(len(jobs))])
