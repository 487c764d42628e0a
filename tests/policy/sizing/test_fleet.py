"""Several masters' policies on one modelled broker. Each reads it at its own moments, as real ones do."""

import itertools
import random
import statistics

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.config.model import Config, Connection, Coordination, Pool
from queen.supervisor.policy.observations import Share
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.world import World

BOOT_SECONDS = 0.5
BROKER = Connection(urls=("http://queen.test:6632",))
# Step limits are each master's own. With small steps, one master would still be working off a slow start.
BRISK = {"balance_max_shift": 20}
OWN_PACE = {"balance_cooldown": None, "balance_max_shift": None, "scale_down_delay": None}


def configuration(strategy, **keys):
    keys = {"min_processes": 0, "max_processes": 100, **(OWN_PACE if strategy == "wait" else {}), **keys}
    return Config(
        cwd="/",
        state_directory="/state",
        connections={"queen": BROKER},
        pools={"jobs": Pool(name="jobs", command=("work",), strategy=strategy, **keys)},
        coordination=Coordination(connection=BROKER, namespace="test", ttl=15),
    )


class Host(World):
    def __init__(self, fleet):
        super().__init__(fleet.config, BOOT_SECONDS, 1024, beside=fleet.hosts[0] if fleet.hosts else None)
        self.fleet = fleet

    @property
    def size(self):
        return self.policy.layout.pools["jobs"].allowed

    def start(self, start):
        self.fleet.changes.append("start")
        super().start(start)

    def drain(self, worker):
        self.fleet.changes.append("drain")
        super().drain(worker)

    def _ticks_to_skip(self, quiet):
        return 1


class Fleet:
    def __init__(self, config, masters, seed=0):
        self.config, self.hosts, self.changes = config, [], []
        self._phases, self._chance = random.Random(seed), random.Random(seed)
        for _ in range(masters):
            self.join()
        self.queues = {queue.name: queue for queue in self.hosts[0].queues.values()}

    @property
    def clock(self):
        return self.hosts[0].clock

    def join(self):
        if self.hosts:
            self.clock.run_to(self.clock.now + self._phases.uniform(0, self.config.poll_interval))
        self.hosts.append(Host(self))
        self._count()

    def leave(self):
        host = self.hosts.pop()
        host.policy.terminate(self.clock.now)
        host.settle()
        self._count()

    def load(self, rate, runtime, *, even=False, queue="default"):
        """Jobs for ever: at random with random lengths, or `even` like clockwork."""

        def arrive():
            self.push(queue, runtime if even else self._chance.expovariate(1 / runtime))
            self.clock.after(1 / rate if even else self._chance.expovariate(rate), arrive)

        self.clock.after(0, arrive)
        return self

    def push(self, queue, runtime):
        self.hosts[0].push(Job(self.clock.now, queue, runtime))

    def run(self, seconds):
        """Returns each host's size at every second. `waits` and `changes` cover this run alone."""
        self.changes, sizes = [], []
        for host in self.hosts:
            host.waits.clear()
        for _ in range(seconds):
            self.clock.run_to(self.clock.now + 1)
            sizes.append([host.size for host in self.hosts])
        return sizes

    @property
    def waits(self):
        return [wait for host in self.hosts for wait in host.waits]

    @property
    def starts(self):
        return self.changes.count("start")

    def _count(self):
        for rank, host in enumerate(self.hosts):
            host.policy.share_changed("jobs", Share(rank, len(self.hosts)))


def mean_total(sizes):
    return statistics.mean(map(sum, sizes))


def settled(config, masters, *load, warm_up=60, **options):
    fleet = Fleet(config, masters)
    for queue in fleet.queues:
        fleet.load(*load, queue=queue, **options)
    fleet.run(warm_up)
    return fleet


class FleetCase(SynchronousTestCase):
    def assertLikeOneMaster(self, config, *load, seconds=60, **options):
        """Five masters run as many workers as one would, and start about as many."""
        one, five = (settled(config, masters, *load, **options) for masters in (1, 5))
        alone, together = mean_total(one.run(seconds)), mean_total(five.run(seconds))
        self.assertGreater(alone, 0)
        self.assertApproximates(together, alone, 0.2 * alone)
        self.assertLessEqual(five.starts, one.starts * 1.2 + 2)


