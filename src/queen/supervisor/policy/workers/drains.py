"""How long a draining worker is waited for. A drain that we chose waits for a job in hand."""

import math

from queen.supervisor.policy.workers.crew import Crew, Worker
from queen.supervisor.policy.workers.health import why_frozen

# A worker that has just finished a job past its grace still gets this long to exit.
EXIT_SECONDS = 10
MAX_DRAIN_SECONDS = 3600


def why_overdue(crew: Crew, worker: Worker, grace: int, now: float) -> str | None:
    """The reason to force it down now, if there is one."""
    longest = crew.settings.max_drain_seconds or max(MAX_DRAIN_SECONDS, grace)
    bound = math.inf if worker.drain_cause == "terminate" else worker.drained_at + longest
    needed = max(worker.drained_at + grace, _needed_until(crew, worker))
    if worker.killed_at is None and now < min(worker.cutoff, bound, needed):
        return why_frozen(worker, grace)
    waited = now - worker.drained_at
    setting = "max_drain_seconds" if bound <= now < worker.cutoff else "shutdown_grace"
    job = f"in {worker.job_name} " if worker.seen.in_hand else "running "
    return f"still {job}{waited:.0f} s after it was told to leave ({setting})"


def _needed_until(crew: Crew, worker: Worker) -> float:
    if worker.seen.report is not None:
        return math.inf if worker.seen.in_hand else worker.seen.busy_at + EXIT_SECONDS
    # Laravel enforces each job's own timeout, which may be far longer than the pool's. Only the broker can
    # tell that such a worker has no job.
    if worker.crew.version.launch.laravel:
        reads = [(queue.depth, queue.depth_at) for queue in worker.crew.queues]
        no_job = all(depth and not depth.may_be_leased and at > worker.drained_at for depth, at in reads)
        return max(queue.served_at for queue in worker.crew.queues) + EXIT_SECONDS if no_job else math.inf
    return math.inf if crew.settings.max_drain_seconds else -math.inf
