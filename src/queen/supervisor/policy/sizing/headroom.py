"""How many workers of each pool the container's free memory has room for."""

from collections.abc import Collection

from queen.supervisor.policy.sizing import limits
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.workers.health import MIB

# A worker's size until one has been measured, when the pool sets no `memory`.
GUESS_MIB = 64
# A worker this young may not have taken its memory yet.
GROWING_SECONDS = 5


class Headroom:
    def __init__(self) -> None:
        # By pool. It outlasts the workers that it was measured on.
        self._worker_bytes: dict[str, int] = {}

    def ceilings(self, pools: Collection[SizedPool], free: int, now: float) -> dict[SizedPool, int]:
        """They stop growth. They never take a worker away, nor stop its replacement."""
        sizes = {}
        for pool in pools:
            name, workers = (
                pool.settings.name,
                [w for crew in pool.crews for w in crew.staff.running.values()],
            )
            if measured := [
                w.seen.resident_bytes for w in workers if w.seen.resident_bytes and w.seen.proven
            ]:
                self._worker_bytes[name] = sum(measured) // len(measured)
            size = sizes[pool] = self._worker_bytes.get(name) or (pool.settings.memory or GUESS_MIB) * MIB
            young = [w for w in workers if not w.seen.proven or now - w.started_at < GROWING_SECONDS]
            free -= sum(max(0, size - (worker.seen.resident_bytes or 0)) for worker in young)
            free -= max(0, pool.allowed - len(workers)) * size
        # Pools may all grow at once. Those that are asking divide the room; each of the rest gets a part.
        growing = [pool for pool in pools if pool.allowed < pool.settings.max_processes]
        asking = [p for p in growing if any(crew.size.decision.reason is limits.MEMORY for crew in p.crews)]
        ceilings = {}
        for pool in pools:
            room = max(0, free) // max(1, len(asking if pool in asking else growing)) // sizes[pool]
            ceilings[pool] = min(pool.allowed + room, 2 * pool.settings.max_processes)
        return ceilings
