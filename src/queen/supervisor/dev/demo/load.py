"""The demo's script: which jobs arrive when."""

import random
from typing import NamedTuple

BURST, STEADY, QUIET = "burst", "steady", "quiet"
BURST_JOBS = 120
STEADY_PER_SECOND = 10
JOB_SECONDS = 0.5
# When each phase begins.
PHASES = ((0, QUIET), (3, BURST), (10, STEADY), (24, QUIET))
SECONDS = 30


class Arrival(NamedTuple):
    at: float
    phase: str
    queue: str
    seconds: float


def phase_at(seconds: float) -> str:
    return next(name for start, name in reversed(PHASES) if seconds >= start)


def arrivals(chance: random.Random) -> list[Arrival]:
    def job(at: float, queue: str) -> Arrival:
        return Arrival(at, phase_at(at), queue, JOB_SECONDS * chance.uniform(0.5, 1.5))

    (burst, _), (steady, _), (end, _) = PHASES[1:]
    jobs = [job(burst, "reports") for _ in range(BURST_JOBS)]
    jobs += [job(chance.uniform(steady, end), "orders") for _ in range((end - steady) * STEADY_PER_SECOND)]
    return sorted(jobs)
