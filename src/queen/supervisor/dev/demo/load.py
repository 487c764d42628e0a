"""The demo's script: which jobs arrive when."""

import random
from typing import NamedTuple

JOURNAL = "journal"
# While this file exists, the mail service is away.
OUTAGE_FILE = "outage"

BURST, STEADY, OUTAGE, MENDED, QUIET = "burst", "steady", "outage", "mended", "quiet"
BURST_JOBS = 120
NEWSLETTER_JOBS = 40
STEADY_PER_SECOND = 10
REPORT, ORDER, MAIL, IMAGE = "BuildReport", "WriteOrder", "SendMail", "ResizeImage"
JOB_SECONDS = {REPORT: 0.5, ORDER: 0.2, MAIL: 0.4, IMAGE: 1}
SHARES = {ORDER: 5, MAIL: 4, IMAGE: 1}
# When each phase begins.
PHASES = ((0, QUIET), (3, BURST), (9, STEADY), (17, OUTAGE), (23, MENDED), (33, QUIET))
SECONDS = 35


class Arrival(NamedTuple):
    at: float
    phase: str
    queue: str
    kind: str
    seconds: float


def phase_at(seconds: float) -> str:
    return next(name for start, name in reversed(PHASES) if seconds >= start)


def arrivals(chance: random.Random) -> list[Arrival]:
    def job(at: float, kind: str) -> Arrival:
        queue = "reports" if kind == REPORT else "orders"
        return Arrival(at, phase_at(at), queue, kind, JOB_SECONDS[kind] * chance.uniform(0.5, 1.5))

    (burst, _), (steady, _), (outage, _), (end, _) = PHASES[1:5]
    kinds = chance.choices(list(SHARES), list(SHARES.values()), k=(end - steady) * STEADY_PER_SECOND)
    jobs = [job(burst, REPORT) for _ in range(BURST_JOBS)]
    jobs += [job(chance.uniform(steady, end), kind) for kind in kinds]
    jobs += [job(outage, MAIL) for _ in range(NEWSLETTER_JOBS)]
    return sorted(jobs)
