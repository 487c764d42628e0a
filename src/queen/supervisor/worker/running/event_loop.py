"""The event loop that async jobs share, on the main thread, for the worker's whole life."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from queen.supervisor.worker.job import CURRENT, Job

CANCEL_SECONDS = 1.0
THREAD_NAME = "queen-to-thread"
SPARE_THREADS = 32


class _Threads(ThreadPoolExecutor):
    """The loop's default executor. Cancelling an `await asyncio.to_thread(...)` does not stop its thread."""

    def __init__(self, concurrency: int) -> None:
        super().__init__(concurrency + SPARE_THREADS, THREAD_NAME)
        self.unfinished: dict[Future[Any], Job | None] = {}

    def submit(self, *arguments: Any, **keywords: Any) -> Future[Any]:
        future = super().submit(*arguments, **keywords)
        self.unfinished[future] = CURRENT.get(None)
        future.add_done_callback(self.unfinished.pop)
        return future


class Loop:
    def __init__(self, concurrency: int) -> None:
        self._threads = _Threads(concurrency)
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(self._threads)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._pinged_at: float | None = None
        # Whether the main thread does nothing but run the loop.
        self._serving = False

    def serve_during(self, work: Callable[[], None]) -> None:
        """Run the loop here, and `work`, which starts in another thread, meanwhile."""
        finished = self._loop.create_future()

        def work_and_finish() -> None:
            try:
                work()
            finally:
                self._loop.call_soon_threadsafe(finished.set_result, None)

        self._serving = True
        start_thread(work_and_finish)
        self._run_until(finished)
        self._serving = False

    def finish(self, work: Callable[[], Awaitable[object]], seconds: float | None = None) -> bool:
        """From any thread: run `work`, which must not raise, and wait. False if it had to be cancelled."""
        if not self._serving:
            task = asyncio.ensure_future(work(), loop=self._loop)
            self._run_until(self._loop.create_task(asyncio.wait([task], timeout=seconds)))
            in_time = not task.cancel()
            self._run_until(task)
            return in_time
        tasks: list[asyncio.Task[None]] = []
        done = threading.Lock()
        done.acquire()

        async def work_and_tell() -> None:
            try:
                await work()
            finally:
                self._tasks.discard(tasks[0])
                done.release()

        def begin() -> None:
            tasks.append(self._loop.create_task(work_and_tell()))
            self._tasks.add(tasks[0])

        self._loop.call_soon_threadsafe(begin)
        if done.acquire(timeout=-1 if seconds is None else min(max(seconds, 0), 1e9)):
            return True
        self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        done.acquire()
        return False

    def has_thread_of(self, job: Job) -> bool:
        return any(owner is job for owner in self._threads.unfinished.copy().values())

    def ping(self) -> None:
        if self._serving and self._pinged_at is None:
            self._pinged_at = time.monotonic()
            with suppress(RuntimeError):  # It has just been closed.
                self._loop.call_soon_threadsafe(setattr, self, "_pinged_at", None)

    @property
    def blocked_for(self) -> float:
        pinged_at = self._pinged_at
        return time.monotonic() - pinged_at if pinged_at and self._serving else 0

    @property
    def current_task(self) -> "asyncio.Task[Any] | None":
        return asyncio.current_task(self._loop)

    def close(self) -> None:
        """Give the tasks that the application left behind a moment to clean up."""
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._run_until(self._loop.create_task(asyncio.wait(tasks, timeout=CANCEL_SECONDS)))
        self._loop.close()

    def _run_until(self, future: "asyncio.Future[Any]") -> None:
        while not future.done():
            # Raised in any task of the application's, the first two break out of the loop.
            with suppress(SystemExit, KeyboardInterrupt, asyncio.CancelledError):
                try:
                    self._loop.run_until_complete(future)
                except RuntimeError:
                    if self._loop.is_closed() or self._loop.is_running():
                        raise  # Otherwise the application has only stopped it.


def start_thread(target: Callable[[], None]) -> threading.Thread:
    """It sees the context variables that the application set as it was imported."""
    thread = threading.Thread(target=copy_context().run, args=(target,), name="queen-worker", daemon=True)
    thread.start()
    return thread
