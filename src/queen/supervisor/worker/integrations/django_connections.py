"""Keeps Django's database connections sound from job to job, in whichever thread a job uses them.

Django keeps one for each thread, and tends only a request's own. Jobs also use the threads of executors,
which no hook runs in. So a connection is checked as each job first uses it, and put away when that job ends.
"""

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django import db
from django.db.backends.base.base import BaseDatabaseWrapper

from queen.supervisor.worker import hooks
from queen.supervisor.worker.job import CURRENT, Job

# A pool waits ever longer between attempts, for minutes. Once it has given up, a job makes it start afresh.
POOL_RECONNECT_SECONDS = 5

# The job that last used each connection, and the thread that it belongs to.
_users: dict[Any, tuple[Job, threading.Thread]] = {}
_handing_over = threading.Lock()
_connect: Callable[[Any], None] = BaseDatabaseWrapper.ensure_connection


def attach() -> None:
    BaseDatabaseWrapper.ensure_connection = _ensure_connection
    # Outermost and last, since the application's own hooks may query too.
    hooks.around_any.insert(0, contextmanager(_around_job))
    hooks.around_async.insert(0, asynccontextmanager(_around_async_job))
    hooks.on_failure(lambda job, error: _put_away(job))


def close() -> None:
    """This thread's, and the pools that all threads share."""
    for connection in db.connections.all():
        connection.close()
        if _is_pooled(connection):
            connection.close_pool()


def _around_job(job: Job) -> Iterator[None]:
    try:
        yield
    finally:
        _put_away(job)


async def _around_async_job(job: Job) -> AsyncIterator[None]:
    """As for an ASGI request, the job's queries get a thread, and so a connection, of their own."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            if _used_by(job):
                await sync_to_async(_put_away)(job, thread_ends=True)


def _ensure_connection(connection: Any) -> None:
    """Django calls this before any use of a connection."""
    if _claim(connection) and not connection.in_atomic_block:
        connection.queries_log.clear()
        _close_if_old(connection)
        # Left to itself, Django learns that a kept connection has died by failing a job on it.
        if connection.connection is not None and not connection.is_usable():
            connection.close()
    if connection.connection is None and connection.vendor == "postgresql" and _is_pooled(connection):
        connection.pool.reconnect_timeout = min(connection.pool.reconnect_timeout, POOL_RECONNECT_SECONDS)
        _connect(connection)
        if not connection.is_usable():
            connection.close()
            connection.pool.check()  # The others have died with it.
    _connect(connection)


def _claim(connection: Any) -> bool:
    """True if the connection is due for a check."""
    if (job := CURRENT.get(None)) is None:
        # A thread that was not given the job's context can only learn from an error.
        failed, connection.errors_occurred = connection.errors_occurred, False
        return bool(failed)
    with _handing_over:
        is_new = connection not in _users or _users[connection][0] is not job
        _users[connection] = job, threading.current_thread()
    return is_new


def _used_by(job: Job) -> list[tuple[Any, threading.Thread]]:
    return [(connection, thread) for connection, (user, thread) in _users.copy().items() if user is job]


def _put_away(job: Job, thread_ends: bool = False) -> None:
    for connection, thread in _used_by(job):
        is_own = thread is threading.current_thread()
        if is_own:
            _close_if_old(connection)
        # The job's work is done, so nothing here may fail it.
        with _handing_over, suppress(Exception):
            if _users[connection][0] is job:
                del _users[connection]
                # Another thread may never run again, and must not keep a place in the pool meanwhile.
                if thread_ends if is_own else (not thread.is_alive() or _is_pooled(connection)):
                    _close_from_any_thread(connection)


def _close_if_old(connection: Any) -> None:
    with suppress(db.Error):
        connection.close_if_unusable_or_obsolete()
    connection.health_check_done = True  # Ours takes its place.


def _close_from_any_thread(connection: Any) -> None:
    if not connection.in_atomic_block:
        connection.inc_thread_sharing()
        try:
            connection.close()
        finally:
            connection.dec_thread_sharing()


def _is_pooled(connection: Any) -> bool:
    return bool(connection.settings_dict["OPTIONS"].get("pool"))
