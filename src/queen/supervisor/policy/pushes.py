"""What follows from the watch's word of a push: an idle worker is woken, and a depth may be read early."""

from collections.abc import Collection, Iterator

from queen.supervisor.policy.deploys.layout import Layout
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.passes import Passes
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew


def to_queues(layout: Layout, passes: Passes, connection: str, queues: Collection[str], now: float) -> None:
    """A queue is named once for each partition that was written."""
    passes.waking.record_pushes(layout.crews_on(connection), queues)
    for pool, crew, queue in _watched(layout, connection):
        if queue.id.name in queues:
            passes.wake(pool, crew, queue, now)
            if crew.staff.running:
                # A short job is gone before any read, and its worker may not report it.
                queue.record_push(now)


def to_somewhere(layout: Layout, passes: Passes, connection: str, now: float) -> None:
    """It went to an unwatched partition. A busy queue explains it; else try the unstaffed."""
    for crew in layout.crews_on(connection):
        passes.waking.record_jobs(crew, 1)
    watched = list(_watched(layout, connection))
    if any(c.in_hand or now - c.active_at < 1 or (q.depth and q.depth.pending) for _, c, q in watched):
        return
    for pool, crew, queue in watched:
        if not crew.staff.running or len(watched) == 1:
            passes.wake(pool, crew, queue, now)


def _watched(layout: Layout, connection: str) -> Iterator[tuple[SizedPool, SizedCrew, ObservedQueue]]:
    for pool in layout.pools.values():
        if pool.watched and pool.settings.connection == connection:
            yield from ((pool, crew, queue) for crew in pool.crews for queue in crew.queues)
