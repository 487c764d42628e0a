"""Calls the application: its function, inside its hooks."""

import asyncio
import inspect
import os
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any

from queen.supervisor.worker import hooks, rules
from queen.supervisor.worker.broker import wire
from queen.supervisor.worker.job import CURRENT, JobTimeout, Postpone
from queen.supervisor.worker.reporting.report import Report
from queen.supervisor.worker.running import leftovers
from queen.supervisor.worker.running.application import JobFunction
from queen.supervisor.worker.running.event_loop import CANCEL_SECONDS, Loop
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.record import BLANK


class Runner:
    def __init__(self, function: JobFunction, settings: Settings, loop: Loop, report: Report) -> None:
        self._function, self._settings, self._loop, self._report = function, settings, loop, report
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        # A plain function may still return something to await, as a decorated async one does.
        self.needs_loop = self._is_async
        self._pid = os.getpid()
        # As the import and the on_start hooks left it. Each try gets a copy.
        self.context = copy_context()
        self._decimal_contexts: list[tuple[ContextVar[Any], Any]] = []

    def start(self) -> None:
        for hook in hooks.at_start:
            self.context = self.call_hook(self.context, hook)
        # It is changed in place, so a copy of the variables would still share it.
        if decimal := sys.modules.get("decimal"):
            self._decimal_contexts = [
                each for each in self.context.items() if type(each[1]) is decimal.Context
            ]

    def prepare(self, lease: Lease) -> Run:
        job, context = lease.delivery.job, self.context.copy()
        if lease.record is not BLANK:
            attempt = lease.record.attempt(self._settings.tries)
            job = job._replace(attempt=attempt, payload=wire.payload_in(lease.delivery))
        context.run(CURRENT.set, job)
        for variable, decimal_context in self._decimal_contexts:
            context.run(variable.set, decimal_context.copy())
        return Run(lease, job, context, self._settings.timeout)

    def call(self, run: Run) -> BaseException | None:
        """Run the job, and return what it raised."""
        try:
            if self._is_async:
                self._await(run, None)
            else:
                run.context.run(self._call_in_hooks if hooks.around_any else self._call_plain, run)
        except BaseException as error:
            return error
        return None

    def call_hook(self, context: Context, hook: Callable[..., object], *arguments: object) -> Context:
        """Returns the context as the hook left it."""
        context = context.copy()
        if inspect.isawaitable(result := context.run(hook, *arguments)):
            _, error = self._loop.finish(lambda: result, context)
            if error is not None:
                raise error
        return context

    def _call_in_hooks(self, run: Run) -> None:
        with ExitStack() as stack:
            for hook in hooks.around_any:
                stack.enter_context(hook(run.job))
            self._call_plain(run)

    def _call_plain(self, run: Run) -> None:
        try:
            result = self._function(run.job.payload)
        finally:
            self._end_if_forked()
        if result is not None and inspect.isawaitable(result):
            self.needs_loop = True
            run.context = copy_context()  # This thread is still inside the first.
            self._await(run, result)

    def _await(self, run: Run, result: Awaitable[object] | None) -> None:
        timeout = self._settings.timeout
        seconds = min(max(0, run.deadline - time.monotonic()), 1e9) if timeout else None
        left = run.leftovers = leftovers.Leftovers()
        run.deadline += CANCEL_SECONDS
        if timeout:
            leftovers.watch()
            run.context.run(leftovers.OWNER.set, left)
        work = partial(self._call_async, run, result)
        in_time, error = self._loop.finish(work, run.context, seconds, left.note_timeout)
        if in_time:
            if error is not None:
                raise error
            return
        # While a thread or a program of the job's runs, so does the job. If that lasts, the worker ends.
        while left.are_running(run.started, had_company=self._settings.concurrency > 1):
            time.sleep(0.1)
        # It never got the event loop, or only waited for a thread that another job has had for too long.
        others = [other.leftovers for other in self._report.runs if other.leftovers]
        if run.task is None or (left.was_queued and any(other.held_a_thread for other in others)):
            raise Postpone(0)
        raise JobTimeout(rules.timeout_error(timeout)) from error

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
        finally:
            self._end_if_forked()

    def _end_if_forked(self) -> None:
        """A child of the job's must not go on as a worker, nor run hooks on its parent's connections."""
        if os.getpid() == self._pid:
            return
        error = sys.exception()
        code = error.code if isinstance(error, SystemExit) else error
        with suppress(Exception):
            if not isinstance(code, int | None):
                traceback.print_exception(error)
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit((code or 0) & 0xFF if isinstance(code, int | None) else 1)