class BacklogTests(FleetCase):
    """Jobs that outlast the test hold the depth still, so the target is known exactly."""

    def sizes(self, config, masters, jobs, queues=("default",)):
        self.fleet = Fleet(config, masters)
        for queue, _ in itertools.product(queues, range(jobs)):
            self.fleet.push(queue, 10**6)
        return self.fleet.run(20)[-1]

    def test_size_and_time_divide_one_target_and_give_the_remainder_to_the_first(self):
        for strategy in ("size", "time"):
            config = configuration(strategy, balance_max_shift=100, target_clear_seconds=10)
            self.assertEqual(self.sizes(config, 1, 230), [23])
            self.assertEqual(self.sizes(config, 5, 230), [5, 5, 5, 4, 4])

    def test_each_master_keeps_its_own_bounds(self):
        config = configuration("size", balance_max_shift=3, min_processes=2, max_processes=3)
        self.assertEqual(self.sizes(config, 3, 1000), [3, 3, 3])
        self.assertEqual(self.sizes(config, 3, 0), [2, 2, 2])

    def test_one_job_costs_a_wait_fleet_what_it_costs_one_master(self):
        for config in (configuration("wait"), configuration("wait", queues=("default", "b"), balance="off")):
            self.assertEqual(sum(self.sizes(config, 5, 1)), sum(self.sizes(config, 1, 1)))

    def test_the_first_workers_of_several_queues_fall_on_different_hosts(self):
        queues = ("a", "b", "c", "d")
        for strategy in ("size", "wait"):
            self.assertEqual(self.sizes(configuration(strategy, queues=queues), 4, 1, queues), [1, 1, 1, 1])
            self.assertEqual([self.fleet.queues[queue].waiting for queue in queues], [0, 0, 0, 0])


class SteadyLoadTests(FleetCase):
    def test_under_an_even_load_no_worker_moves(self):
        for config in (
            configuration("size", target_jobs_per_process=2, **BRISK),
            configuration("time", target_clear_seconds=2, **BRISK),
            configuration("wait"),
            configuration("wait", queues=("a", "b")),
        ):
            fleet = settled(config, 5, 20, 1, even=True, warm_up=100)
            self.assertGreaterEqual(mean_total(fleet.run(40)), 20 * len(fleet.queues))
            self.assertEqual(fleet.changes, [], config.pools)

    def test_under_a_random_load_five_masters_change_no_more_than_one(self):
        for config in (
            configuration("size", target_jobs_per_process=2, **BRISK),
            configuration("time", target_clear_seconds=5, **BRISK),
            configuration("wait"),
        ):
            self.assertLikeOneMaster(config, 10, 2, warm_up=90)

    def test_each_hosts_own_busy_moments_do_not_hold_the_fleet_above_its_target(self):
        for config in (
            configuration("size", target_jobs_per_process=2, **BRISK),
            configuration("time", target_clear_seconds=2, **BRISK),
            configuration("wait", scale_down_delay=10),
        ):
            one, many = (settled(config, masters, 20, 1, even=True, warm_up=100) for masters in (1, 12))
            self.assertApproximates(mean_total(many.run(10)), mean_total(one.run(10)), 1)

    def test_jobs_wait_no_longer_than_the_target(self):
        fleet = settled(configuration("wait"), 5, 10, 1, warm_up=20)
        fleet.run(40)
        self.assertLess(statistics.quantiles(fleet.waits, n=20)[-1], 1)

    def test_short_jobs_keep_no_needless_spare_workers_once_their_runtime_is_set(self):
        config = configuration("wait", default_runtime_seconds=0.05)
        self.assertLikeOneMaster(config, 100, 0.05, seconds=20, warm_up=20, even=True)

    def test_what_one_host_sees_of_its_own_workers_does_not_change_the_total(self):
        fleet = settled(configuration("wait"), 5, 7, 1.9, even=True, warm_up=40)
        crews = [host.policy.pool_named("jobs").crews[0] for host in fleet.hosts]
        crews[0].seen.runtime = crews[0].seen.runtime.plus(1000, 1)
        fleet.run(1)
        self.assertEqual(len({crew.size.decision.demand.asked for crew in crews}), 1)


class MembershipTests(FleetCase):
    def test_a_master_that_joins_takes_its_share_from_the_others_and_gives_it_back(self):
        fleet = settled(configuration("wait"), 2, 7, 1.9, even=True, warm_up=70)
        [before] = fleet.run(1)
        fleet.join()
        after = fleet.run(30)[-1]
        self.assertEqual(sum(after), sum(before))
        self.assertLessEqual(max(after) - min(after), 1)
        fleet.leave()
        self.assertEqual(fleet.run(1), [before])

    def test_a_smaller_share_does_not_wait_for_scale_down_delay(self):
        fleet = Fleet(configuration("size", balance_max_shift=100, scale_down_delay=3600), 1)
        for _ in range(120):
            fleet.push("default", 10**6)
        self.assertEqual(fleet.run(10)[-1], [12])
        fleet.join()
        self.assertEqual(fleet.run(10)[-1], [6, 6])
