"""What becomes of a backlog when its jobs fail."""

import random

from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observed.outcomes import Tally
from queen.supervisor.policy.observed.worker import ObservedProgram
from queen.supervisor.policy.workers.brake import Brake
from tests.policy.jobs import FAILS, KILLS, OK, Jobs
from tests.policy.rig import PolicyCase, waiting

# Each with the way that its workers retry by default.
PYTHON = waiting(), (2.5, 8)
LARAVEL = Pool(name="jobs"), None
OTHERS = (Pool(name="jobs", strategy="time"), None), (Pool(name="jobs", balance="simple"), None)


def outage(kind, begin=0, end=60, jobs=5000, **options):
    pool, backoff = kind
    world = Jobs(
        pool, lambda *_: FAILS if begin <= world.now < end else OK, runtime=0.1, backoff=backoff, **options
    )
    return world.push(jobs)


def codes(world):
    return [issue["code"] for issue in world.status()["processing_health_issues"]]


class OutageTests(PolicyCase):
    def test_the_backlog_is_kept_and_full_speed_returns_in_every_strategy(self):
        for kind in (PYTHON, LARAVEL, *OTHERS):
            world = outage(kind, 10, 70, jobs=8000).run(70)
            self.assertEqual((world.lane["running"], world.lane["scaling"]["bound"]), (1, "brake"))
            self.assertLessEqual(world.dead, 100)
            self.assertGreater(world.run(15).rate(2), 85)
            self.assertEqual(
                (len(world.events("brake_engaged")), world.lane["brake"], codes(world)), (1, None, [])
            )

    def test_probes_grow_rarer_as_a_fault_lasts(self):
        world = outage(PYTHON, end=500).run(20)
        before = world.lane["failed"]
        self.assertIn(world.run(200).lane["failed"] - before, range(30, 70))
        self.assertIn("about 1 in 4 s", world.lane["troubles"][0]["text"])

    def test_it_fails_the_capacity_check_alone_and_says_why(self):
        world = outage(PYTHON).run(10)
        status = world.status()
        self.assertEqual((status["live"], status["ready"], codes(world)), (True, True, ["jobs_failing"]))
        self.assertIn("last error, in Send: Error: no database", world.lane["troubles"][0]["text"])
        self.assertEqual((world.lane["succeeded"], world.lane["estimated_wait_seconds"]), (0, None))
        self.assertEqual(world.lane["failures"][0]["count"], world.lane["failed"])

    def test_a_fresh_worker_mends_a_fault_that_the_old_ones_hold_on_to(self):
        broken = set()

        def outcome(job, process):
            if 5 <= world.now < 8:
                broken.add(process.id)
            return FAILS if process.id in broken else OK

        world = Jobs(waiting(), outcome, runtime=0.1, backoff=(2.5, 8)).push(3000)
        self.assertLess(world.finish().now, 60)
        self.assertLess(world.dead, 20)

    def test_one_worker_that_fails_everything_is_replaced(self):
        world = (
            Jobs(waiting(), lambda _, process: FAILS if process.id == 3 else OK, runtime=0.1)
            .push(3000)
            .run(10)
        )
        self.assertEqual((3 in world.processes, world.events("brake_engaged")), (False, []))

    def test_telemetry_alone_brakes_laravel_workers_that_have_no_provider(self):
        world = outage(LARAVEL, 40, 100, jobs=9000, provider=False).run(50)
        failed = world.lane["failed"]
        self.assertLess(world.run(50).lane["failed"] - failed, 60)
        self.assertEqual((world.lane["dead"], "jobs_failing" in codes(world)), (None, True))
        self.assertGreater(world.run(15).rate(2), 85)

    def test_it_ends_after_max_brake_seconds_and_does_not_come_straight_back(self):
        world = outage((waiting(max_brake_seconds=20), None), end=10**6).run(18)
        self.assertEqual(world.dead, 0)
        self.assertEqual((world.run(20).dead, len(world.events("brake_engaged"))), (5000, 1))
        self.assertIn("max_brake_seconds = 20", world.events("brake_lifted")[0])

    def test_continue_lifts_it_and_so_does_a_deploy(self):
        world = outage((waiting(), None), end=10**6).run(10)
        world.tell("resume", "jobs")
        self.assertEqual(world.run(15).dead, 5000)
        world = (
            Jobs(waiting(), lambda _, p: OK if p.version[0] != "0" else FAILS, runtime=0.1).push(5000).run(10)
        )
        world.tell("reconfigure", world.policy.config, restarted=["jobs"])
        self.assertGreater(world.run(2.5).rate(1), 85)
        self.assertEqual([roll.fault for roll in world.rolls], [None])

    def test_it_is_armed_again_once_jobs_have_succeeded(self):
        world = Jobs(waiting(), lambda *_: OK if 10.1 < world.now < 15 else FAILS, runtime=0.1).push(9000)
        world.run(10).tell("resume", "jobs")
        self.assertEqual(len(world.run(10).events("brake_engaged")), 2)

    def test_zero_turns_it_off(self):
        world = outage((waiting(max_brake_seconds=0), None)).run(15)
        self.assertEqual(
            (world.dead, world.events("brake_engaged"), codes(world)), (5000, [], ["jobs_failing"])
        )


