"""A worker's scheduling priority, set from outside so that spawned and forked ones are treated alike."""

import os
from collections import deque
from contextlib import suppress

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from queen.supervisor.processes.children import Child
from queen.supervisor.reactor import Timer

# Without CAP_SYS_ADMIN, the kernel allows one change of an autogroup in this time.
AUTOGROUP_SECONDS = 0.1

log = Logger()


class Priorities:
    def __init__(self, clock: IReactorTime) -> None:
        self._ungrouped: deque[tuple[Child, int]] = deque()
        self._again = Timer(clock, self._set_autogroups)
        self._refused: set[tuple[str, int]] = set()

    def apply(self, child: Child, nice: int, pool: str) -> None:
        """A refusal is said once for each pool and value, and the worker runs on as it is."""
        try:
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, child.pid, nice)
                self._ungrouped.append((child, nice))
                self._again.within(0)
                # On Linux that was one thread. This reaches any that it has started since, and its helpers.
                os.setpriority(os.PRIO_PGRP, child.pid, nice)
        except OSError as error:
            if (pool, nice) not in self._refused:
                self._refused.add((pool, nice))
                log.warn(
                    "nice = {nice} was refused ({cause}), so workers keep the master's priority; "
                    "a value below the master's own needs CAP_SYS_NICE or a higher RLIMIT_NICE",
                    event="nice_refused",
                    nice=nice,
                    cause=error.strerror,
                    pool=pool,
                )

    def _set_autogroups(self) -> None:
        """Linux may share the CPU out between sessions first, and each worker has its own."""
        for _ in range(len(self._ungrouped)):
            child, nice = waiting = self._ungrouped.popleft()
            # Any other error means that the worker has gone, or that this kernel has no autogroups.
            with suppress(OSError):
                if child.poll() is None and not _set_autogroup(child.pid, nice):
                    self._ungrouped.append(waiting)
                    self._again.within(AUTOGROUP_SECONDS)
                    return


def _set_autogroup(pid: int, nice: int) -> bool:
    """False if it is too soon. A worker that has only just been forked is still in its server's session."""
    if os.getsid(pid) != pid:
        return False
    with open(f"/proc/{pid}/autogroup", "wb", buffering=0) as file:
        # An unbuffered file answers EAGAIN with None.
        return bool(file.write(b"%d" % nice))
