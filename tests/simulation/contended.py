"""The simulator's world with a bottleneck, stopped at a set time."""

import contextlib
import math

from queen.supervisor.policy.actions import Note
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.world import World
from queen.supervisor.state.status import Identity, build_status
from tests.policy.rig import EPOCH, configured, waiting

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


class TimeIsUp(Exception):
    pass


class Contended(World):
    def __init__(self, most, curve, *, pools=None, cores=None, boot=0.3, trials=True):
        config = configured(*pools or [waiting(max_processes=most)], poll_interval=3)
        super().__init__(config, boot, None, cores, curve)
        self.samples, self.notes, self.longest, self._end = [], [], 0, math.inf
        if not trials:
            self._policy._contention.update = lambda *_: None

    def run_for(self, jobs, seconds):
        self._end = seconds
        with contextlib.suppress(TimeIsUp):
            self.run(jobs)
        return self

    def running(self, begin, end):
        """The jobs in hand on each tick between the two times."""
        return [jobs for at, jobs in self.samples if begin < at <= end]

    def lanes(self):
        return build_status(self._policy, Identity("ab" * 16, 42, "host", EPOCH, 0), self._now, EPOCH)[
            "pool_status"
        ]

    def _tick(self, _):
        self.samples.append((self._now, sum(len(process.in_hand) for process in self._processes.values())))
        if self._now > self._end:
            raise TimeIsUp
        super()._tick(_)

    def _finish(self, work):
        self.longest = max(self.longest, self._now - work.began)
        super()._finish(work)

    def _perform(self, actions):
        super()._perform(actions)
        self.notes += [action for action in actions if isinstance(action, Note)]
