"""The event loop that async jobs share, on the main thread, for the worker's whole life."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any

CANCEL_SECONDS = 1.0
THREAD_NAME = "queen-to-thread"
SPARE_THREADS = 32


class Loop:
    def __init__(self, concurrency: int) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(concurrency + SPARE_THREADS, THREAD_NAME))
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

    def finish(
        self,
        work: Callable[[], Coroutine[Any, Any, object]],
        context: Context,
        seconds: float | None = None,
        before_cancelling: Callable[[], object] = bool,
    ) -> bool:
        """From any thread: run `work`, which must not raise, and wait. False if it had to be cancelled."""
        if not self._serving:
            task = self._loop.create_task(work(), context=context)
            self._run_until(self._loop.create_task(asyncio.wait([task], timeout=seconds)))
            if not (in_time := task.done()):
                before_cancelling()
                task.cancel()
                self._run_until(task)
            return in_time
        tasks: list[asyncio.Task[object]] = []
        done = threading.Lock()
        done.acquire()

        async def work_and_tell() -> None:
            try:
                await work()
            finally:
                done.release()

        self._loop.call_soon_threadsafe(
            lambda: tasks.append(self._loop.create_task(work_and_tell(), context=context))
        )

        def ends_within(seconds: float) -> bool:
            until = time.monotonic() + seconds
            # A task that is cancelled before its first step never tells.
            while not (done.acquire(timeout=min(max(seconds, 0), 1)) or (tasks and tasks[0].done())):
                if (seconds := until - time.monotonic()) <= 0:
                    return False
            return True

        if ends_within(math.inf if seconds is None else seconds):
            return True
        before_cancelling()
        self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        ends_within(math.inf)
        return False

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