class MixedTests(PolicyCase):
    def test_bad_jobs_do_not_slow_the_sound_ones(self):
        for (pool, backoff), share in ((PYTHON, 0.25), (LARAVEL, 0.25), (PYTHON, 0.4), (LARAVEL, 0.4)):
            chance, ends = random.Random(1), []
            bad = {number for number in range(2000) if chance.random() < share}
            for each in (pool, evolve(pool, max_brake_seconds=0)):
                world = Jobs(
                    each, lambda job, _, bad=bad: FAILS if job.number in bad else OK, backoff=backoff
                )
                ends.append(world.push(2000).finish().done_at[-1])
            self.assertLessEqual(ends[0], 1.1 * ends[1])

    def test_a_service_that_admits_ten_a_second_costs_at_most_a_fifth(self):
        for pool, backoff in (PYTHON, LARAVEL):
            admitted = {}

            def call(*_, admitted=admitted):
                admitted[int(world.now)] = admitted.get(int(world.now), 0) + 1  # noqa: B023
                return OK if admitted[int(world.now)] <= 10 else FAILS  # noqa: B023

            world = Jobs(pool, call, runtime=0.02, backoff=backoff).push(500)
            self.assertLessEqual(world.finish().dead, 100)
            self.assertLess(world.now, 90)

    @settings(max_examples=12)
    @given(
        st.sampled_from((PYTHON, LARAVEL)),
        st.floats(0, 0.3),
        st.floats(0, 0.1),
        st.integers(0, 9),
        st.integers(0, 40),
    )
    def test_sound_jobs_survive_any_mix_of_bad_jobs_poison_and_an_outage(
        self, kind, bad, poison, begin, seconds
    ):
        chance = random.Random(0)
        fates = [chance.choices((FAILS, KILLS, OK), (bad, poison, 1 - bad - poison))[0] for _ in range(1500)]

        def outcome(job, _):
            return FAILS if begin <= world.now < begin + seconds else fates[job.number]

        world = Jobs(kind[0], outcome, backoff=kind[1]).push(1500)
        world.finish()
        self.assertEqual(len(world.done_at) + world.dead, 1500)
        self.assertGreaterEqual(len(world.done_at), fates.count(OK) - 50)
        self.assertEqual(world.lane["restart_state"], "closed")


class PoisonTests(PolicyCase):
    def test_jobs_that_kill_their_worker_are_named_and_the_others_flow(self):
        for pool, backoff in (PYTHON, LARAVEL):
            worlds = [
                Jobs(
                    pool,
                    lambda job, _, n=n: KILLS if job.number % n == 5 else OK,
                    runtime=0.1,
                    boot=0.02,
                    backoff=backoff,
                )
                for n in (10, 10**6)
            ]
            poisoned, usual = (len(world.push(3000).run(25).done_at) for world in worlds)
            self.assertGreater(poisoned, 0.7 * usual)
            self.assertIn("worker exited with signal SIGSEGV inside job Send (5)", worlds[0].events("exit"))
            self.assertEqual(worlds[0].lane["restart_failures"], 0)

    def test_nothing_but_such_jobs_is_no_storm_of_restarts(self):
        for keys, most in (({}, 90), ({"max_brake_seconds": 0}, 620)):
            world = Jobs(waiting(**keys), lambda *_: KILLS, boot=0.02).push(3000).run(60)
            self.assertLess(world.starts, most)


class StreakTests(PolicyCase):
    """One read holds many successes and 64 failures. Those jobs then hold every partition for a backoff."""

    def changes(self, streak, later):
        brake, program, changes = Brake(), ObservedProgram(reporting=True, detailed=True), []
        for tick, new in enumerate([Tally(succeeded=300, failed=64), *[later] * 8]):
            program.record_outcomes(new, tick / 4)
            changes.append(brake.update(program, 60, 600, streak=streak, has_backlog=True, now=tick / 4))
        return list(filter(None, changes))

    def test_failures_that_came_last_engage_it(self):
        self.assertEqual(self.changes(20, Tally()), ["engaged"])

    def test_failures_that_were_spread_among_the_successes_do_not(self):
        self.assertEqual(self.changes(3, Tally()), [])

    def test_nor_does_one_workers_run_while_the_others_succeed(self):
        self.assertEqual(self.changes(20, Tally(succeeded=1)), [])
