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
elders: set[int] = set()


def spare_present_children() -> None:
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb") as children:
        elders.update(map(int, children.read().split()))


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
            if process.pid not in elders and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def any_since(moment: float, started: set[int] | None) -> bool:
    """`moment` is on the monotonic clock. With `started`, only those count, and what they may have left."""
    if started == set():
        return False
    since = time.time() - (time.monotonic() - moment) - AGE_ERROR
    found = find()
    family = {os.getpid(), *(process.pid for process in found)}
    for process in found:
        with suppress(Exception):  # It has just ended.
            counts = started is None or process.pid in started or process.ppid() not in family
            if counts and process.create_time() >= since:
                return True
    return False


def suspend() -> None:
    for process in find():
        with suppress(Exception):
            process.suspend()


def kill_with_worker() -> None:
    own_group = os.getsid(0) == os.getpid() and not elders
    os.kill(0 if own_group else os.getpid(), signal.SIGKILL)
    os._exit(128 + signal.SIGKILL)  # PID 1 cannot kill itself.


def kill() -> None:
    """Returns once they are gone."""
    give_up_at = time.monotonic() + DYING_SECONDS
    while (alive := find()) and time.monotonic() < give_up_at:
        # All are stopped first, or a script could start its next step when the one before is killed.
        suspend()
        for process in alive:
            with suppress(Exception):
                process.kill()
        time.sleep(0.005)
