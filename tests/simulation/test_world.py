"""Replays whose outcome can be worked out by hand, and what `wait` gains over `time`."""

import itertools
import json
import random

from queen.supervisor.simulation.summary import figures
from queen.supervisor.simulation.trace import Job, TraceError
from queen.supervisor.simulation.world import World
from tests.policy.rig import configured, laravel, waiting
from tests.support.case import Case
from tests.support.master import ctl, fixed, write_config


def replay(pool, jobs, partitions=None):
    return figures(World(configured(pool, poll_interval=3), 0.5, partitions).run(jobs))


class WorldTests(Case):
    def test_the_command_prints_the_figures_of_a_fixed_pool(self):
        here = self.folder()
        config = write_config(here, "http://queen.test", {"jobs": fixed(count=2)})
        (here / "trace.csv").write_text("arrival,queue,runtime\n" + "0,default,10\n" * 4)
        words = ("simulate", "--config", config, "--trace", here / "trace.csv", "--boot", 1)
        expected = {
            "jobs": 4,
            "wait_mean": 6,
            "wait_p50": 11,
            "wait_p95": 11,
            "starts": 2,
            "worker_seconds": 22,
        }
        self.assertEqual(json.loads(ctl(*words, "--json").stdout), expected)
        self.assertRegex(ctl(*words).stdout, "workers  █{60}  peak 2")

    def test_one_partition_runs_one_job_at_a_time(self):
        found = replay(waiting(), [Job(10, "default", 1)] * 20, partitions=1)
        self.assertEqual((found["wait_p95"], found["starts"]), (19, 1))

    def test_rest_and_max_jobs_take_their_time(self):
        jobs = [Job(10, "default", 1)] * 20
        self.assertEqual(replay(waiting(max_processes=1, rest=2), jobs)["wait_p95"], 19 * 3)
        found = replay(waiting(max_processes=1, max_jobs=1), jobs)
        self.assertEqual((found["wait_p95"], found["starts"]), (19 * 1.5, 20))

    def test_each_consumer_group_gets_every_job(self):
        config = configured(*(waiting(name, consumer_group=name, max_processes=1) for name in "ab"))
        outcome = World(config, 0.5, None).run([Job(10, "default", 10)] * 2)
        self.assertEqual(outcome.waits, [0, 0, 10, 10])

    def test_days_in_which_little_happens_are_not_ticked_through(self):
        for pool, jobs in (
            (waiting(max_time=86400), [Job(0, "default", 1), Job(7 * 86400, "default", 1)]),
            (waiting(max_processes=2), [Job(0, "default", 86400)] * 5),
        ):
            outcome = World(configured(pool), 0.5, None).run(jobs)
            self.assertTrue(len(outcome.waits) == len(jobs) and len(outcome.timeline) < 5000)

    def test_workers_that_never_live_to_take_a_job_end_the_replay(self):
        world = World(configured(waiting(max_time=5, max_processes=1)), 10, None)
        self.assertIn("max_time", str(self.assertRaises(TraceError, world.run, [Job(0, "default", 1)])))

    def test_a_pool_at_zero_costs_nothing_until_a_job_comes(self):
        found = replay(waiting(min_processes=0), [Job(10**7, "default", 1)])
        self.assertAlmostEqual(found["wait_p95"], 0.5, places=1)
        self.assertAlmostEqual(found["worker_seconds"], 0.5, places=1)

    def test_a_nearly_full_pool_does_not_shuffle_its_workers_between_queues(self):
        chance = random.Random(7)
        arrivals = itertools.accumulate(chance.expovariate(90) for _ in range(9000))
        jobs = [Job(arrival, chance.choice("ab"), chance.uniform(0.1, 0.3)) for arrival in arrivals]
        found = replay(waiting(queues=("a", "b"), max_processes=20), jobs)
        self.assertTrue(found["starts"] < 100 and found["wait_p95"] < 0.6, found)

    def test_under_a_steady_load_wait_needs_no_standing_backlog(self):
        chance = random.Random(7)
        arrivals = itertools.accumulate(chance.expovariate(6) for _ in range(1800))
        jobs = [Job(arrival, "default", chance.uniform(0.5, 1.5)) for arrival in arrivals]
        ours, theirs = replay(waiting(max_processes=20), jobs), replay(laravel(max_processes=20), jobs)
        self.assertTrue(ours["wait_p95"] < 0.3 and theirs["wait_p95"] > 5, (ours, theirs))
        self.assertTrue(ours["worker_seconds"] < 2.1 * len(jobs), ours)
