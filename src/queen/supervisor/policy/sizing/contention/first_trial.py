"""Whether a crew that has no limit should try a smaller size. That costs throughput if nothing hinders it."""

from queen.supervisor.policy.observed.mean import RecentMean
from queen.supervisor.policy.observed.throughput import Measurement
from queen.supervisor.policy.sizing.contention.measuring import LEAST_JOBS, LEAST_SECONDS, Reading, Stage

# Jobs that take this much longer than they did are a cause for a trial.
SLOWER = 1.5
# The first few jobs to finish are the short ones, so a mean of fewer than about this many says little.
FEW_JOBS = 7
# With no such cause, one trial is made all the same, once the backlog is this many times as long as the
# trial.
BLIND_BACKLOG = 14
LEAST_BACKLOG_SECONDS = 8
# How long it waits for the full size to be measured, unless that is this precise sooner.
PATIENT_SECONDS = 2.5
PRECISE = 0.05


def is_due(
    stage: Stage, measured: Measurement | None, reading: Reading, size: int, cleared: float | None
) -> bool:
    """`cleared` is the runtime at which an earlier trial found nothing to hinder a crew about this large."""
    span = stage.reached
    if not (span and span.load_seconds) or stage.workers <= 2:
        return False
    if span.seconds < PATIENT_SECONDS and (not measured or measured.error > PRECISE):
        return False
    so_far = reading.runtimes.since(span.before)
    # Unfinished jobs count too, or a crew that has ground to a halt would give no sign of it.
    runtime = measured.runtimes.mean if measured else span.load_seconds / (so_far.jobs + stage.workers / 2)
    # Jobs of unlike lengths take longer to run out, and to be measured.
    unlike = max(1, so_far.spread) if so_far.jobs else 1
    length = runtime * unlike * (2 + LEAST_JOBS * unlike / size) + 2 * LEAST_SECONDS + reading.boot_seconds
    backlog = reading.waiting * runtime / max(reading.load, stage.workers)
    if backlog < max(length, LEAST_BACKLOG_SECONDS):
        return False
    if cleared is not None:
        return measured is not None and is_slower(measured, cleared)
    affordable = so_far.jobs >= LEAST_JOBS and backlog + span.seconds >= BLIND_BACKLOG * length
    return affordable or _were_quicker_alone(runtime, measured, reading)


def is_slower(measured: Measurement, usual_runtime: float) -> bool:
    return measured.runtimes.mean > SLOWER * usual_runtime * (1 + 2 * measured.error)


def _were_quicker_alone(runtime: float, measured: Measurement | None, reading: Reading) -> bool:
    light = max((each.runtime for each in reading.lighter), key=lambda mean: mean.jobs, default=RecentMean())
    if light.mean and runtime > light.mean * (SLOWER + (FEW_JOBS / light.jobs) ** 2):
        return True
    # Jobs that queue for a service all take about as long, but the very first found it free.
    return measured is not None and reading.quickest < runtime * min(1 - 4 * measured.runtimes.spread, 0.85)
