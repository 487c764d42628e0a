"""How many workers of each pool the container's free memory has room for."""

from collections.abc import Collection

from queen.supervisor.policy.pool import PoolState
from queen.supervisor.policy.sickness import MIB

# A worker's size until one has been measured, when the pool sets no `memory`.
GUESS_MIB = 64
# A worker this young may not have taken its memory yet.
GROWING_SECONDS = 5


def limit_growth(pools: Collection[PoolState], headroom: int | None, now: float) -> None:
    """This stops growth. It never takes a worker away, nor stops its replacement."""
    if headroom is None:
        for pool in pools:
            pool.memory_ceiling = None
        return
    sizes = {}
    for pool in pools:
        workers = [worker for lane in pool.lanes for worker in lane.running.values()]
        measured = [worker.resident_bytes for worker in workers if worker.resident_bytes and worker.proven]
        if measured:
            pool.worker_bytes = sum(measured) // len(measured)
        size = sizes[pool] = pool.worker_bytes or (pool.config.memory or GUESS_MIB) * MIB
        young = [
            worker for worker in workers if not worker.proven or now - worker.started_at < GROWING_SECONDS
        ]
        headroom -= sum(max(0, size - (worker.resident_bytes or 0)) for worker in young)
        headroom -= max(0, pool.size - len(workers)) * size
    # Pools may all grow at once. Those that are asking divide the room; each of the rest gets a part.
    growing = [pool for pool in pools if pool.size < pool.config.max_processes]
    asking = [pool for pool in growing if any(lane.bound == "memory" for lane in pool.lanes)]
    for pool in pools:
        rivals = len(asking) if pool in asking else len(growing)
        ceiling = pool.size + max(0, headroom) // max(1, rivals) // sizes[pool]
        ceiling = min(ceiling, pool.config.max_processes)
        pool.stale = pool.stale or ceiling != pool.memory_ceiling
        pool.memory_ceiling = ceiling
