"""A release is proven on jobs, and all pools move or none does."""

import random

from attrs import evolve

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Details
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS, KILLS, Loaded
from tests.policy.rig import PolicyCase, backlog, configured, laravel, waiting


def restarted(world, after=5):
    """Returns the roll's outcome and how long it took."""
    world.run(after).deploy("2").run(200, until=lambda: world.rolls)
    return world.rolls[0], world.now - after


class JobTests(PolicyCase):
    def test_a_release_whose_jobs_fail_is_refused_before_it_does_harm(self):
        for pool, provider in (
            (waiting(backoffs=(0,)), True),
            (Pool(name="jobs"), True),
            (Pool(name="jobs"), False),
        ):
            for ending in (FAILS, KILLS):
                world = Loaded(pool, fate=lambda t, e=ending: e if t.release else SUCCEEDS, provider=provider)
                outcome, seconds = restarted(world.burst(5000, 0.1), after=30)
                self.assertTrue(outcome.rolled_back and seconds < 10, (outcome, seconds))
                self.assertEqual([p for p in world.run(2).processes.values() if p.start.launch.release], [])
                self.assertLessEqual(world.finish().count("dead").total(), 4 if provider else 15)

    def test_the_refusal_gives_the_evidence(self):
        world = Loaded(waiting(), fate=lambda t: FAILS if t.release else SUCCEEDS).burst(5000)
        self.assertRegex(
            restarted(world)[0].fault,
            "the new code of jobs/default failed 3 of its 3 Send jobs; last error: Error: refused",
        )

    def test_so_is_one_that_breaks_half_of_them(self):
        world = Loaded(waiting(), fate=lambda t: FAILS if t.release and t.message.number % 2 else SUCCEEDS)
        self.assertTrue(restarted(world.burst(5000))[0].rolled_back)

    def test_bad_jobs_and_poison_do_not_refuse_a_good_release(self):
        refused = 0
        for seed in range(60):
            fates = random.Random(seed).choices(((FAILS, KILLS)[seed % 2], SUCCEEDS), (1, 9), k=1500)
            world = Loaded(waiting(backoffs=(1,)), fate=lambda t, fates=fates: fates[t.message.number])
            outcome, seconds = restarted(world.burst(1500, 0.1), after=2)
            refused += outcome.rolled_back
            self.assertLess(seconds, 11)
        self.assertLessEqual(refused, 1)

    def test_a_queue_that_was_failing_takes_the_release_that_may_mend_it(self):
        outcome, _ = restarted(Loaded(waiting(), fate=lambda _: FAILS).burst(5000))
        self.assertEqual(
            (outcome.fault, outcome.proof),
            (None, "only the boot was proven, since jobs were failing already"),
        )

    def test_it_says_what_was_proven_and_waits_for_no_job(self):
        for jobs, runtime, proof, most in (
            (5000, 0.05, r"(\d+) of its first \1 jobs succeeded", 3),
            (5000, 50, "only the boot was proven", 6),
            (0, 0.05, "only the boot was proven", 1),
        ):
            outcome, seconds = restarted(Loaded(waiting()).burst(jobs, runtime))
            self.assertRegex(outcome.proof, proof)
            self.assertLess(seconds, most)

    def test_new_workers_that_cannot_report_as_the_old_did_are_refused_unless_forced(self):
        for force in (False, True):
            rig = self.rig(waiting(min_processes=1))
            [old] = rig.alive
            rig.reports[old], rig.new_workers = rig.reports[old]._replace(details=Details(1)), None
            rig.run(5).tell("reconfigure", rig.policy.config, restarted=["jobs"], force=force)
            self.assertEqual("disk of state_directory" in (rig.run(45).rolls[0].fault or ""), not force)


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
