"""Loads like an ordinary shop's, drawn from a seed."""

import math
import random
from typing import NamedTuple

from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS


class Kind(NamedTuple):
    name: str
    share: float
    runtime: float
    needs: str | None = None
    # The deviation of its runtimes' logarithm.
    spread: float = 0.3


SHOP = (
    Kind("order", 0.4, 0.05, "database"),
    Kind("mail", 0.25, 0.3, "mail"),
    Kind("partner", 0.15, 0.2, "partner"),
    Kind("image", 0.1, 2),
    Kind("stock", 0.09, 0.5, "database"),
    Kind("report", 0.01, 25, "database", 0.15),
)
# Below the usual timeout.
LONGEST = 55


class Mix:
    """The shop's kinds, each with its share and its runtime drawn from half to twice the usual."""

    def __init__(self, seed, kinds=SHOP, bad=0.01):
        self.chance, self.bad, self._seed = random.Random(seed), bad, seed
        drawn = [
            kind._replace(share=kind.share * self._factor(), runtime=min(40, kind.runtime * self._factor()))
            for kind in kinds
        ]
        total = sum(kind.share for kind in drawn)
        self.kinds = {kind.name: kind._replace(share=kind.share / total) for kind in drawn}
        self.rate = self.chance.uniform(2, 5)

    def steady(self, seconds, rate=None, start=0):
        jobs, at = [], start
        while (at := at + self.chance.expovariate(rate or self.rate)) < start + seconds:
            jobs.append(self.job(at))
        return jobs

    def burst(self, count, kind=None, at=0):
        """Of one kind, or of the whole mix."""
        return [self.job(at, kind) for _ in range(count)]

    def job(self, at, name=None):
        kinds = list(self.kinds.values())
        kind = self.kinds[name] if name else self.chance.choices(kinds, [each.share for each in kinds])[0]
        runtime = self.chance.lognormvariate(math.log(kind.runtime) - kind.spread**2 / 2, kind.spread)
        return Job(at, "default", min(LONGEST, runtime), kind.name)

    def is_bad(self, number):
        """Whether the job of that number is bad in itself."""
        return random.Random(f"{self._seed} {number}").random() < self.bad

    def fate(self, down=None, begin=0, end=math.inf, ending=FAILS):
        """Bad jobs fail, and the tries that need the service `down` end so while it is."""

        def fate(attempt):
            if down and self.kinds[attempt.kind].needs == down and begin <= attempt.began < end:
                return ending
            return FAILS if self.is_bad(attempt.message.number) else SUCCEEDS

        return fate

    def _factor(self):
        return 2 ** self.chance.uniform(-1, 1)
