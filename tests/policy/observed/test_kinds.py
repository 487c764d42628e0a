"""The record of each kind of job, from reports to the status."""

from queen.supervisor.policy.observations import Details, Failure, KindReport, Report
from queen.supervisor.policy.observed.kinds import MOST_KINDS
from queen.supervisor.policy.observed.usual import Usual
from queen.supervisor.policy.workers import turns
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS, Loaded
from tests.policy.mixes import Mix
from tests.policy.rig import PolicyCase, waiting
from tests.policy.workers.test_brake import LARAVEL, PYTHON, codes


def lane(rig):
    return rig.status()["pool_status"][0]


def say(rig, worker, **details):
    rig.reports[worker] = Report("idle", rig.now, details=Details(1, **details))
    rig.policy.want_all_reports()
    rig.settle()
    return rig.run()


class UsualTests(PolicyCase):
    def test_the_run_that_makes_a_trouble_grows_with_the_usual_share(self):
        runs = [Usual().plus(1000 - bad, bad).patience() for bad in (0, 10, 50, 200, 500)]
        self.assertEqual(runs, [3, 3, 4, 8, 17])

    def test_tries_that_may_yet_succeed_between_the_misses_weaken_them(self):
        usual = Usual().plus(950, 50)
        self.assertEqual((usual.is_exceeded(4), usual.is_exceeded(4, among=20)), (True, False))


class RecordTests(PolicyCase):
    def test_a_slow_success_from_before_the_misses_does_not_end_the_trouble(self):
        rig = self.rig(waiting(min_processes=2))
        first, second = rig.alive
        say(rig, second, kinds=())
        run = (rig.now - 0.3, rig.now - 0.2, rig.now - 0.1)
        say(rig, first, failed=3, kinds=(KindReport("a", failed=3, missed=3, run=run, error="down"),))
        say(rig, second, succeeded=1, kinds=(KindReport("a", succeeded=1, succeeded_at=run[0] - 1),))
        self.assertEqual(lane(rig)["kinds"][0]["trouble"]["failed"], 3)
        say(rig, second, succeeded=2, kinds=(KindReport("a", succeeded=2, succeeded_at=rig.now),))
        self.assertEqual(lane(rig)["troubles"], [])

    def test_ten_thousand_names_stay_within_the_bound_and_hide_no_failing_kind(self):
        rig = self.rig(waiting(min_processes=1))
        for first in range(0, 10_000, 200):
            [worker] = rig.run(2).alive
            for done in range(20, 220, 20):
                names = [str(first + done - place) for place in range(20)]
                say(rig, worker, succeeded=done, kinds=tuple(KindReport(name, succeeded=1) for name in names))
            rig.exit(worker)
        [worker] = rig.run(2).alive
        failing = KindReport("late", failed=3, missed=3, run=(rig.now,) * 3)
        kinds = lane(say(rig, worker, failed=3, kinds=(failing,)))["kinds"]
        self.assertEqual((len(kinds), sum(kind["succeeded"] for kind in kinds)), (MOST_KINDS + 1, 10_000))
        self.assertEqual([kind["name"] for kind in kinds if kind["trouble"]], ["late"])

    def test_a_worker_that_lists_no_kinds_has_one_and_is_given_a_pace(self):
        rig = self.rig(waiting(min_processes=1))
        [worker] = rig.alive
        say(rig, worker, succeeded=300, failed=3, streak=0)
        self.assertEqual(lane(rig)["troubles"], [])
        say(rig, worker, succeeded=400, failed=60, streak=57, failures=(Failure("Send", error="down"),))
        self.assertRegex(lane(rig)["troubles"][0]["text"], "^jobs are failing.*last error, in Send: down")
        crew = rig.crew()
        self.assertEqual(turns.of(crew, crew.version, 0, rig.now).pace.gap, 1)
        self.assertEqual(lane(say(rig, worker, succeeded=401, failed=60).run(5))["brake"], None)

    def test_what_a_worker_cannot_do_is_logged_once_and_shown(self):
        rig = self.rig(waiting(min_processes=2))
        for worker in rig.alive * 2:
            say(rig, worker, problems=("it cannot put jobs back",))
        self.assertEqual(
            (len(rig.events("worker_problem")), lane(rig)["problems"]), (1, ["it cannot put jobs back"])
        )

    def test_a_kind_that_is_a_small_part_of_the_load_is_named_at_its_third_failure(self):
        mix = Mix(5, bad=0)
        world = Loaded(LARAVEL, fate=lambda t: FAILS if t.kind == "image" else SUCCEEDS).load(mix.steady(200))
        world.run(200, until=lambda: world.events("brake_engaged"))
        self.assertEqual(len({t.message.number for t in world.tries if t.kind == "image"}), 3)
        self.assertEqual([each["kind"] for each in world.run(60).lane["troubles"]], ["image"])


class LongWaitTests(PolicyCase):
    def test_it_is_a_trouble_that_names_the_kind_and_ends_with_the_backlog(self):
        for pool, partitions in ((LARAVEL, [None]), (PYTHON, list("abcdefgh"))):
            world = Loaded(pool).load(Mix(0, bad=0).steady(150, rate=2))
            for number in range(800):
                world.burst(1, 2, "thumbnail", partition=partitions[number % len(partitions)])
            self.assertEqual(codes(world.run(110)), [])
            self.assertEqual(
                [(t["code"], t["kind"]) for t in world.run(25).lane["troubles"]], [("long_wait", "thumbnail")]
            )
            self.assertTrue(120 <= world.lane["oldest_wait_seconds"] <= world.now)
            self.assertEqual((codes(world.finish().run(4)), world.lane["oldest_wait_seconds"]), ([], 0))
