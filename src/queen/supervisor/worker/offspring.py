"""The processes that jobs have started."""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

# The system's time of boot, from which a process's age is worked out, is rounded to a second.
AGE_ERROR = 1.1
DYING_SECONDS = 2


def find() -> "list[Process]":
    import psutil  # Slow to import, and most workers never get here.

    me = os.getpid()
    found = set()
    with suppress(psutil.Error, OSError):
        found.update(psutil.Process().children(recursive=True))
        # A master gives each worker a session, where those whose parent has gone can still be found.
        for pid in psutil.pids() if os.getsid(0) == me else ():
            with suppress(psutil.Error, OSError):
                if pid != me and os.getsid(pid) == me:
                    found.add(psutil.Process(pid))
    alive = []
    for process in found:
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def any_since(moment: float) -> bool:
    """`moment` is on the monotonic clock."""
    since = time.time() - (time.monotonic() - moment) - AGE_ERROR
    return any(process.create_time() >= since for process in find())


def kill() -> None:
    """Returns once they are gone."""
    give_up_at = time.monotonic() + DYING_SECONDS
    while (alive := find()) and time.monotonic() < give_up_at:
        # All are stopped first, or a script could start its next step when the one before is killed.
        for act in ("suspend", "kill"):
            for process in alive:
                with suppress(Exception):
                    getattr(process, act)()
        time.sleep(0.005)
