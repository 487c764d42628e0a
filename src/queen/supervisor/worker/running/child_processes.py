"""The processes that jobs have started."""

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

# The system's time of boot, from which a process's age is worked out, is rounded to a second.
AGE_ERROR = 1.1
DYING_SECONDS = 2

# Children from before the worker began, such as the reader of its log that a wrapper script started.
_elders: set[int] = set()


def spare_present_children() -> None:
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb") as children:
        _elders.update(map(int, children.read().split()))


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
            if process.pid not in _elders and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def any_since(moment: float) -> bool:
    """`moment` is on the monotonic clock."""
    since = time.time() - (time.monotonic() - moment) - AGE_ERROR
    return any(process.create_time() >= since for process in find())


def kill_with_worker() -> None:
    own_group = os.getsid(0) == os.getpid() and not _elders
    os.kill(0 if own_group else os.getpid(), signal.SIGKILL)
    os._exit(128 + signal.SIGKILL)  # PID 1 cannot kill itself.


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
