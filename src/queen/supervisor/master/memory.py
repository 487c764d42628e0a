"""Measures workers' resident memory, and the container's headroom."""

import math
from collections import deque
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from queen.supervisor.master.engine import Engine
from queen.supervisor.policy.headroom import limit_growth
from queen.supervisor.policy.pool import is_elastic
from queen.supervisor.policy.worker import Worker
from queen.supervisor.processes.cgroup import ContainerMemory

PASS_SECONDS = 2
# Each pass has this much to spend, so the cost is the same for any pool and a large one takes longer.
WORKERS_PER_PASS = 48
# With no `memory` to enforce, a worker that has been measured once is measured again at this price.
UNHURRIED = 8


class Memory:
    def __init__(self, engine: Engine, container: ContainerMemory) -> None:
        self._engine, self._policy, self._container = engine, engine.policy, container
        self._unmeasured: deque[Worker] = deque()
        self._handles: WeakKeyDictionary[Worker, Any] = WeakKeyDictionary()
        self._passed_at = -math.inf

    def check(self) -> None:
        now, pools = self._engine.now(), self._policy.layout.pools.values()
        if now - self._passed_at < PASS_SECONDS or self._policy.state == "terminating":
            return
        self._passed_at = now
        if not self._unmeasured:
            self._unmeasured.extend(
                worker for lane in self._policy.layout.lanes for worker in lane.running.values()
            )
        budget = WORKERS_PER_PASS
        while self._unmeasured and budget > 0:
            worker = self._unmeasured.popleft()
            if worker.pid and worker.id in worker.lane.running:
                budget -= 1 if worker.lane.pool.memory or not worker.resident_bytes else UNHURRIED
                self._measure_one(worker, worker.pid, now)
        elastic = [pool for pool in pools if is_elastic(pool.config)]
        limit_growth(elastic, self._container.headroom() if elastic else None, now)

    def _measure_one(self, worker: Worker, pid: int, now: float) -> None:
        # Imported here to keep it off the way to the first worker.
        import psutil

        with suppress(psutil.Error, OSError):
            handle = self._handles.get(worker) or self._handles.setdefault(worker, psutil.Process(pid))
            self._policy.memory_read(worker, handle.memory_info().rss, now)
