"""Measures workers' resident memory, and the container's headroom."""

import math
from collections import deque
from contextlib import suppress
from typing import Any

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.observations import QueueId
from queen.supervisor.processes.cgroup import ContainerMemory

PASS_SECONDS = 2
# Each pass has this much to spend, so the cost is the same for any pool and a large one takes longer.
WORKERS_PER_PASS = 48
# With no `memory` to enforce, measuring a worker again counts as this many, so it happens less often.
REPEAT_COST = 8


class Memory(Part):
    def __init__(self, policy: Engine, container: ContainerMemory) -> None:
        self._policy, self._container = policy, container
        self._unmeasured: deque[tuple[int, int, QueueId]] = deque()
        self._handles: dict[int, Any] = {}
        self.next_tick = -math.inf

    def on_tick(self, now: float) -> None:
        if self._policy.state == "terminating":
            return
        self.next_tick = now + PASS_SECONDS
        if not self._unmeasured:
            self._unmeasured.extend(self._policy.running_workers())
            self._handles = {worker: self._handles.get(worker) for worker, _, _ in self._unmeasured}
        limited = {name for name, pool in self._policy.config.pools.items() if pool.memory}
        budget = WORKERS_PER_PASS
        while self._unmeasured and budget > 0:
            worker, pid, queue = self._unmeasured.popleft()
            budget -= REPEAT_COST if self._handles[worker] and queue.pool not in limited else 1
            self._measure(worker, pid)
        self._policy.headroom_read(self._container.headroom() if self._policy.can_grow() else None)

    def _measure(self, worker: int, pid: int) -> None:
        # Imported here to keep it off the way to the first worker.
        import psutil

        with suppress(psutil.Error, OSError):
            handle = self._handles[worker] = self._handles[worker] or psutil.Process(pid)
            self._policy.memory_read(worker, handle.memory_info().rss)
