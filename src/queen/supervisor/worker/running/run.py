"""One try of one job."""

import math
import threading
import time
from contextvars import Context
from typing import TYPE_CHECKING, Any

from queen.supervisor.worker.job import Job
from queen.supervisor.worker.settling.lease import Lease

if TYPE_CHECKING:
    from asyncio import Task

    from queen.supervisor.worker.running.leftovers import Leftovers


class Run:
    # For an async job: what it has started outside the event loop, and its task once it has begun.
    leftovers: "Leftovers | None" = None
    task: "Task[Any] | None" = None

    def __init__(self, lease: Lease, job: Job, context: Context, timeout: float) -> None:
        self.lease, self.job, self.kind, self.context = lease, job, lease.kind, context
        self.thread = threading.get_ident()
        self.started = time.monotonic()
        # When it is taken to be stuck.
        self.deadline = self.started + (timeout or math.inf)
        # How long after its start the master may take the worker to be frozen; 0 for never.
        self.limit = timeout
        # Whichever thread takes this first gives the verdict.
        self.ending = threading.Lock()

    @property
    def is_async(self) -> bool:
        return self.leftovers is not None
