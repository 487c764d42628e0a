"""Seeded loads for a pool of 20 with the queues `high` and `default`."""

import math
import random

from queen.supervisor.simulation.trace import Job

QUEUES = ("high", "default")


def stream(chance, queue, rate, mean_runtime, seconds):
    """Poisson arrivals at `rate(t)` a second, with skewed runtimes. The rate holds for a second at a time."""
    for second in range(seconds):
        at, per_second = second, rate(second)
        while per_second > 0 and (at := at + chance.expovariate(per_second)) < second + 1:
            yield Job(at, queue, min(55, chance.gammavariate(3, mean_runtime / 3)))


def shapes(seed, scale=1, seconds=1200):
    chance = random.Random(seed)

    def jobs(queue, rate, mean_runtime):
        return list(stream(chance, queue, lambda t: scale * rate(t), mean_runtime, seconds))

    bulk = {
        "steady": jobs("default", lambda t: 5, 1.5),
        "tide": jobs("default", lambda t: 13 * math.sin(math.pi * t / 400) ** 2, 1),
        "shifts": jobs("default", lambda t: (2, 9, 4, 14)[t // 75 % 4], 0.8),
        "campaigns": jobs("default", lambda t: 150 if t % 240 == 30 else 0.3, 1.2),
        "quick jobs": jobs("default", lambda t: 30 + 20 * (t // 100 % 2), 0.2),
        "slow jobs": jobs("default", lambda t: 0.2 + 0.4 * (t // 200 % 2), 15),
    }
    return {name: sorted(load + jobs("high", lambda t: 0.3, 0.4)) for name, load in bulk.items()}
