"""The simulator's world with a bottleneck, stopped at a set time."""

from attrs import evolve

from queen.supervisor.simulation.trace import Job
from tests.policy.loaded import Loaded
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
    def __init__(self, most, curve, *, pools=None, cores=None, boot=0.3, trials=True):
        pools = [evolve(pool, timeout=0) for pool in pools or [waiting(max_processes=most)]]
        super().__init__(*pools, boot=boot, partitions=None, cores=cores, shared_limit=curve)
        self.longest = 0
        if not trials:
            self.policy._contention.update = lambda *_: None

    def run_for(self, jobs, seconds):
        return self.load(jobs).run(seconds)

    def lanes(self):
        return self.status()["pool_status"]

    def _finish(self, attempt):
        self.longest = max(self.longest, self.now - attempt.began)
        super()._finish(attempt)
