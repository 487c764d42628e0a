"""How long the jobs that wait now are known to have waited. It is a lower bound, and None means unknown."""

from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.sizing.waits import measured_wait, standstill, waiting_jobs
from queen.supervisor.policy.words import count, duration
from queen.supervisor.policy.workers.troubles import Trouble, jobs_of


def oldest_wait(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, now: float) -> float | None:
    held = [
        now - each.since
        for id, each in crew.brake.held.items()
        if id.queue == queue.id.name and each.waiting and not each.mending
    ]
    return max(held) if held else _in_the_queue(pool, crew, queue, now)


def long_wait(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, now: float) -> Trouble | None:
    """Not where jobs wait on purpose, which is said already."""
    limit = crew.settings.long_wait_seconds
    if (
        not limit
        or now - queue.waiting_since < limit
        or pool.size.paused
        or crew.suspended
        or crew.brake.engaged
    ):
        return None
    if (seconds := _in_the_queue(pool, crew, queue, now) or 0) < limit:
        return None
    words = (
        f"{count(waiting_jobs(pool, crew, queue), 'job')} waiting, "
        f"the oldest for at least {duration(seconds)} (long_wait_seconds = {limit})"
    )
    busiest = max(crew.seen.kinds, key=lambda kind: kind.per_second * (kind.runtime.mean or 0), default=None)
    if busiest is None or not (busiest.id.name and busiest.running):
        return Trouble("long_wait", words)
    return Trouble("long_wait", f"{words}; workers are mostly busy with {jobs_of(busiest)}", busiest.id.name)


def _in_the_queue(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, now: float) -> float | None:
    if queue.depth is None:
        return None
    if not waiting_jobs(pool, crew, queue) or crew.contended.withheld.sure:
        return 0
    # Jobs that began during this backlog show how old its front is.
    began = measured_wait(crew, queue, now) if crew.seen.wait_at >= queue.waiting_since else None
    known = min(began + now - crew.seen.wait_at, now - queue.waiting_since) if began is not None else None
    if known is not None:
        # A kind with partitions of its own can be far behind the rest.
        kinds = crew.seen.kinds.of_queue(queue.id.name)
        behind = max((each.wait.mean or 0 for each in kinds if each.running), default=0)
        known = max(known, min(behind, now - queue.waiting_since))
    stood = standstill(pool, crew, queue)
    return max(known or 0, stood) if known is not None or stood > 1 or crew.version.program.detailed else None
