"""Gives each job a Sentry scope of its own, which names it, if the application has loaded Sentry."""

import sys
from collections.abc import Iterator
from functools import cache

from queen.supervisor.worker.hooks import around_any, around_job, on_start
from queen.supervisor.worker.job import Job


@cache
def attach() -> None:
    """After the application is imported, so that its own start hooks have had their turn to load Sentry."""
    on_start(_start)


def _start() -> None:
    if hasattr(sys.modules.get("sentry_sdk"), "isolation_scope"):  # From version 2.
        around_job(_own_scope)
        around_any.insert(0, around_any.pop())


def _own_scope(job: Job) -> Iterator[None]:
    """The scope stays for the report of a failure, and goes with the job's context."""
    scopes = sys.modules["sentry_sdk"].Scope
    scopes.set_current_scope(current := scopes.get_current_scope().fork())
    scopes.set_isolation_scope(scope := scopes.get_isolation_scope().fork())
    scope.set_new_propagation_context()
    current.set_transaction_name(job.name or job.queue, source="task")
    scope.set_tag("queen.job", job.name or job.queue)
    scope.set_tag("queen.try", job.attempt)
    scope.set_context("queen", {"id": job.id, "queue": job.queue, "partition": job.partition})
    yield
