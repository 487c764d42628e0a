"""The event loop that async jobs share, on the main thread, for the worker's whole life."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

CANCEL_SECONDS = 1.0
THREAD_NAME = "queen-to-thread"
SPARE_THREADS = 32

T = TypeVar("T")


class Loop:
    def __init__(self, concurrency: int) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(concurrency + SPARE_THREADS, THREAD_NAME))
        self._pinged_at: float | None = None
        # Whether the main thread does nothing but run the loop.
        self._serving = False

    def serve_during(self, work: Callable[[], T]) -> T:
        """Run the loop here, and `work`, which starts in another thread, meanwhile."""
        finished: Future[T] = Future()

        def work_and_finish() -> None:
            try:
                finished.set_result(work())
            except BaseException as fault:
                finished.set_exception(fault)

        self._serving, self._pinged_at = True, None
        try:
            start_thread(work_and_finish)
            self._run_until(asyncio.wrap_future(finished, loop=self._loop))
        finally:
            self._serving = False
        return finished.result()

    def finish(
        self,
        work: Callable[[], Awaitable[object]],
        context: Context,
        seconds: float | None = None,
        before_cancelling: Callable[[], object] = bool,
    ) -> tuple[bool, BaseException | None]:
        """From any thread: run `work`, and wait. Returns whether it ended in time, and what it raised."""
        if not self._serving:
            return self.serve_during(partial(self.finish, work, context, seconds, before_cancelling))
        tasks: list[asyncio.Task[None]] = []
        endings: SimpleQueue[BaseException | None] = SimpleQueue()

        def tell_of_no_start(task: object) -> None:
            endings.put(asyncio.CancelledError("its task was cancelled before it began"))

        async def work_and_tell() -> None:
            for task in tasks:  # The callback would cost a further turn of the loop.
                task.remove_done_callback(tell_of_no_start)
            try:
                await work()
            except BaseException as error:
                endings.put(error)
            else:
                endings.put(None)

        def begin() -> None:
            tasks.append(self._loop.create_task(work_and_tell(), context=context))
            tasks[0].add_done_callback(tell_of_no_start)

        self._loop.call_soon_threadsafe(begin)
        try:
            return True, endings.get(timeout=seconds)
        except Empty:
            before_cancelling()
            self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            return False, endings.get()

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
