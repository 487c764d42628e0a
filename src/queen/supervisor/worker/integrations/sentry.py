"""Reports errors to Sentry, each in its job's own scope, if the application has loaded Sentry."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from queen.supervisor.worker.hooks import around_any, on_start
from queen.supervisor.worker.job import Job


@cache
def attach() -> None:
    """After the application is imported, so that its own start hooks have had their turn to load Sentry."""
    on_start(_start)


def enter(job: Job) -> None:
    """The scope stays for the report of a failure, and goes with the job's context."""
    if (sdk := sys.modules.get("sentry_sdk")) and hasattr(sdk, "isolation_scope"):  # From version 2.
        sdk.Scope.set_current_scope(current := sdk.Scope.get_current_scope().fork())
        sdk.Scope.set_isolation_scope(scope := sdk.Scope.get_isolation_scope().fork())
        current.set_transaction_name(job.name or job.queue, source="task")
        scope.set_new_propagation_context()
        scope.set_tag("queen.job", job.name or job.queue)
        scope.set_tag("queen.try", job.attempt)
        scope.set_context("queen", {"id": job.id, "queue": job.queue, "partition": job.partition})


def capture(message: str, arguments: tuple[object, ...], error: BaseException | None) -> None:
    """For what was logged. Before version 3 that has made an event, and the same error makes no second."""
    if sdk := sys.modules.get("sentry_sdk"):
        if error:
            sdk.capture_exception(error)
        elif int(sdk.VERSION.partition(".")[0]) >= 3:
            sdk.capture_message(message % arguments, "error", fingerprint=[message])


def _start() -> None:
    if "sentry_sdk" in sys.modules:
        around_any.insert(0, contextmanager(_in_own_scope))


def _in_own_scope(job: Job) -> Iterator[None]:
    enter(job)
    yield
