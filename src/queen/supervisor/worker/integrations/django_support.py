"""Gives Django's database connections the care that they get around a request, through the public hooks."""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from queen.supervisor.worker.hooks import around_any, around_async, around_job
from queen.supervisor.worker.job import Job


@cache
def set_up() -> None:
    """Before the application is imported, as its models need."""
    name = os.environ.get("DJANGO_SETTINGS_MODULE")
    # Settings that cannot be found yet are left to an application that extends the path itself.
    if name and find_spec("django") and find_spec(name.partition(".")[0]):
        import_module("django").setup()


@cache
def attach() -> None:
    """After the application is imported, which may have set Django up itself."""
    if _is_in_use():
        close_connections()
        around_job(_around_job)
        around_job(_around_async_job)
        # The application's own hooks may query too.
        around_any.insert(0, around_any.pop())
        around_async.insert(0, around_async.pop())


def close_connections() -> None:
    """This thread's, and the pools that all threads share."""
    if _is_in_use():
        for connection in _connections():
            connection.close()
            if connection.settings_dict.get("OPTIONS", {}).get("pool"):
                connection.close_pool()
        if caches := sys.modules.get("django.core.cache"):
            caches.close_caches()


def settings() -> dict[str, object]:
    """Empty for an application without Django."""
    lazy = getattr(sys.modules.get("django.conf"), "settings", None)
    if lazy is None or not lazy.configured:
        return {}
    # Django raises on reading some, such as an empty SECRET_KEY.
    found = {}
    for name in filter(str.isupper, dir(lazy)):
        with suppress(Exception):
            found[name] = getattr(lazy, name)
    return found


def _is_in_use() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)


def _connections() -> list[Any]:
    return list(sys.modules["django.db"].connections.all())


def _around_job(job: Job) -> Iterator[None]:
    database = sys.modules["django.db"]
    database.reset_queries()
    database.close_old_connections()
    for connection in _connections():
        # Unless it is told to check, Django learns that a kept connection has died by failing a job on it.
        checks_itself = connection.settings_dict.get("CONN_HEALTH_CHECKS")
        if connection.connection is not None and not (checks_itself or connection.is_usable()):
            connection.close()
    try:
        yield
    finally:
        with suppress(database.Error):  # The job's work is done, and the next one starts by checking.
            database.close_old_connections()


async def _around_async_job(job: Job) -> AsyncIterator[None]:
    """As for an ASGI request, the job's queries get a thread, and so a connection, of their own."""
    asgiref, database = import_module("asgiref.sync"), sys.modules["django.db"]
    async with asgiref.ThreadSensitiveContext():
        try:
            yield
        finally:
            with suppress(database.Error):
                await asgiref.sync_to_async(database.connections.close_all)()
