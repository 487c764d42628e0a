"""`wait` against models of upstream's and Horizon's rules. Run `python -m bench.strategies [--seed N]`.

The peers are written from their documented rules, not their code, and run in the simulator's world.
Each gets a grid of settings. It is then judged at our own cost, between the two of its settings that do best.
A score is the geometric mean over the shapes of p95 wait, counted as at least 0.1 s, and of worker-seconds
for each second of work.
"""

import argparse
import itertools
import math
import multiprocessing
import statistics
from typing import NamedTuple

from bench.traces import QUEUES, shapes
from queen.supervisor.policy.observations import ALONE
from queen.supervisor.policy.sizing.division import divide
from queen.supervisor.policy.sizing.size import Demand
from queen.supervisor.policy.sizing.strategies import strategy_of
from queen.supervisor.policy.sizing.strategy import Claim
from queen.supervisor.simulation.summary import figures
from queen.supervisor.simulation.world import World
from tests.policy.rig import configured, laravel, waiting

BOOT = 0.5


class Score(NamedTuple):
    wait: float
    cost: float
    starts: float


class PeerWorld(World):
    """Our policy stands paused and only keeps the roster, while a peer's rule decides once a second."""

    def __init__(self, pool):
        super().__init__(configured(pool), BOOT, None)
        self.pool, self.crews, self.policy.state = pool, self.policy.pool_named(pool.name).crews, "paused"

    def _on_tick(self):
        queues = list(self.queues.values())
        running = [len(crew.staff.running) for crew in self.crews]
        sizes, roster = self.decide(queues, running), self.policy._roster
        for crew, size in zip(self.crews, sizes, strict=True):
            for worker in list(crew.staff.running.values())[size:]:
                roster.drain(worker, "scale_down", self.clock.now)
            roster.fill(crew, size - len(crew.staff.running), math.inf, self.clock.now)
        self.settle()
        self.clock.after(1, self._on_tick)


class Upstream(PeerWorld):
    """At its quickest: once a second, with no step limit. Our `size` and `time` have its targets."""

    falling_to = since = None

    def decide(self, queues, running):
        by_time = self.pool.strategy == "time"
        weights = [
            each.depth().pending * (self._runtimes.get(each) or 1 if by_time else 1) for each in queues
        ]
        floor = self.pool.min_processes_per_queue
        claims = [Claim(Demand(weight=weight, reachable=weight), floor, None, 0) for weight in weights]
        targets = divide(strategy_of(self.pool), self.pool, claims, self.pool.max_processes, ALONE)
        if sum(targets) >= sum(running):
            self.falling_to = None
            return targets
        if sum(targets) != self.falling_to:
            self.falling_to, self.since = sum(targets), self.clock.now
        return targets if self.clock.now - self.since >= self.pool.scale_down_delay else running


class Horizon(PeerWorld):
    """Divides the maximum by each queue's time to clear its waiting jobs, one shift at a time."""

    def decide(self, queues, running):
        most, shift = self.pool.max_processes, self.pool.balance_max_shift
        times = [each.waiting * (self._runtimes.get(each) or 1) for each in queues]
        sizes = list(running)
        for index in sorted(range(len(sizes)), key=times.__getitem__):
            wanted = max(1, math.ceil(most * times[index] / sum(times))) if sum(times) else 1
            room = most - sum(sizes) + sizes[index]
            sizes[index] = max(1, sizes[index] - shift, min(wanted, sizes[index] + shift, room, most - 1))
        return sizes


def ours(pool):
    return World(configured(pool, poll_interval=3), BOOT, None)


def score(world, pool, loads):
    rows = []
    for jobs in loads.values():
        found = figures(world(pool).run(jobs))
        cost = found["worker_seconds"] / sum(job.runtime for job in jobs)
        rows.append(Score(max(0.1, found["wait_p95"]), cost, found["starts"]))
    return Score(*map(statistics.geometric_mean, zip(*rows, strict=True)))


def wait_at(cost, scores):
    cheaper = [each for each in scores if each.cost <= cost] or [min(scores, key=lambda each: each.cost)]
    waits = [each.wait for each in cheaper]
    for low, high in itertools.product(cheaper, scores):
        if low.cost <= cost < high.cost:
            part = (cost - low.cost) / (high.cost - low.cost)
            waits.append(low.wait ** (1 - part) * high.wait**part)
    return min(waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the load and the pool")
    options = parser.parse_args()
    loads, most = shapes(options.seed, options.scale), 20 * options.scale
    bounds = {"queues": QUEUES, "min_processes": 2, "min_processes_per_queue": 1, "max_processes": most}
    grids = {
        Upstream: [
            laravel(
                strategy=how,
                target_jobs_per_process=per,
                target_clear_seconds=per,
                scale_down_delay=delay,
                **bounds,
            )
            for how, per, delay in itertools.product(("size", "time"), (1, 2, 4), (1, 3, 10))
        ],
        Horizon: [laravel(balance_max_shift=shift, **bounds) for shift in (1, most // 10, most // 4, most)],
    }
    own = score(ours, waiting(graceful=True, **bounds), loads)
    print(f"wait: p95 {own.wait:.2f} s at cost {own.cost:.2f}, {own.starts:.0f} starts")
    with multiprocessing.Pool() as workers:
        for world, pools in grids.items():
            theirs = wait_at(own.cost, workers.starmap(score, [(world, pool, loads) for pool in pools]))
            print(f"{world.__name__} at that cost: p95 {theirs:.2f} s, {theirs / own.wait:.1f} times as long")


if __name__ == "__main__":
    main()
