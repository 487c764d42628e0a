"""What becomes of each kind of job when one cannot succeed."""

import math
import random
from collections import Counter

from attrs import evolve

from queen.supervisor.config.model import Pool, QueueLimits
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS, FAILS_LATE, HANGS, KILLS, Loaded, put_back
from tests.policy.mixes import Mix
from tests.policy.rig import EPOCH, PolicyCase, waiting

PYTHON, LARAVEL = waiting(), Pool(name="jobs")
# Laravel's workers, scaled so that a sound day has short waits too.
PROMPT_LARAVEL = waiting(command=None)
BOTH = PYTHON, LARAVEL


def codes(world):
    return [issue["code"] for issue in world.status()["processing_health_issues"]]


def kind_of(world, name):
    return next(kind for kind in world.lane["kinds"] if kind["name"] == name)


def sound_dead(world, mix):
    return Counter(e.kind for e in world.journal if e.how == "dead" and not mix.is_bad(e.number))


def p95(waits):
    return sorted(waits)[int(0.95 * len(waits))]


def first_success(world, kind, after):
    return (
        next(e.at for e in world.journal if (e.kind, e.how) == (kind, "succeeded") and e.at >= after) - after
    )


def shop(pool, seed, down="mail", seconds=90, ending=FAILS, burst=0, at=65, **options):
    """A minute of a sound day, an outage, and a minute more."""
    mix = Mix(seed)
    world = Loaded(pool, fate=mix.fate(down, 60, 60 + seconds, ending), **options)
    return world.load(mix.steady(120 + seconds) + mix.burst(burst, "mail", at=at)), mix


def outage(pool, begin=0, end=60, jobs=5000, ending=FAILS, **options):
    """Of a backlog of one kind."""
    world = Loaded(pool, fate=lambda t: ending if begin <= t.began < end else SUCCEEDS, **options)
    return world.burst(jobs, 0.1)


