"""A release is proven on jobs, and all pools move or none does."""

import random

from attrs import evolve

from queen.supervisor.config.model import Pool
from tests.policy.jobs import FAILS, KILLS, OK, Jobs
from tests.policy.rig import PolicyCase, backlog, configured, laravel, waiting


def is_new(process):
    return not process.version.startswith("0")


def restarted(world, after=5):
    """Returns the roll's outcome and how long it took."""
    world.run(after).tell("reconfigure", world.policy.config, restarted=["jobs"])
    world.run(200, until=lambda: world.rolls)
    return world.rolls[0], world.now - after


class JobTests(PolicyCase):
    def test_a_release_whose_jobs_fail_is_refused_before_it_does_harm(self):
        for pool, options in (
            (waiting(), {"backoff": (0, 0)}),
            (Pool(name="jobs"), {}),
            (Pool(name="jobs"), {"provider": False}),
        ):
            for fate in (FAILS, KILLS):
                world = Jobs(
                    pool, lambda _, p, fate=fate: fate if is_new(p) else OK, runtime=0.1, **options
                ).push(5000)
                outcome, seconds = restarted(world, after=30)
                self.assertTrue(outcome.rolled_back and seconds < 10, (outcome, seconds))
                self.assertEqual([p.id for p in world.run(2).processes.values() if is_new(p)], [])
                self.assertLessEqual(world.finish().dead, 15)

    def test_the_refusal_gives_the_evidence(self):
        world = Jobs(waiting(), lambda _, process: FAILS if is_new(process) else OK).push(5000)
        self.assertRegex(
            restarted(world)[0].fault,
            "the new code of jobs/default failed 7 of its 7 jobs, "
            "against 0% of the old workers'; last error, in Send",
        )

    def test_so_is_one_that_breaks_half_of_them(self):
        world = Jobs(waiting(), lambda job, p: FAILS if is_new(p) and job.number % 10 < 6 else OK).push(5000)
        self.assertTrue(restarted(world)[0].rolled_back)

    def test_bad_jobs_and_poison_do_not_refuse_a_good_release(self):
        refused = 0
        for seed in range(100):
            chance, bad = random.Random(seed), (FAILS, KILLS)[seed % 2]
            fates = [bad if chance.random() < 0.1 else OK for _ in range(1500)]
            world = Jobs(
                waiting(), lambda job, _, fates=fates: fates[job.number], runtime=0.1, backoff=(1, 1)
            ).push(1500)
            outcome, seconds = restarted(world, after=2)
            refused += outcome.rolled_back
            self.assertLess(seconds, 11)
        self.assertLessEqual(refused, 1)

    def test_a_queue_that_was_failing_takes_the_release_that_may_mend_it(self):
        outcome, _ = restarted(Jobs(waiting(), lambda *_: FAILS).push(5000))
        self.assertEqual(
            (outcome.fault, outcome.proof),
            (None, "only the boot was proven, since jobs were failing already"),
        )

    def test_it_says_what_was_proven_and_waits_for_no_job(self):
        for jobs, runtime, proof, most in (
            (5000, 0.05, r"(\d+) of its first \1 jobs succeeded", 3),
            (5000, 60, "only the boot was proven", 6),
            (0, 0.05, "only the boot was proven", 1),
        ):
            outcome, seconds = restarted(Jobs(waiting(), lambda *_: OK, runtime=runtime).push(jobs))
            self.assertRegex(outcome.proof, proof)
            self.assertLess(seconds, most)


class AllOrNoneTests(PolicyCase):
    def restart(self, rig):
        rig.tell("reconfigure", rig.policy.config, restarted=list(rig.policy.config.pools))

    def test_no_pool_moves_while_another_s_canary_is_still_booting(self):
        rig = self.rig(laravel("quick", min_processes=3), laravel("slow", min_processes=3)).run(1)
        old, rig.new_workers = list(rig.alive), "starting"
        self.restart(rig)
        quick, slow = rig.started[6:]
        rig.report(quick, "idle")
        self.assertEqual((rig.run(30).drained, len(rig.alive)), ([], 8))
        rig.exit(slow, 1)
        self.assertEqual((rig.rolls[0].rolled_back, rig.run(1).alive), (True, old))

    def test_a_pool_with_no_workers_boots_one_to_prove_the_release(self):
        for crash, rolled_back in ((None, False), (1, True)):
            rig = self.rig(waiting(min_processes=0, queues=("a", "b"))).run(1)
            rig.crash = crash
            self.restart(rig)
            self.assertEqual(
                (rig.run(3).rolls[0].rolled_back, len(rig.started), rig.alive), (rolled_back, 1, [])
            )

    def test_after_a_refusal_every_later_worker_is_of_the_last_good_release(self):
        good = waiting(cwd="/srv/41", release="41", min_processes=2)
        rig = self.rig(good).run(1)
        rig.crash = 1
        rig.tell("reconfigure", configured(evolve(good, cwd="/srv/42", release="42")), restarted=["jobs"])
        rig.crash, rig.depths["default"] = None, backlog(100)
        rig.run(2).exit(rig.alive[0])
        self.assertEqual(rig.run(2).status()["releases"], {"41": 10})
