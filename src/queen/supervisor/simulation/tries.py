"""One try of a job, and the ways in which it can end."""

from typing import Literal, NamedTuple

from attrs import define

from queen.supervisor.policy.actions import Start
from queen.supervisor.simulation.queues import Message


class Ending(NamedTuple):
    # A job that is postponed is put back without spending the try. One that kills takes its worker with it.
    how: Literal["succeeded", "failed", "put_back", "postponed", "timed_out", "killed"]
    # None is the job's own runtime.
    after: float | None = None
    # Before the next try. None is the pool's backoff.
    delay: float | None = None
    error: str = ""


SUCCEEDS = Ending("succeeded")


@define(eq=False)
class Try:
    message: Message
    # How its worker was started.
    worker: Start
    began: float
    ending: Ending = SUCCEEDS
    # The work that it needs if nothing slows it, and how far the jobs that share with it were when it began.
    work: float = 0
    progress: float = 0

    @property
    def kind(self) -> str:
        return self.message.job.kind

    @property
    def release(self) -> str | None:
        return self.worker.launch.release