class OneServiceTests(PolicyCase):
    def test_an_outage_costs_a_few_jobs_of_the_kinds_that_need_it_and_none_of_the_others(self):
        for seed in range(3):
            for pool, down in (
                (PYTHON, "mail"),
                (LARAVEL, "mail"),
                (PYTHON, "database"),
                (LARAVEL, "database"),
            ):
                world, mix = shop(pool, seed, down)
                dead = sound_dead(world.finish(), mix)
                self.assertEqual({mix.kinds[name].needs for name in dead} - {down}, set())
                self.assertLessEqual(max(dead.values(), default=0), 4, (seed, pool.command, dead))
                self.assertLess(first_success(world, {"mail": "mail"}.get(down, "order"), 150), 15)

    def test_other_kinds_flow_whether_the_service_refuses_or_hangs(self):
        for seed in range(3):
            for pool in (PYTHON, PROMPT_LARAVEL):
                for ending in (FAILS, HANGS):
                    world, mix = shop(pool, seed, ending=ending, partitions=None)
                    self.assertLess(p95(world.finish().waits_of["order"]), 3, (seed, pool.command, ending))
                    self.assertLessEqual(sound_dead(world, mix)["mail"], 4)

    def test_other_kinds_get_by_when_every_worker_hangs_in_a_newsletter(self):
        for seed in range(2):
            world, _ = shop(PYTHON, seed, ending=HANGS, burst=600, at=58, partitions=None)
            most = max(len(world.run(70 if second == 0 else 1).processes) for second in range(45))
            self.assertLess(p95(world.waits_of["order"]), 6)
            self.assertEqual(most, 15)
            self.assertEqual(world.count("killed"), {})

    def test_a_hang_takes_no_more_workers_where_memory_is_short_or_a_drain_could_cut_the_job_short(self):
        for pool, free_bytes in ((PYTHON, 0), (evolve(PYTHON, max_drain_seconds=30), None)):
            world, _ = shop(pool, 0, ending=HANGS, burst=600, at=58, partitions=None)
            world.run(59.5).tell("headroom_read", free_bytes)
            self.assertEqual(max(len(world.run(1).processes) for _ in range(30)), 10)

    def test_a_newsletter_is_kept_while_orders_get_by_within_the_write_allowance(self):
        for seed in range(3):
            world, mix = shop(PROMPT_LARAVEL, seed, burst=600)
            self.assertLessEqual(sound_dead(world.finish(), mix)["mail"], 6)
            self.assertLess(p95(world.waits_of["order"]), 15)
            self.assertLessEqual(max(world.timers.values()), 25)

    def test_a_held_kind_waits_for_an_hour_at_no_more_cost(self):
        mix = Mix(1, bad=0)
        world = Loaded(LARAVEL, fate=mix.fate("mail", 60, 3660))
        world.load(mix.steady(60) + mix.steady(3700, rate=0.1, start=60))
        self.assertEqual(codes(world.run(3600)), ["jobs_failing"])
        self.assertLessEqual(world.finish().count("dead")["mail"], 4)
        self.assertEqual(codes(world.run(20)), [])

    def test_a_long_job_of_another_kind_does_not_leave_the_rest_with_one_worker(self):
        world = Loaded(PYTHON, fate=lambda t: FAILS if t.kind == "mail" else SUCCEEDS, partitions=None)
        self.assertEqual(world.burst(10, kind="mail").run(30).lane["running"], 1)
        self.assertEqual(len(world.burst(5, 40, "report").run(5).waits_of["report"]), 5)

    def test_the_status_names_the_kind_and_the_way_out_until_it_succeeds(self):
        world, _ = shop(LARAVEL, 0)
        status = world.run(100).status()
        self.assertEqual((status["live"], status["ready"], codes(world)), (True, True, ["jobs_failing"]))
        [trouble] = world.lane["troubles"]
        self.assertRegex(trouble["text"], "^mail jobs are failing.*queen-ctl continue jobs.*Error: refused")
        self.assertEqual([kind["name"] for kind in world.lane["kinds"] if kind["held"]], ["mail"])
        self.assertEqual(codes(world.finish().run(15)), [])
        for how in ("succeeded", "failed", "dead"):
            self.assertEqual(+Counter({k["name"]: k[how] for k in world.lane["kinds"]}), world.count(how))

    def test_a_hold_outlasts_a_deploy_and_a_master_and_reaches_the_fleet(self):
        world, mix = shop(LARAVEL, 2, seconds=300)
        dead = sound_dead(world.run(100), mix)
        self.assertEqual(sound_dead(world.deploy("2").run(60), mix), dead)
        self.assertIsNone(world.rolls[0].fault)
        known = world.policy.recollection(EPOCH)
        for tell in (
            lambda policy, now: policy.recall(known, EPOCH + 160, now),
            lambda policy, now: policy.fleet_troubles_read("jobs", known.troubles, EPOCH + 160, now),
        ):
            other = Loaded(LARAVEL, fate=mix.fate("mail", 0, 60))
            tell(other.policy, other.now)
            self.assertEqual(sound_dead(other.load(mix.steady(90)).finish(), mix), {})

    def test_what_only_the_fleet_had_seen_ends_when_the_fleet_no_longer_has_it(self):
        troubles = shop(LARAVEL, 2)[0].run(100).policy.recollection(EPOCH).troubles
        other = Loaded(LARAVEL).run(1)
        other.tell("fleet_troubles_read", "jobs", troubles, EPOCH + 100)
        self.assertEqual(
            (codes(other.run(5)), other.policy.recollection(EPOCH).troubles), (["jobs_failing"], ())
        )
        other.tell("fleet_troubles_read", "jobs", (), EPOCH + 100)
        self.assertEqual(codes(other.run(5)), [])


