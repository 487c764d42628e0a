"""Runs the application's function, and the event loop, on the main thread.

The loop stands still during a plain function, which may therefore use signals, thread-locals and
`asyncio.run`. Async functions share one loop for the worker's life, so they can keep connections.
"""

import asyncio
import inspect
import time
import traceback
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeVar

from queen.supervisor.worker import rules
from queen.supervisor.worker.application import JobFunction
from queen.supervisor.worker.keeper import Run

CANCEL_SECONDS = 1.0
LONGEST_ERROR = 2000

T = TypeVar("T")


class Failure(NamedTuple):
    error: str  # For the broker.
    details: str  # For the log.


class _Threads(ThreadPoolExecutor):
    """The loop's default executor. Cancelling an `await asyncio.to_thread(...)` does not stop its thread."""

    def __init__(self) -> None:
        super().__init__()
        self.unfinished: set[Future[Any]] = set()

    def submit(self, *arguments: Any, **keywords: Any) -> Future[Any]:
        future = super().submit(*arguments, **keywords)
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        return future


class Runner:
    def __init__(self, function: JobFunction, timeout: float) -> None:
        self._function = function
        self._timeout = timeout
        self._threads = _Threads()
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(self._threads)

    def complete(self, coroutine: Coroutine[Any, Any, T]) -> T:
        task = self.loop.create_task(coroutine)
        while not task.done():
            try:
                self.loop.run_until_complete(task)
            except (SystemExit, KeyboardInterrupt):
                # Raised in any task of the application's, these break out of the loop, perhaps mid-pop.
                continue
        return task.result()

    def call(self, run: Run) -> Failure | None:
        try:
            result = self._function(run.lease.job.payload)
            if not inspect.isawaitable(result):
                return None
            cancel_at = run.deadline
            run.deadline += CANCEL_SECONDS
            return self.complete(self._await(result, cancel_at - time.monotonic()))
        except BaseException as error:
            return _failure(error)

    def close(self) -> None:
        """Give the tasks that the application left behind a moment to clean up."""
        if tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.complete(asyncio.wait(tasks, timeout=CANCEL_SECONDS))
        self.loop.close()

    async def _await(self, result: Awaitable[object], seconds: float) -> Failure | None:
        failure, not_ours = None, self._threads.unfinished.copy()
        limit = asyncio.timeout(seconds if self._timeout else None)
        try:
            async with limit:
                await result
        except BaseException as error:
            failure = _failure(error)
        if limit.expired():
            # While a thread of the job's runs, so does the job. If that lasts, the keeper ends the process.
            wait(self._threads.unfinished.copy() - not_ours)
            reason = rules.timeout_error(self._timeout)
            return Failure(reason, f"{reason}\n{failure.details}" if failure else reason)
        return failure


def _failure(error: BaseException) -> Failure:
    text = "".join(traceback.format_exception_only(error)).strip()[:LONGEST_ERROR]
    # The text travels as UTF-8 and may be stored where NUL is not allowed.
    storable = text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
    return Failure(storable, "".join(traceback.format_exception(error)).rstrip())
