"""More workers are not added where they would not help."""

import random
import statistics

from queen.supervisor.config.model import Pool
from queen.supervisor.simulation.trace import Job
from tests.policy.rig import PolicyCase, Rig, backlog, laravel, waiting
from tests.simulation.contended import CURVES, Contended, burst


def jobs(count, runtime=0.1, mix="spread", **options):
    return burst(mix, runtime, count, random.Random(0), **options)


def throughput(world, curve, begin, end):
    return statistics.mean(curve(each, end) for each in world.running(begin, end))


class SharedTests(PolicyCase):
    def test_a_service_that_takes_two_at_a_time_gets_a_few_workers_and_is_named(self):
        world = Contended(40, curve := CURVES["plateau"](2)).run_for(jobs(3000), 50)
        self.assertGreater(throughput(world, curve, 25, 50), 0.9 * 2)
        self.assertLessEqual(statistics.mean(world.running(25, 50)), 4)
        [lane] = world.lanes()
        self.assertEqual((lane["scaling"]["bound"], lane["bottleneck"]["kind"]), ("bottleneck", "shared"))
        self.assertRegex(lane["scaling"]["limit"], r"\d+ workers did [\d.]+ jobs a second, and \d did [\d.]+")
        self.assertEqual(sum(note.event == "bottleneck" for note in world.notes), 1)

    def test_a_database_that_thrashes_is_kept_near_its_best(self):
        world = Contended(40, curve := CURVES["thrashing"](8)).run_for(jobs(6000), 50)
        self.assertGreater(throughput(world, curve, 25, 50), 0.85 * 8)

    def test_a_steady_load_recovers_after_a_burst(self):
        steady = [Job(number / 50, "default", 0.1) for number in range(50 * 120)]
        world = Contended(40, CURVES["thrashing"](8)).run_for(sorted(steady + jobs(600, at=10)), 110)
        self.assertLess(world.lanes()[0]["waiting"], 10)

    def test_the_limit_is_followed_as_it_moves_and_forgotten_when_it_goes(self):
        def curve(running, now):
            return min(running, 8 if now < 40 else 3 if now < 90 else 1000)

        world = Contended(40, curve).run_for(jobs(25000), 121)
        self.assertLessEqual(statistics.mean(world.running(70, 90)), 6)
        self.assertEqual((world.running(120, 121)[0], world.lanes()[0]["bottleneck"]), (40, None))

    def test_jobs_that_become_slower_by_themselves_cap_nothing(self):
        world = Contended(20, None).run_for(jobs(6000, 0.05) + jobs(6000, 0.5), 80)
        self.assertGreater(statistics.mean(world.running(2, 80)), 0.95 * 20)
        self.assertEqual((world.running(79, 80)[0], world.lanes()[0]["bottleneck"]), (20, None))

    def test_size_says_it_and_does_not_act(self):
        world = Contended(0, CURVES["plateau"](2), pools=[Pool(name="jobs", max_processes=12)])
        [lane] = world.run_for(jobs(3000, mix="even"), 60).lanes()
        self.assertEqual((lane["running"], lane["bottleneck"]["kind"]), (12, "shared"))
        self.assertIn("12 workers did", lane["scaling"]["limit"])

    def test_a_minimum_that_the_operator_set_stands(self):
        world = Contended(0, CURVES["plateau"](2), pools=[waiting(min_processes=6, max_processes=40)])
        self.assertEqual(min(world.run_for(jobs(3000), 60).running(5, 60)), 6)


class CpuTests(PolicyCase):
    def test_jobs_that_compute_are_never_started_in_numbers_that_slow_them(self):
        for runtime in (0.5, 4):
            world = Contended(40, None, cores=2)
            self.assertEqual(len(world.load(jobs(50, runtime, "even")).finish().waits), 50)
            self.assertLess(world.longest, 1.1 * runtime)
            self.assertIn(
                "the CPU is the bottleneck", world.lanes()[0]["scaling"]["limit"] + str(world.notes)
            )

    def test_cores_that_would_serve_more_than_the_maximum_are_no_bottleneck(self):
        world = Contended(4, None, cores=8).run_for(jobs(400, 1), 20)
        self.assertEqual((world.lanes()[0]["running"], world.lanes()[0]["bottleneck"]), (4, None))
        self.assertNotIn("bottleneck", [note.event for note in world.notes])

    def test_all_pools_share_the_cores(self):
        pools = [waiting(name, queues=(name,), max_processes=40) for name in "ab"]
        world = Contended(0, None, pools=pools, cores=8).run_for(
            jobs(400, 1, queue="a") + jobs(400, 1, queue="b"), 20
        )
        self.assertEqual([lane["running"] for lane in world.lanes()], [4, 4])

    def test_a_first_burst_waits_at_most_two_seconds_for_a_measurement_that_does_not_come(self):
        rig = Rig(waiting(max_processes=40))
        rig.policy.cores_read(2)
        rig.depths["default"] = backlog(500)
        self.assertEqual((rig.run(1).size(), rig.bound(), rig.run(1).size()), (2, "measuring", 40))


class BootTests(PolicyCase):
    def test_no_worker_is_started_that_would_come_too_late(self):
        bursts = [job for at in range(20, 400, 40) for job in jobs(40, 0.1, "even", at=at)]
        outcome = Contended(10, None, boot=8).load(bursts).finish()
        self.assertEqual(outcome.starts, 1)

    def test_but_a_backlog_that_grows_or_will_last_gets_its_workers(self):
        stream = [Job(20 + number / 30, "default", 0.1) for number in range(900)]
        for load in (stream, jobs(400, at=20)):
            world = Contended(10, None, boot=8).run_for(load, 30)
            self.assertGreater(max(world.running(0, 30)), 2)


class ExplanationTests(PolicyCase):
    def test_size_names_the_other_queues_floors_and_wait_does_not_take_them_out(self):
        keys, depths = {"queues": tuple("abcd"), "min_processes_per_queue": 1}, {"a": backlog(40)}
        rig = self.rig(laravel(**keys), depths=depths).run(2)
        self.assertEqual((rig.sizes()["a"], rig.bound("a")), (1, "floors"))
        self.assertIn("the other queues' floors take 3", rig.status()["pool_status"][0]["scaling"]["limit"])
        self.assertEqual(self.rig(waiting(max_processes=50, **keys), depths=depths).run(2).sizes()["a"], 40)


class ConcurrencyTests(PolicyCase):
    def test_a_pool_is_sized_in_jobs_at_once(self):
        stream = [Job(number / 100, "default", 0.5) for number in range(4000)]
        world = Contended(0, None, pools=[waiting(concurrency=20, max_processes=50)]).run_for(stream, 35)
        [lane] = world.lanes()
        self.assertEqual((lane["running"] in (3, 4), lane["waiting"]), (True, 0))
        self.assertRegex(lane["scaling"]["observed"], r"\b5\d of [68]0 jobs at once in hand")
