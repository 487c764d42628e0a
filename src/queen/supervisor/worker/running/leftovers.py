"""What an async job starts outside the event loop. Cancelling its task stops none of that."""

import functools
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from queen.supervisor.worker.running import child_processes

MOST_PROGRAMS = 1000


class Leftovers:
    """A task that outlives its job goes on adding to this, so nothing here may grow without end."""

    # At its timeout: whether a call of the job's was running on a pool, or all only waited for their turn.
    held_a_thread = was_queued = False

    @functools.cached_property
    def calls(self) -> WeakSet[Future[Any]]:
        return WeakSet()

    @functools.cached_property
    def threads(self) -> WeakSet[threading.Thread]:
        return WeakSet()

    @functools.cached_property
    def pids(self) -> deque[int]:
        return deque(maxlen=MOST_PROGRAMS)

    def note_timeout(self) -> None:
        unfinished = [call for call in _listed(self.calls) if not call.done()]
        self.held_a_thread = any(call.running() for call in unfinished)
        self.was_queued = bool(unfinished) and not self.held_a_thread

    def are_running(self, since: float, had_company: bool) -> bool:
        """Without company, any program that began since is the job's, however it was started."""
        return (
            not all(call.done() for call in _listed(self.calls))
            # A daemon is a library's, which the job merely happened to start.
            or any(thread.is_alive() and not thread.daemon for thread in _listed(self.threads))
            or child_processes.any_since(since, set(self.pids.copy()) if had_company else None)
        )


OWNER: ContextVar[Leftovers] = ContextVar("queen_leftovers")


@functools.cache
def watch() -> None:
    """The standard library does not say who asked for a thread or a program, so its ways in are wrapped."""
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.process import BaseProcess

    for executor in (ThreadPoolExecutor, ProcessPoolExecutor):
        _after(executor, "submit", lambda owner, _, call: owner.calls.add(call))
    _after(subprocess.Popen, "__init__", lambda owner, program, _: owner.pids.append(program.pid))
    _after(BaseProcess, "start", lambda owner, process, _: owner.pids.append(process.pid))
    _after(threading.Thread, "start", lambda owner, thread, _: owner.threads.add(thread))


def _after(cls: type, name: str, note: Callable[[Leftovers, Any, Any], object]) -> None:
    method = getattr(cls, name)

    @functools.wraps(method)
    def noting(self: object, /, *arguments: object, **keywords: object) -> object:
        owner = OWNER.get(None)
        # What a pool starts in order to serve a call is the pool's, and outlives the job.
        mark = OWNER.set(Leftovers())
        try:
            result = method(self, *arguments, **keywords)
        finally:
            OWNER.reset(mark)
        if owner:
            note(owner, self, result)
        return result

    setattr(cls, name, noting)


def _listed(items: WeakSet[Any]) -> list[Any]:
    while True:
        try:
            return list(items)
        except RuntimeError:  # Another thread added one.
            continue
