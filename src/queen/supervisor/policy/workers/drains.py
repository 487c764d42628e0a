"""How long a draining worker is waited for. A drain that we chose waits for a job in hand."""

import math

from queen.supervisor.policy.workers.crew import Worker
from queen.supervisor.policy.workers.health import why_frozen

# A worker that has just finished a job past its grace still gets this long to exit.
EXIT_SECONDS = 10
MAX_DRAIN_SECONDS = 3600


def why_overdue(worker: Worker, grace: int, max_drain_seconds: int | None, now: float) -> str | None:
    """The reason to force it down now, if there is one."""
    longest, seen = max_drain_seconds or MAX_DRAIN_SECONDS, worker.seen
    if seen.report is not None:
        needed = math.inf if seen.in_hand else seen.busy_at + EXIT_SECONDS
    else:
        needed = math.inf if max_drain_seconds else -math.inf
    deadline = min(worker.cutoff, max(worker.drained_at + grace, min(needed, worker.drained_at + longest)))
    if worker.killed_at is None and now < deadline:
        return why_frozen(worker, grace)
    waited = now - worker.drained_at
    setting = "max_drain_seconds" if now < worker.cutoff and waited >= longest > grace else "shutdown_grace"
    return f"still running {waited:.0f} s after SIGTERM ({setting})"
