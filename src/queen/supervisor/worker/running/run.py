"""One try of one job."""

import math
import threading
import time
from typing import TYPE_CHECKING, Any

from queen.supervisor.worker.settling.lease import Lease

if TYPE_CHECKING:
    from asyncio import Task


class Run:
    # Once an async job has begun on the event loop.
    task: "Task[Any] | None" = None
    is_async = False

    def __init__(self, lease: Lease, timeout: float) -> None:
        self.lease, self.job = lease, lease.job
        self.thread = threading.get_ident()
        self.started = time.monotonic()
        # When it is taken to be stuck.
        self.deadline = self.started + (timeout or math.inf)
        # How long after its start the master may take the worker to be frozen; 0 for never.
        self.limit = timeout
        # Whichever thread takes this first gives the verdict.
        self.ending = threading.Lock()
