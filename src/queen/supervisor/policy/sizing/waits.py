"""How long a queue's jobs wait. None means unknown."""

from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.workers.crew import Crew

# A measured wait is shown this long after the last job began.
MEASURED_SECONDS = 300


def measured_wait(crew: Crew, queue: ObservedQueue, now: float) -> float | None:
    """Of recent jobs.

    Workers that serve several queues give one figure, which is a queue's own only if no other had jobs.
    """
    recent = now - crew.seen.wait_at < MEASURED_SECONDS
    active = [each for each in crew.queues if now - each.active_at < MEASURED_SECONDS]
    own = len(crew.queues) == 1 or active == [queue]
    return crew.seen.wait.mean if recent and own else None


def estimated_wait(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, now: float) -> float | None:
    """For a job pushed now. It is never less than the waiting jobs are known to have stood still."""
    depth, share = queue.depth, pool.share
    if depth is None:
        return None
    if not (waiting := waiting_jobs(pool, crew, queue)) or crew.contended.withheld.sure:
        return 0
    at_once = max(crew.ready_capacity * share.replicas, (depth.leased or 0) * (share.replicas > 1))
    if not at_once or crew.is_stopped(now) or crew.suspended:
        return None
    runtime = crew.measured_runtime or pool.strategy.runtime(crew)
    # Earlier queues are served first.
    ahead = sum(each.depth.waiting or 0 for each in crew.queues[: crew.queues.index(queue)] if each.depth)
    clearing = runtime * max((ahead + waiting) / at_once, waiting / (depth.holding or at_once))
    return max(clearing, standstill(pool, crew, queue))


def waiting_jobs(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue) -> int:
    if (depth := queue.depth) is None:
        return 0
    return max(0, depth.pending - crew.taken) if depth.waiting is None else depth.waiting


def standstill(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue) -> float:
    """For how long the waiting jobs are known not to have moved."""
    depth = queue.depth
    assert depth is not None
    if not crew.reporting or pool.share.replicas > 1:
        moved_at = queue.changed_at
    elif depth.leased and depth.leased >= (depth.holding or 0) and crew.in_hand:
        # Every waiting job is behind a running one.
        moved_at = crew.seen.counted_at - crew.seen.oldest_job_seconds
    else:
        moved_at = crew.seen.finished_at
    return max(0, queue.depth_at - max(queue.waiting_since, moved_at))
