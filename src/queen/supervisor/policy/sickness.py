"""Workers that are alive but unwell, as seen from outside.

An outdated worker is not held to `memory` or `max_time`: they may be new, and its successor is on the way.
"""

from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.worker import Worker

MIB = 2**20
# A worker enforces its own timeout; we step in only when it has clearly failed to.
FROZEN_MARGIN_SECONDS = 10
# Upstream's readers use the same minute for a worker whose pops fail.
STALL_SECONDS = 60
# Recycling by age is spread over the last part of `max_time`.
AGE_SPREAD = 0.15
GOLDEN = 0.6180339887


def frozen_reason(worker: Worker, grace: int) -> str | None:
    """Only time up to the last good read counts: a report that cannot be read says nothing of the worker."""
    report, stuck = worker.report, worker.observed_at - worker.since
    if report is None:
        return None
    if report.activity == "busy":
        limit = worker.timeout if report.timeout is None else report.timeout
        if limit and stuck > limit + FROZEN_MARGIN_SECONDS:
            return f"frozen: in one job for {stuck:.0f} s, past its timeout of {limit:g} s"
    elif report.activity == "stopping" and stuck > grace:
        return f"frozen: exiting for {stuck:.0f} s, past shutdown_grace ({grace} s)"
    return None


def bloated_reason(worker: Worker) -> str | None:
    """`memory` limits what a worker allocates; its resident size also holds the interpreter and libraries."""
    memory, resident = worker.lane.pool.memory, worker.resident_bytes
    if (
        worker.outdated
        or memory is None
        or resident is None
        or resident <= max(2 * memory, memory + 64) * MIB
    ):
        return None
    return f"{resident // MIB} MiB resident, far past memory ({memory} MiB)"


def aged_reason(worker: Worker, now: float) -> str | None:
    """Workers that started together would otherwise all reach `max_time` together."""
    max_time = worker.lane.pool.max_time
    own_limit = max_time * (1 - AGE_SPREAD * (worker.id * GOLDEN % 1))
    if worker.outdated or not max_time or now - worker.started_at < own_limit:
        return None
    return f"{now - worker.started_at:.0f} s old, near max_time ({max_time} s)"


def stalled_workers(lane: Lane, now: float) -> tuple[Worker, ...]:
    """Those that have left a free job lying for a minute. Unknown depth never counts as a free job."""
    before = now - STALL_SECONDS - (lane.pool.sleep + lane.pool.rest)
    if lane.claimable_since > before:
        return ()
    return tuple(
        worker
        for worker in lane.running.values()
        if not worker.busy and max(worker.since, worker.started_at) <= before
    )
