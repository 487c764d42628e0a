"""Decorators with which an application, as it is imported, takes part in a worker's life."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, TypeVar

from queen.supervisor.worker.job import Job

Moment = TypeVar("Moment", bound=Callable[[], object])
Failure = TypeVar("Failure", bound=Callable[[Job, BaseException], object])
Around = TypeVar("Around", bound=Callable[[Job], Iterator[object] | AsyncIterator[object]])
Naming = TypeVar("Naming", bound=Callable[[Any], str | None])

naming: list[Callable[[Any], str | None]] = []
at_start: list[Callable[[], object]] = []
at_failure: list[Callable[[Job, BaseException], object]] = []
at_exit: list[Callable[[], object]] = []
around_any: list[Callable[[Job], AbstractContextManager[object]]] = []
around_async: list[Callable[[Job], AbstractAsyncContextManager[object]]] = []


def job_name(hook: Naming) -> Naming:
    """Says from a payload what kind of job it is. Of several, the latest that gives a name wins."""
    if inspect.iscoroutinefunction(hook):
        raise TypeError(f"{hook!r} must be a plain function")
    naming.insert(0, hook)
    return hook


def on_start(hook: Moment) -> Moment:
    """Runs once in each worker, after any fork and before the first job."""
    at_start.append(hook)
    return hook


def around_job(hook: Around) -> Around:
    """A generator of the job, which runs where it yields. An async one wraps async jobs only."""
    if inspect.isasyncgenfunction(hook):
        around_async.append(asynccontextmanager(hook))
    elif inspect.isgeneratorfunction(hook):
        around_any.append(contextmanager(hook))
    else:
        raise TypeError(f"{hook!r} must yield once, where the job is to run")
    return hook


def on_failure(hook: Failure) -> Failure:
    """Gets the job and its exception after each failed try."""
    at_failure.append(hook)
    return hook


def on_exit(hook: Moment) -> Moment:
    """Runs once in each worker, after its last job, unless it is killed."""
    at_exit.append(hook)
    return hook
