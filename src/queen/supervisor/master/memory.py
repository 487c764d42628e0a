"""Measures workers' resident memory, and the container's headroom."""

import math
from collections import deque
from contextlib import suppress
from typing import Any

from queen.supervisor.master.tree import Part
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.workers.crew import Worker
from queen.supervisor.processes.cgroup import ContainerMemory

PASS_SECONDS = 2
# Each pass has this much to spend, so the cost is the same for any pool and a large one takes longer.
WORKERS_PER_PASS = 48
# With no `memory` to enforce, measuring a worker again counts as this many, so it happens less often.
REPEAT_COST = 8


class Memory(Part):
    def __init__(self, policy: Supervision) -> None:
        self._policy, self._container = policy, ContainerMemory()
        self._unmeasured: deque[Worker] = deque()
        self._handles: dict[int, Any] = {}
        self.next_tick = -math.inf

    def on_tick(self, now: float) -> None:
        if self._policy.state == "terminating":
            return
        self.next_tick = now + PASS_SECONDS
        if not self._unmeasured:
            self._unmeasured.extend(w for w in self._policy.workers.values() if w.pid and not w.drain_cause)
            self._handles = {worker.id: self._handles.get(worker.id) for worker in self._unmeasured}
        limited = {name for name, pool in self._policy.config.pools.items() if pool.memory}
        budget = WORKERS_PER_PASS
        while self._unmeasured and budget > 0:
            worker = self._unmeasured.popleft()
            budget -= REPEAT_COST if self._handles[worker.id] and worker.crew.id.pool not in limited else 1
            if worker.id in self._policy.workers:
                self._measure(worker, now)
        can_grow = any(pool.elastic for pool in self._policy.layout.pools.values())
        self._policy.headroom_read(self._container.headroom() if can_grow else None, now)

    def _measure(self, worker: Worker, now: float) -> None:
        # Imported here to keep it off the way to the first worker.
        import psutil

        with suppress(psutil.Error, OSError):
            handle = self._handles[worker.id] = self._handles[worker.id] or psutil.Process(worker.pid)
            self._policy.memory_read(worker.id, handle.memory_info().rss, now)
