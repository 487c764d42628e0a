"""The simulator's world with a bottleneck, stopped at a set time."""

import math
import random
import statistics

from attrs import evolve

from queen.supervisor.simulation.trace import Job
from tests.policy.loaded import Loaded
from tests.policy.mixes import Kind, Mix
from tests.policy.rig import waiting

# By the number of jobs at once past which throughput stops rising.
CURVES = {
    "plateau": lambda knee: lambda n, _: min(n, knee),
    "soft plateau": lambda knee: lambda n, _: n / (1 + (n / knee) ** 4) ** 0.25,
    "thrashing": lambda knee: lambda n, _: n if n <= knee else knee / (1 + 0.6 * (n / knee - 1)),
    "crosstalk": lambda knee: lambda n, _: n / (1 + 0.02 * (n - 1) + n * (n - 1) / knee**2),
}
# Each gives a job's runtime as a multiple of the mean.
MIXES = {
    "even": lambda chance: chance.uniform(0.97, 1.03),
    "spread": lambda chance: chance.lognormvariate(-0.18, 0.6),
    "random": lambda chance: chance.expovariate(1),
    "unlike": lambda chance: (6.4 if chance.random() < 0.1 else 0.4) * chance.uniform(0.8, 1.2),
}


def burst(mix, runtime, count, chance, at=1, queue="default"):
    return [Job(at, queue, runtime * MIXES[mix](chance)) for _ in range(count)]


class Contended(Loaded):
    def __init__(self, most, curve, *, pools=None, cores=None, boot=0.3):
        pools = [evolve(pool, timeout=0) for pool in pools or [waiting(max_processes=most)]]
        super().__init__(*pools, boot=boot, partitions=None, cores=cores, shared_limit=curve)
        self.longest = 0

    def run_for(self, jobs, seconds):
        return self.load(jobs).run(seconds)

    def lanes(self):
        return self.status()["pool_status"]

    def _finish(self, attempt):
        self.longest = max(self.longest, self.now - attempt.began)
        super()._finish(attempt)


def mixed_backlog(seed, turns, at_once):
    """Enough to keep so many workers busy for so many turns, with a turn's seconds.

    It is a shop's mix, or one of other kinds, which come at random or in runs.
    """
    chance = random.Random(seed)
    runs, spread = seed % 3 == 2, chance.choice((0.05, 0.3, 0.6))
    runtimes = [0.05 * (60 if runs else 600) ** chance.random() for _ in range(chance.randint(1 + runs, 5))]
    kinds = [Kind(f"kind {n}", each**-0.5, each, spread=spread) for n, each in enumerate(runtimes)]
    mix = Mix(seed, kinds) if seed % 3 else Mix(seed)
    mean = sum(kind.share * kind.runtime for kind in mix.kinds.values())
    turn = max(1, sum(kind.share * kind.runtime**2 for kind in mix.kinds.values()) / mean)
    jobs, length = [], chance.choice((30, 100, 300, 1000))
    while len(jobs) < turns * turn * at_once / mean:
        jobs += mix.burst(round(length * chance.uniform(0.5, 1.5)) if runs else 1, mix.job(0).kind)
    return jobs, turn


def unnamed(jobs):
    return [job._replace(kind="") for job in jobs]


def with_nothing_shared(seed):
    """The share of the best throughput that a backlog gets, and whether a bottleneck was named."""
    chance = random.Random(-seed)
    most = chance.choice((8, 16, 32))
    jobs, _ = mixed_backlog(seed, chance.choice((15, 30, 60)), most)
    world = Contended(most, None).load(unnamed(jobs) if seed % 2 else jobs)
    world.run(math.inf, until=lambda: len(world.waits) == len(jobs))
    return statistics.mean(world.running(1, math.inf)) / most, bool(world.events("bottleneck"))


def with_a_bottleneck(seed, shape, named=True):
    """The share of the best throughput over 120 turns and in their second half, and whether it was named."""
    chance = random.Random(-seed)
    knee = chance.choice((3, 5, 8))
    curve, most = CURVES[shape](knee), knee * chance.choice((2, 3, 5))
    jobs, turn = mixed_backlog(seed, 240, knee)
    world = Contended(most, curve).run_for(jobs if named else unnamed(jobs), 120 * turn)
    best = max(curve(workers, 0) for workers in range(1, most + 1))
    shares = [curve(each, 0) / best for each in world.running(0, math.inf)]
    late = shares[len(shares) // 2 :]
    return statistics.mean(shares), statistics.mean(late), bool(world.events("bottleneck"))