class TotalOutageTests(PolicyCase):
    def test_the_backlog_is_kept_and_full_speed_returns_in_every_strategy(self):
        for pool in (*BOTH, Pool(name="jobs", strategy="time"), Pool(name="jobs", balance="simple")):
            world = outage(pool, 40, 100, jobs=12_000).run(100)
            self.assertEqual((world.lane["running"], world.lane["scaling"]["bound"]), (1, "brake"))
            self.assertGreater(world.run(25).rate(2), 85)
            self.assertEqual(
                (world.count("dead"), world.lane["brake"], codes(world)), ({}, None, ["long_wait"])
            )

    def test_with_one_try_it_costs_about_a_job_for_each_worker_and_a_few_probes(self):
        for pool in BOTH:
            world = outage(evolve(pool, tries=1), 40, 70, jobs=8000).finish()
            self.assertLessEqual(world.count("dead").total(), pool.max_processes + 7)

    def test_long_jobs_are_at_full_speed_within_two_runtimes(self):
        world = (
            Loaded(PYTHON, fate=lambda t: FAILS if 40 <= t.began < 130 else SUCCEEDS).burst(200, 30).run(190)
        )
        self.assertEqual((world.running(189, 190)[-1], world.count("dead")), (10, {}))

    def test_jobs_that_fail_only_at_their_end_are_kept_too(self):
        world = Loaded(LARAVEL, fate=lambda t: FAILS_LATE if 60 <= t.began < 400 else SUCCEEDS).burst(300, 10)
        self.assertLessEqual(world.finish().count("dead").total(), 3)

    def test_a_fresh_worker_mends_a_fault_that_the_old_ones_hold_on_to(self):
        broken = set()

        def fate(attempt):
            if 5 <= attempt.began < 8:
                broken.add(attempt.worker.worker)
            return FAILS if attempt.worker.worker in broken else SUCCEEDS

        world = Loaded(PYTHON, fate=fate).burst(3000, 0.1).finish()
        self.assertLess(world.now, 70)
        self.assertLess(world.count("dead").total(), 5)

    def test_one_worker_that_fails_everything_is_replaced(self):
        world = Loaded(PYTHON, fate=lambda t: FAILS if t.worker.worker == 3 else SUCCEEDS).burst(3000, 0.1)
        self.assertNotIn(3, world.run(10).processes)

    def test_telemetry_alone_brakes_laravel_workers_that_have_no_provider(self):
        world = outage(LARAVEL, 40, 100, jobs=9000, provider=False).run(50)
        failed = world.lane["failed"]
        self.assertLess(world.run(50).lane["failed"] - failed, 20)
        self.assertEqual((world.lane["dead"], "jobs_failing" in codes(world)), (None, True))
        self.assertGreater(world.run(20).rate(2), 85)

    def test_it_ends_after_max_brake_seconds_and_does_not_come_straight_back(self):
        world = outage(evolve(LARAVEL, max_brake_seconds=20), end=math.inf, jobs=1000).run(18)
        self.assertEqual(world.count("dead"), {})
        self.assertEqual(
            (world.finish().count("dead").total(), len(world.events("brake_engaged"))), (1000, 1)
        )
        self.assertIn("max_brake_seconds = 20", world.events("brake_lifted")[0].message)

    def test_continue_lifts_it_but_the_trouble_stands(self):
        world = outage(LARAVEL, end=math.inf, jobs=1000).run(10)
        world.tell("resume", "jobs")
        self.assertEqual(
            (world.finish(60).count("dead").total(), codes(world.run(30))), (1000, ["jobs_failing"])
        )

    def test_a_deploy_that_is_the_cure_ends_it_however_long_it_has_lasted(self):
        world = Loaded(PYTHON, fate=lambda t: SUCCEEDS if t.release else FAILS).burst(5000, 0.1).run(100)
        self.assertGreater(world.deploy("2").run(12).rate(1), 85)
        self.assertEqual([roll.fault for roll in world.rolls], [None])

    def test_it_is_armed_again_once_jobs_have_succeeded(self):
        world = Loaded(LARAVEL, fate=lambda t: SUCCEEDS if 10 < t.began < 15 else FAILS).burst(9000, 0.1)
        world.run(10).tell("resume", "jobs")
        self.assertEqual(len(world.run(10).events("brake_engaged")), 2)

    def test_zero_turns_it_off(self):
        world = outage(evolve(LARAVEL, max_brake_seconds=0), jobs=1000).finish().run(4)
        self.assertEqual(
            (world.count("dead").total(), world.events("brake_engaged"), codes(world)),
            (1000, [], ["jobs_failing"]),
        )


