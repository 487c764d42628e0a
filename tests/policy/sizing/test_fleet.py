"""Several masters' policies on one modelled broker. Each reads it at its own moments, as real ones do."""

import heapq
import itertools
import random
import statistics
from collections import deque

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.config.model import Config, Connection, Coordination, Pool
from queen.supervisor.policy.actions import Drain, ReadDepth, ReadReports, Start
from queen.supervisor.policy.observations import Exit, Report, Share, Telemetry
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK, WATCH_REST_SECONDS
from queen.supervisor.simulation.queues import PartitionedQueue
from queen.supervisor.simulation.trace import Job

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


class Host:
    def __init__(self, fleet):
        self.fleet, self.reports = fleet, {}
        self.policy = Supervision(fleet.config, fleet.now)

    @property
    def size(self):
        return self.policy.layout.pools["jobs"].allowed

    def reports_of(self, worker):
        return self.reports.get(worker.id)

    def tick(self):
        runtimes = {
            crew.id.name: Telemetry(crew.seen.runtime.mean) for crew in self.policy.layout.crews.values()
        }
        self.policy.telemetry_read("jobs", runtimes, self.fleet.now)
        self._perform(self.policy.tick(self.fleet.now))
        self.fleet.after(TICK, self.tick)

    def wake(self, queue):
        self.policy.pushed("queen", [queue], self.fleet.now)
        self._settle()

    def stop(self):
        self.policy.terminate(self.fleet.now)
        self._settle()

    def take(self, worker):
        fleet, before, queue = self.fleet, self.reports.get(worker.id), worker.crew.id.name
        if worker.drain_cause:
            return
        jobs, worked = (before.jobs, before.worked) if before else (0, 0)
        if leased := fleet.queues[queue].lease():
            fleet.waits.append(fleet.now - leased[0].arrival)
            self.reports[worker.id] = Report("busy", fleet.now, jobs, worked, 0)
            fleet.after(leased[0].runtime, self._finish, worker, *leased)
        else:
            self.reports[worker.id] = Report("idle", fleet.now, jobs, worked, 0)
            fleet.idle[queue].append((self, worker))

    def _finish(self, worker, job, partition):
        self.fleet.queues[job.queue].acknowledge(partition)
        done = self.reports[worker.id]
        self.reports[worker.id] = Report("idle", self.fleet.now, done.jobs + 1, done.worked + job.runtime, 0)
        (self._exit if worker.drain_cause else self.take)(worker)
        self.fleet.offer(job.queue)

    def _exit(self, worker):
        self.policy.exited(worker.id, Exit(0), self.reports_of(worker), self.fleet.now)
        self.policy.group_emptied(worker.id)
        self._settle()

    def _answer(self, queues):
        for queue in queues:
            self.policy.depth_read(queue, self.fleet.queues[queue.name].depth(), self.fleet.now)
        self._settle()

    def _settle(self):
        self._perform(self.policy.settle(self.fleet.now))

    def _perform(self, actions):
        fleet = self.fleet
        for action in actions:
            if isinstance(action, Start):
                fleet.changes.append("start")
                self.policy.started(action.worker, action.worker, fleet.now)
                fleet.after(BOOT_SECONDS, self.take, self.policy.workers[action.worker])
            elif isinstance(action, Drain):
                fleet.changes.append("drain")
                report = self.reports.get(action.worker)
                if not report or report.activity != "busy":
                    fleet.after(0, self._exit, self.policy.workers[action.worker])
            elif isinstance(action, ReadReports):
                self.policy.reports_read({id: self.reports.get(id) for id in action.workers}, fleet.now)
                actions += self.policy.settle(fleet.now)
        if queues := [action.queue for action in actions if isinstance(action, ReadDepth)]:
            fleet.after(0.002, self._answer, queues)


class Fleet:
    def __init__(self, config, masters, seed=0):
        self.config, self.now, self.hosts = config, 0.0, []
        self.queues = {name: PartitionedQueue(1024) for name in config.pools["jobs"].queues}
        self.idle = {name: deque() for name in self.queues}
        self.waits, self.changes = [], []
        self._events, self._order, self._waking = [], itertools.count(), set()
        self._phases, self._chance = random.Random(seed), random.Random(seed)
        for _ in range(masters):
            self.join()

    def join(self):
        self.hosts.append(Host(self))
        self.after(self._phases.uniform(0, self.config.poll_interval), self.hosts[-1].tick)
        self._count()

    def leave(self):
        self.hosts.pop().stop()
        self._count()

    def load(self, rate, runtime, *, even=False, queue="default"):
        """Jobs for ever: at random with random lengths, or `even` like clockwork."""

        def arrive():
            self.push(queue, runtime if even else self._chance.expovariate(1 / runtime))
            self.after(1 / rate if even else self._chance.expovariate(rate), arrive)

        self.after(0, arrive)
        return self

    def push(self, queue, runtime):
        self.queues[queue].push(Job(self.now, queue, runtime))
        self.offer(queue)
        if queue not in self._waking:
            self._waking.add(queue)
            self.after(WATCH_REST_SECONDS, self._waking.discard, queue)
            for host in self.hosts:
                self.after(0.002, host.wake, queue)

    def offer(self, queue):
        idle, jobs = self.idle[queue], self.queues[queue]
        while idle and jobs.depth().holding > jobs.leased:
            host, worker = idle.popleft()
            host.take(worker)

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def run(self, seconds):
        """Returns each host's size at every second. `waits` and `changes` cover this run alone."""
        self.waits, self.changes, sizes = [], [], []
        for _ in range(seconds):
            end = self.now + 1
            while self._events[0][0] <= end:
                self.now, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)
            self.now = end
            sizes.append([host.size for host in self.hosts])
        return sizes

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
