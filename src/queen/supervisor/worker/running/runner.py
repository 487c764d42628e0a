"""Calls the application: its function, inside its hooks."""

import asyncio
import inspect
import os
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Any

from queen.supervisor.worker import hooks, rules
from queen.supervisor.worker.job import CURRENT, JobTimeout
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.running.application import JobFunction
from queen.supervisor.worker.running.event_loop import CANCEL_SECONDS, Loop
from queen.supervisor.worker.running.run import Run


class Runner:
    def __init__(self, function: JobFunction, timeout: float, loop: Loop) -> None:
        self._function, self._timeout, self._loop = function, timeout, loop
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        # A plain function may still return something to await, as a decorated async one does.
        self.needs_loop = self._is_async
        self._pid = os.getpid()

    def call(self, run: Run) -> BaseException | None:
        """Run the job, and return what it raised."""
        mark = CURRENT.set(run.job)
        try:
            if self._is_async:
                self._await(run, None)
            elif hooks.around_any:
                with ExitStack() as stack:
                    for hook in hooks.around_any:
                        stack.enter_context(hook(run.job))
                    self._call_plain(run)
            else:
                self._call_plain(run)
        except BaseException as error:
            return error
        finally:
            CURRENT.reset(mark)
        return None

    def call_hook(self, hook: Callable[..., object], *arguments: object) -> None:
        if inspect.isawaitable(result := hook(*arguments)):
            errors: list[BaseException] = []
            self._loop.finish(lambda: _catching(result, errors))
            if errors:
                raise errors[0]

    def _call_plain(self, run: Run) -> None:
        try:
            result = self._function(run.job.payload)
        except BaseException as error:
            self._end_if_forked(error)
            raise
        self._end_if_forked(None)
        if result is not None and inspect.isawaitable(result):
            self.needs_loop = True
            self._await(run, result)

    def _await(self, run: Run, result: Awaitable[object] | None) -> None:
        errors: list[BaseException] = []
        seconds = run.deadline - time.monotonic() if self._timeout else None
        run.is_async = True
        run.deadline += CANCEL_SECONDS
        if not self._loop.finish(lambda: _catching(self._call_async(run, result), errors), seconds):
            # While a thread or a program of the job's runs, so does the job. If that lasts, the worker ends.
            while self._loop.has_thread_of(run.job) or child_processes.any_since(run.started):
                time.sleep(0.1)
            raise JobTimeout(rules.timeout_error(self._timeout)) from (errors[0] if errors else None)
        if errors:
            raise errors.pop()

    async def _call_async(self, run: Run, result: Awaitable[object] | None) -> None:
        run.task = asyncio.current_task()
        if not (hooks.around_any or hooks.around_async):
            return await self._await_function(run, result)
        async with AsyncExitStack() as stack:
            for hook in hooks.around_any if result is None else ():
                stack.enter_context(hook(run.job))
            for async_hook in hooks.around_async:
                await stack.enter_async_context(async_hook(run.job))
            return await self._await_function(run, result)

    async def _await_function(self, run: Run, result: Any) -> None:
        try:
            await (self._function(run.job.payload) if result is None else result)  # type: ignore[misc]
        except BaseException as error:
            self._end_if_forked(error)
            raise
        self._end_if_forked(None)

    def _end_if_forked(self, error: BaseException | None) -> None:
        """A child of the job's must not go on as a worker, nor run hooks on its parent's connections."""
        if os.getpid() == self._pid:
            return
        code = error.code if isinstance(error, SystemExit) else error
        with suppress(Exception):
            if not isinstance(code, int | None):
                traceback.print_exception(error)
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit((code or 0) & 0xFF if isinstance(code, int | None) else 1)


async def _catching(work: Awaitable[object], errors: list[BaseException]) -> None:
    try:
        await work
    except BaseException as error:
        errors.append(error)
