"""Measures workers' resident memory, and the container's headroom."""

from collections import deque
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Loop
from queen.supervisor.policy.headroom import limit_growth
from queen.supervisor.policy.pool import is_elastic
from queen.supervisor.policy.worker import Worker
from queen.supervisor.processes.cgroup import ContainerMemory

# Each second this many are measured, so the cost is the same for any pool and a large one takes longer.
WORKERS_PER_SECOND = 24
SWEEP_SECONDS = 2


class Memory:
    def __init__(self, engine: Engine, container: ContainerMemory) -> None:
        self._engine, self._policy, self._container = engine, engine.policy, container
        self._loop = Loop(engine.reactor, self._measure)
        self._unmeasured: deque[Worker] = deque()
        self._handles: WeakKeyDictionary[Worker, Any] = WeakKeyDictionary()
        self._swept_at = engine.now() - SWEEP_SECONDS

    def start(self) -> None:
        self._loop.start(1)

    def stop(self) -> None:
        self._loop.stop()

    def _measure(self) -> None:
        now, pools = self._engine.now(), self._policy.layout.pools.values()
        if not self._unmeasured and now - self._swept_at >= SWEEP_SECONDS - 0.5:
            self._unmeasured.extend(
                worker for lane in self._policy.layout.lanes for worker in lane.running.values()
            )
            self._swept_at = now if self._unmeasured else self._swept_at
        for _ in range(min(WORKERS_PER_SECOND, len(self._unmeasured))):
            worker = self._unmeasured.popleft()
            if worker.pid and worker.id in worker.lane.running:
                self._measure_one(worker, worker.pid, now)
        elastic = [pool for pool in pools if is_elastic(pool.config)]
        limit_growth(elastic, self._container.headroom() if elastic else None, now)

    def _measure_one(self, worker: Worker, pid: int, now: float) -> None:
        # Imported here to keep it off the way to the first worker.
        import psutil

        with suppress(psutil.Error, OSError):
            handle = self._handles.get(worker) or self._handles.setdefault(worker, psutil.Process(pid))
            self._policy.memory_read(worker, handle.memory_info().rss, now)
