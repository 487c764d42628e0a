"""More workers are not added where they would not help."""

import itertools
import random
import statistics
from collections import Counter, defaultdict

import msgspec
from attrs import evolve

from queen.supervisor.config.model import Pool, QueueLimits
from queen.supervisor.policy.observations import CpuTime, Share
from queen.supervisor.policy.recollection import Recollection
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import Loaded, put_back
from tests.policy.rig import EPOCH, PolicyCase, Rig, backlog, laravel, waiting
from tests.simulation.contended import CURVES, Contended, burst, with_a_bottleneck, with_nothing_shared


def jobs(count, runtime=0.1, mix="spread", **options):
    return burst(mix, runtime, count, random.Random(0), **options)


def throughput(world, curve, begin, end):
    return statistics.mean(curve(each, end) for each in world.running(begin, end))


class MixTests(PolicyCase):
    def test_with_nothing_shared_no_mix_is_capped_or_blamed(self):
        shares, named = zip(*map(with_nothing_shared, range(9)), strict=True)
        self.assertTrue(statistics.mean(shares) > 0.97 and min(shares) > 0.9 and not any(named), shares)

    def test_nor_are_runs_of_quick_and_slow_jobs_that_have_one_name(self):
        for quick, slow in ((200, 40), (600, 100), (30, 30)):
            runs = (jobs(quick, 0.03, "even") + jobs(slow, 1.5, "even")) * (1000 // slow)
            world = Contended(16, None).run_for(runs, 90)
            self.assertGreater(statistics.mean(world.running(2, 90)), 0.9 * 16)
            self.assertEqual(world.events("bottleneck"), [])

    def test_a_real_bottleneck_is_found_in_a_mix(self):
        for seed, shape in enumerate(("thrashing", "crosstalk", "thrashing")):
            _, share, named = with_a_bottleneck(seed, shape)
            self.assertTrue(share > 0.85 and named, (seed, share))

    def test_a_service_that_only_the_quick_jobs_wait_for_caps_nothing_while_it_keeps_up(self):
        load = [job._replace(kind=str(job.runtime > 1)) for job in jobs(6000, 0.4, "unlike")]
        world = Contended(16, lambda n, _: n**0.5)
        world.fate = lambda attempt: SUCCEEDS._replace(after=20 if attempt.kind == "True" else None)
        self.assertGreater(statistics.mean(world.run_for(load, 600).running(2, 600)), 0.9 * 16)
        self.assertEqual(world.events("bottleneck"), [])


class SharedTests(PolicyCase):
    def test_a_service_that_takes_two_at_a_time_gets_a_few_workers_and_is_named(self):
        world = Contended(40, curve := CURVES["plateau"](2)).run_for(jobs(3000), 100)
        self.assertGreater(throughput(world, curve, 50, 100), 0.9 * 2)
        self.assertLessEqual(statistics.mean(world.running(50, 100)), 5)
        lane = world.lane
        self.assertEqual((lane["scaling"]["bound"], lane["bottleneck"]["kind"]), ("bottleneck", "shared"))
        self.assertRegex(lane["scaling"]["limit"], r"took [\d.]+ times as long with \d+ workers as with \d+")
        self.assertEqual(len(world.events("bottleneck")), 1)

    def test_a_database_that_thrashes_is_kept_near_its_best_with_jobs_of_any_length(self):
        for runtime, turns in ((0.1, 300), (60, 50)):
            load = [job._replace(kind="job") for job in jobs(30 * turns, runtime, "even")]
            world = Contended(16, curve := CURVES["thrashing"](8)).run_for(load, end := 1.5 * turns * runtime)
            self.assertGreater(throughput(world, curve, end / 2, end), 0.85 * 8)

    def test_so_it_is_on_a_broker_that_does_not_count_leases(self):
        world = Contended(40, curve := CURVES["thrashing"](8))
        world.depth_of = lambda queue: evolve(Contended.depth_of(world, queue), waiting=None, leased=None)
        self.assertGreater(throughput(world.run_for(jobs(6000), 60), curve, 30, 60), 0.85 * 8)

    def test_a_steady_load_recovers_after_a_burst(self):
        steady = [Job(number / 50, "default", 0.1) for number in range(50 * 160)]
        world = Contended(40, CURVES["thrashing"](8)).run_for(sorted(steady + jobs(600, at=10)), 150)
        self.assertLess(world.lane["waiting"], 10)

    def test_the_limit_is_followed_as_it_moves_and_forgotten_when_it_goes(self):
        def curve(running, now):
            return CURVES["thrashing"](8 if now < 40 else 3 if now < 90 else 1000)(running, now)

        world = Contended(40, curve).run_for(jobs(25000), 130)
        self.assertLessEqual(statistics.mean(world.running(70, 90)), 5)
        self.assertEqual((max(world.running(90, 130)), world.lane["bottleneck"]), (40, None))

    def test_the_next_master_begins_at_the_limit_and_lets_it_go_if_it_no_longer_holds(self):
        first = Contended(40, curve := CURVES["thrashing"](8)).run_for(jobs(6000), 40)
        stored = msgspec.json.encode(first.policy.recollection(EPOCH))
        for each, most in ((curve, range(8, 14)), (None, [40])):
            world = Contended(40, each)
            world.policy.recall(msgspec.json.decode(stored, type=Recollection), EPOCH, 0)
            self.assertLess(max(world.run_for(jobs(9000), 20).running(0, 3)), 12)
            self.assertIn(max(world.running(0, 20)), most)

    def test_jobs_that_become_slower_by_themselves_cap_nothing(self):
        world = Contended(20, None).run_for(jobs(6000, 0.05) + jobs(6000, 0.5), 80)
        self.assertGreater(statistics.mean(world.running(2, 80)), 0.95 * 20)
        self.assertEqual((world.running(79, 80)[0], world.lane["bottleneck"]), (20, None))

    def test_size_makes_no_trial_and_so_names_no_cause(self):
        world = Contended(0, CURVES["plateau"](2), pools=[Pool(name="jobs", max_processes=12)])
        lane = world.run_for(jobs(3000, mix="even"), 60).lane
        self.assertEqual((lane["running"], lane["bottleneck"]), (12, None))

    def test_a_minimum_that_the_operator_set_stands(self):
        world = Contended(0, CURVES["thrashing"](2), pools=[waiting(min_processes=6, max_processes=40)])
        self.assertEqual(min(world.run_for(jobs(3000), 200).running(5, 200)), 6)


class RateTests(PolicyCase):
    def test_jobs_that_are_only_put_back_make_no_demand(self):
        for pool, delay in itertools.product((Pool(name="jobs"), waiting(command=None), waiting()), (0, 3)):
            admitted = Counter()

            def limited(attempt, admitted=admitted, delay=delay):
                admitted[int(attempt.began)] += 1
                return SUCCEEDS if admitted[int(attempt.began)] <= 2 else put_back(delay, "postponed")

            world = Loaded(pool, fate=limited).burst(300, 0.2, tries=0).run(20)
            starts = world.starts
            self.assertLessEqual(max(len(world.run(1).processes) for _ in range(20)), 3)
            self.assertLess(world.starts - starts, 5)
            self.assertGreater(world.rate(20), 0.6)
            self.assertEqual(world.events("bottleneck"), [])

    def test_but_real_work_among_them_gets_its_workers(self):
        world = Loaded(waiting(), fate=lambda attempt: put_back(1) if attempt.kind == "call" else SUCCEEDS)
        world.burst(20, kind="call", partition="calls", tries=0).run(40).burst(500, 1)
        self.assertEqual(len(world.run(12).processes), 10)

    def test_a_queue_with_a_rate_gets_the_workers_for_its_share_of_that(self):
        for make, masters in itertools.product((laravel, waiting), (1, 2)):
            pool = make(max_processes=40, limits={"default": QueueLimits(per_second=10)})
            worlds = [Loaded(pool)]
            worlds += [Loaded(pool, beside=worlds[0]) for _ in range(masters - 1)]
            for rank, each in enumerate(worlds):
                each.policy.share_changed("jobs", Share(rank, masters))
            worlds[0].burst(2000, 0.5).run(40)
            self.assertApproximates(sum(each.rate(20) for each in worlds), 10, 0.3)
            self.assertLessEqual(sum(len(each.processes) for each in worlds), 14)
            self.assertEqual(worlds[0].bound(), "rate")


class CpuTests(PolicyCase):
    def test_jobs_that_compute_are_never_started_in_numbers_that_slow_them(self):
        for runtime in (0.5, 4):
            world = Contended(40, None, cores=2)
            self.assertEqual(len(world.load(jobs(50, runtime, "even")).finish().waits), 50)
            self.assertLess(world.longest, 1.1 * runtime)
            self.assertIn("the CPU is the bottleneck", world.lane["scaling"]["limit"] + str(world.notes))

    def test_cores_that_would_serve_more_than_the_maximum_are_no_bottleneck(self):
        world = Contended(4, None, cores=8).run_for(jobs(400, 1), 20)
        self.assertEqual((world.lane["running"], world.lane["bottleneck"]), (4, None))
        self.assertNotIn("bottleneck", [note.event for note in world.notes])

    def test_all_pools_share_the_cores(self):
        pools = [waiting(name, queues=(name,), max_processes=40) for name in "ab"]
        world = Contended(0, None, pools=pools, cores=8).run_for(
            jobs(400, 1, queue="a") + jobs(400, 1, queue="b"), 20
        )
        self.assertEqual([lane["running"] for lane in world.lanes()], [4, 4])

    def test_a_boot_and_a_first_job_that_compute_are_not_held_against_jobs_that_sleep(self):
        for pool in (Pool(name="jobs", min_processes=6), waiting(min_processes=6)):
            world = Loaded(pool, boot=2)
            world.policy.cores_read(2)
            world.report_of = lambda id, w=world: (
                Loaded.report_of(w, id) if w.now > w.processes[id].born + 2 else None
            )
            world.cpu_time_of = lambda id, w=world: CpuTime(min(w.now - w.processes[id].born, 2.5), 0)
            self.assertEqual(world.burst(900, 0.5).run(30).events("bottleneck"), [])
            self.assertEqual(len(world.processes), 10)

    def test_threads_that_share_their_cores_with_another_program_get_a_limit_that_stays(self):
        world = Loaded(waiting(concurrency=10, max_processes=40), partitions=None)
        world.policy.cores_read(2)
        used = defaultdict(lambda: (world.now, CpuTime(0, 0)))

        def cpu_time_of(id):
            (at, (ran, waited)), share = used[id], 2 / (len(world.processes) + 1)
            used[id] = (
                world.now,
                CpuTime(ran + share * (world.now - at), waited + (1 - share) * (world.now - at)),
            )
            return used[id][1]

        world.cpu_time_of = cpu_time_of
        self.assertEqual(max(world.burst(5000, 1).run(60).running(0, 60)), 20)

    def test_size_names_the_cpu_and_does_not_heed_it(self):
        world = Contended(0, None, pools=[Pool(name="jobs")], cores=2).run_for(jobs(400, 1), 40)
        self.assertEqual((world.lane["running"], world.lane["bottleneck"]["kind"]), (10, "cpu"))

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

    def test_a_fixed_pool_names_the_partition_that_binds(self):
        rig = self.rig(laravel(balance="simple"), depths={"default": backlog(50, 1, partitions=1)}).run(2)
        self.assertEqual((rig.size(), rig.bound()), (10, "partitions"))

    def test_each_queue_of_a_shared_crew_gives_the_crews_limit(self):
        rig = self.rig(laravel(balance="off", queues=("a", "b")), depths={"b": backlog(500)}).run(2)
        self.assertIn("the pool is full", rig.status()["pool_status"][1]["scaling"]["limit"])


class ConcurrencyTests(PolicyCase):
    def test_a_pool_is_sized_in_jobs_at_once(self):
        stream = [Job(number / 100, "default", 0.5) for number in range(4000)]
        world = Contended(0, None, pools=[waiting(concurrency=20, max_processes=50)]).run_for(stream, 35)
        [lane] = world.lanes()
        self.assertEqual((lane["running"] in (3, 4), lane["waiting"]), (True, 0))
        self.assertRegex(lane["scaling"]["observed"], r"\b5\d of [68]0 jobs at once in hand")
