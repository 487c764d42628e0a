"""What a job can know and say."""

import time
from contextvars import ContextVar
from typing import Any, NamedTuple

from queen.supervisor.worker.stop import stop

LONGEST_DELAY = 90 * 86400


class Job(NamedTuple):
    id: str
    queue: str
    partition: str
    # Which try this is, from 1.
    attempt: int
    # In seconds since the epoch, on the broker's clock.
    pushed_at: float | None
    payload: Any
    # What `@job_name` made of the payload.
    name: str = ""

    @property
    def stopping(self) -> bool:
        """True once the worker has been asked to leave."""
        return stop.requested

    @property
    def age(self) -> float | None:
        """Seconds since it was pushed, if the broker said when that was."""
        return None if self.pushed_at is None else max(0.0, time.time() - self.pushed_at)

    def __str__(self) -> str:
        return f"job {_printable(self.id)} of {_printable(self.queue)}"


class _Later(Exception):
    def __init__(self, after: float) -> None:
        if not 0 <= after <= LONGEST_DELAY:
            raise ValueError(f"after must be from 0 to {LONGEST_DELAY} seconds")
        super().__init__(after)
        self.after = float(after)


class Postpone(_Later):
    """Runs the job again in `after` seconds. It is neither a try nor a failure."""

    def __str__(self) -> str:
        return f"postponed by {self.after:g} s"


class Retry(_Later):
    """Ends this try, and asks for the next in `after` seconds. It is a failure if an error led to it."""

    @property
    def reason(self) -> BaseException | None:
        return self.__cause__ or (None if self.__suppress_context__ else self.__context__)

    def __str__(self) -> str:
        return f"asked to be tried again in {self.after:g} s"


class GiveUp(Exception):
    """Dead-letters the job, whatever tries it has left."""


class JobTimeout(Exception):
    """What hooks and the log are given for a job that outran `timeout`."""


CURRENT: ContextVar[Job] = ContextVar("queen_job")


def current_job() -> Job:
    try:
        return CURRENT.get()
    except LookupError:
        raise LookupError("no job of queen-worker is running in this thread or task") from None


def _printable(text: str) -> str:
    """A producer's words must not forge a line of the log."""
    return text if text.isprintable() else repr(text)
