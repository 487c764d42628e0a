"""A worker's scheduling priority, set from outside so that spawned and forked ones are treated alike."""

import os
from contextlib import suppress

from twisted.logger import Logger

log = Logger()


class Priorities:
    def __init__(self) -> None:
        self._refused: set[tuple[str, int]] = set()

    def apply(self, pid: int, nice: int, pool: str) -> None:
        """A refusal is said once for each pool and value, and the worker runs on as it is."""
        try:
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, pid, nice)
                # On Linux that was one thread. This reaches any that it has started since, and its helpers.
                os.setpriority(os.PRIO_PGRP, pid, nice)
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