class SoundWorkTests(PolicyCase):
    def last_success(self, pool, fate, jobs=3000):
        world = Loaded(pool, fate=fate).burst(jobs).finish()
        return max(entry.at for entry in world.journal if entry.how == "succeeded")

    def test_bad_jobs_do_not_slow_the_sound_ones(self):
        for seed, share in enumerate((0.4, 0.2)):
            for pool in (*BOTH, evolve(PYTHON, tries=1)):
                fate = Mix(seed, bad=share).fate()
                braked, free = (self.last_success(p, fate) for p in (pool, evolve(pool, max_brake_seconds=0)))
                self.assertLessEqual(braked, (1.05 if share <= 0.2 else 1.15) * free, (share, pool.command))

    def test_a_good_day_has_no_trouble_and_a_lone_bad_job_dies_at_once(self):
        for seed in range(3):
            mix = Mix(seed)
            world = Loaded(LARAVEL, fate=mix.fate()).load(mix.steady(900)).finish()
            self.assertEqual((world.events("brake_engaged"), world.count("set_aside")), ([], {}))
            self.assertGreater(world.count("dead").total(), 5)

    def test_one_tenant_s_bad_jobs_do_not_stop_the_others_of_their_kind(self):
        for pool in BOTH:
            world = Loaded(pool, fate=lambda t: FAILS if t.message.partition[0] == "b" else SUCCEEDS)
            for number in range(50):
                world.burst(*((50,), (30,))[number >= 40], partition=f"{'bs'[number >= 40]}{number}")
            self.assertGreater(world.run(60).count("succeeded").total(), 270)

    def test_jobs_that_are_put_back_by_design_are_not_slowed(self):
        def polls(attempt):
            return put_back(20) if attempt.message.attempts == 1 else SUCCEEDS

        braked, free = (
            self.last_success(p, polls, 300) for p in (LARAVEL, evolve(LARAVEL, max_brake_seconds=0))
        )
        self.assertLessEqual(braked, 1.1 * free)

    def test_sound_jobs_survive_any_mix_of_bad_jobs_poison_and_an_outage(self):
        for seed in range(10):
            chance = random.Random(seed)
            bad, poison, begin = chance.uniform(0, 0.3), chance.uniform(0, 0.1), chance.uniform(0, 9)
            fates = chance.choices((FAILS, KILLS, SUCCEEDS), (bad, poison, 1 - bad - poison), k=1500)
            end = begin + chance.uniform(0, 40)

            def fate(attempt, fates=fates, begin=begin, end=end):
                return FAILS if begin <= attempt.began < end else fates[attempt.message.number]

            world = Loaded(BOTH[seed % 2], fate=fate).burst(1500).finish()
            self.assertEqual((world.count("succeeded") + world.count("dead")).total(), 1500)
            self.assertGreaterEqual(world.count("succeeded").total(), fates.count(SUCCEEDS) - 15)


def admitting(per_second, refusal):
    calls = Counter()

    def fate(attempt):
        calls[int(attempt.began)] += 1
        return SUCCEEDS if calls[int(attempt.began)] <= per_second else refusal

    return fate


class LimitedServiceTests(PolicyCase):
    def test_calls_that_are_told_to_come_back_later_do_not_die(self):
        for pool, after in (
            (PYTHON, 1),
            (PROMPT_LARAVEL, 1),
            (evolve(PYTHON, concurrency=8), 3),
            (LARAVEL, 4),
        ):
            world = Loaded(pool, fate=admitting(5, put_back(after))).burst(300, 0.2)
            self.assertEqual(codes(world.run(25)), ["jobs_slowed"])
            world.finish(200)
            self.assertEqual(world.count("dead"), {}, pool.command)
            self.assertLess(world.now, 100 if after < 4 else 180)

    def test_a_service_that_fails_the_excess_costs_few(self):
        for pool in BOTH:
            world = Loaded(pool, fate=admitting(10, FAILS)).burst(500, 0.02).finish()
            self.assertLessEqual(world.count("dead").total(), 25)
            self.assertLess(world.now, 100)

    def test_a_job_that_is_only_ever_put_back_is_a_trouble(self):
        world = Loaded(evolve(LARAVEL, tries=0), fate=lambda _: put_back()).burst(1).run(15)
        self.assertEqual((codes(world), world.lane["brake"]), (["jobs_put_back"], None))

    def test_per_second_holds_over_all_the_workers(self):
        for pool in BOTH:
            world = (
                Loaded(evolve(pool, limits={"default": QueueLimits(per_second=5)})).burst(300, 0.5).finish()
            )
            self.assertEqual(max(Counter(int(attempt.began) for attempt in world.tries).values()), 5)
            self.assertLess(world.now, 70)


class PoisonTests(PolicyCase):
    def test_jobs_that_kill_their_worker_are_named_and_the_others_flow(self):
        for pool in BOTH:
            worlds = [
                Loaded(pool, fate=lambda t, n=n: KILLS if t.message.number % n == 5 else SUCCEEDS, boot=0.02)
                for n in (10, 10**6)
            ]
            poisoned, usual = (w.burst(3000, 0.1).run(25).count("succeeded").total() for w in worlds)
            self.assertGreater(poisoned, 0.7 * usual)
            exits = [note.message for note in worlds[0].events("exit")]
            self.assertIn("worker exited with signal SIGSEGV inside job Send (5)", exits)
            self.assertEqual(worlds[0].lane["restart_failures"], 0)

    def test_nothing_but_such_jobs_is_no_storm_of_restarts(self):
        for keys, most in (({}, 90), ({"max_brake_seconds": 0}, 620)):
            world = Loaded(waiting(**keys), fate=lambda _: KILLS, boot=0.02).burst(3000).run(60)
            self.assertLess(world.starts, most)
