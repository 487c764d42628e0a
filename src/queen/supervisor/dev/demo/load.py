"""The demo's script: which jobs arrive when."""

import random
from typing import NamedTuple

BURST, STEADY, OUTAGE, MENDED, QUIET = "burst", "steady", "outage", "mended", "quiet"
BURST_JOBS = 120
OUTAGE_JOBS = 100
STEADY_PER_SECOND = 10
JOB_SECONDS = 0.5
# When each phase begins.
PHASES = ((0, QUIET), (3, BURST), (9, STEADY), (17, OUTAGE), (23, MENDED), (33, QUIET))
SECONDS = 35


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

    (burst, _), (steady, _), (end, _) = PHASES[1:4]
    jobs = [job(burst, "reports") for _ in range(BURST_JOBS)]
    jobs += [job(chance.uniform(steady, end), "orders") for _ in range((end - steady) * STEADY_PER_SECOND)]
    jobs += [job(end, "orders") for _ in range(OUTAGE_JOBS)]
    return sorted(jobs)
