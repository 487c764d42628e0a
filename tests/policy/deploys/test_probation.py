"""A release that breaks one kind of job is refused or blamed, and a good one is neither."""

from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS, Loaded, put_back
from tests.policy.mixes import SHOP, Mix
from tests.policy.rig import EPOCH, PolicyCase
from tests.policy.workers.test_brake import BOTH, LARAVEL, codes, sound_dead

BROKEN = FAILS._replace(error="TypeError: the release is broken")


def breaking(mix, names, ending=BROKEN, otherwise=None):
    otherwise = otherwise or mix.fate()
    return lambda attempt: ending if attempt.release == "2" and attempt.kind in names else otherwise(attempt)


def is_caught(world):
    return any(roll.rolled_back for roll in world.rolls) or bool(world.events("release_blamed"))


def deployed(pool, mix, fate, seconds=900):
    """Once every kind has succeeded on the old release."""
    world = Loaded(pool, fate=fate).load(
        mix.steady(seconds) + [mix.job(1, name) for name in [*mix.kinds] * 2]
    )
    return world.run(90).deploy("2")


class BrokenReleaseTests(PolicyCase):
    def test_any_one_kind_is_caught_by_its_fourth_job_and_costs_at_most_four(self):
        for seed in range(12):
            mix, name = Mix(seed), SHOP[seed // 2].name
            world = deployed(BOTH[seed % 2], mix, breaking(mix, [name]), 1500)
            world.run(1400, until=lambda world=world: is_caught(world))
            tried = {t.message.number for t in world.tries if (t.release, t.kind) == ("2", name)}
            self.assertTrue(is_caught(world) and len(tried) <= 4, (seed, name, tried))
            self.assertLessEqual(sound_dead(world.run(120), mix).total(), 4)

    def test_one_that_breaks_everything_is_never_accepted_on_failures_alone(self):
        for seed in range(10):
            mix = Mix(seed)
            mix.rate = 0.3 + seed / 7
            world = deployed(BOTH[seed % 2], mix, breaking(mix, mix.kinds), 200)
            world.run(40, until=lambda world=world: world.rolls)
            failed = any(
                attempt.release == "2" and attempt.began < world.now - 0.1 for attempt in world.tries
            )
            self.assertTrue(world.rolls[0].rolled_back or not failed, seed)
            self.assertTrue(is_caught(world.run(60)))

    def test_so_is_one_whose_jobs_are_all_put_back(self):
        mix = Mix(0)
        world = deployed(LARAVEL, mix, breaking(mix, mix.kinds, put_back(5)), 200)
        self.assertIn("put back 4 of its 4 jobs of", world.run(30).rolls[0].fault)

    def test_on_an_empty_queue_the_blame_comes_later_and_lasts_through_a_new_master(self):
        mix = Mix(3, bad=0)
        world = deployed(LARAVEL, mix, breaking(mix, ["image"]), 10).run(10)
        self.assertRegex(world.rolls[0].proof, "only the boot.*not seen yet.*image")
        world.load(mix.burst(10, "image") + mix.burst(10, "order")).run(20)
        [note] = world.events("release_blamed")
        self.assertRegex(note.message, "release 2 has failed 3 of its 3 image jobs; last error: TypeError")
        self.assertEqual(world.status()["probation"]["blamed"], ["image"])
        successor = Loaded(*world.policy.config.pools.values())
        successor.policy.recall(world.policy.recollection(EPOCH), EPOCH + world.now, 0)
        self.assertEqual(codes(successor.run(5)), ["jobs_failing", "release_blamed"])

    def test_a_kind_that_was_failing_before_does_not_excuse_another(self):
        mix = Mix(4)
        world = deployed(LARAVEL, mix, breaking(mix, ["image"], otherwise=mix.fate("mail", 60)), 300).run(100)
        words = [world.rolls[0].fault, *(note.message for note in world.events("release_blamed"))]
        self.assertRegex("".join(filter(None, words)), r"failed \d of its \d image jobs")


class GoodReleaseTests(PolicyCase):
    def test_it_is_neither_refused_nor_blamed_also_during_an_outage(self):
        caught = 0
        for seed in range(16):
            mix = Mix(seed)
            begin = mix.chance.uniform(45, 75)
            fate = mix.fate((None, None, "mail", "database")[seed % 4], begin, begin + 90)
            caught += is_caught(deployed(BOTH[seed // 4 % 2], mix, fate, 300).run(210))
        self.assertEqual(caught, 0)

    def test_its_probation_ends_when_every_usual_kind_has_succeeded(self):
        mix = Mix(1, bad=0)
        world = deployed(LARAVEL, mix, mix.fate(), 10).run(10)
        self.assertEqual(world.status()["probation"]["unseen"], sorted(mix.kinds))
        world.load([mix.job(0, name) for name in mix.kinds]).finish().run(5)
        self.assertEqual((world.status()["probation"], len(world.events("release_proven"))), (None, 1))

    def test_old_workers_that_fail_a_new_kind_stop_at_once(self):
        def fate(attempt):
            return BROKEN if attempt.kind == "new" and attempt.release != "2" else SUCCEEDS

        for pool in BOTH:
            mix = Mix(2)
            world = Loaded(pool, fate=fate).load(mix.steady(200))
            world.load([mix.job(at / 10, "order")._replace(kind="new") for at in range(800, 1400)]).run(90)
            world.deploy("2").run(30, until=lambda world=world: world.count("succeeded")["new"]).run(0.5)
            self.assertEqual(
                {w.crew.version.launch.release for w in world.crew().staff.running.values()}, {"2"}
            )
            self.assertIn("the old workers were failing new jobs", world.finish().rolls[0].proof)
            self.assertLessEqual(world.count("dead")["new"], 4)
