"""One record for each kind of job, with totals since the worker began. There is no I/O."""

from typing import NamedTuple

import msgspec

from queen.supervisor.worker.job import Job
from queen.supervisor.worker.taking.turns import OTHER

MOST_KINDS = 256
MOST_LISTED = 24
LONGEST_RUN = 32
LONGEST_NAME = 128
LONGEST_ERROR = 300


class Outcome(NamedTuple):
    """A try has succeeded, failed or been put back. A job that is dead without running has done none."""

    succeeded: bool = False
    failed: bool = False
    put_back: bool = False
    dead: bool = False
    # The job's first failure, or its first try put back: each job is evidence of an outage only once.
    missed: bool = False
    # "Type: message".
    error: str = ""


SUCCESS = Outcome(succeeded=True)


class Kind(msgspec.Struct, omit_defaults=True, gc=False):
    """As the report has it."""

    name: str
    queue: str
    succeeded: int = 0
    failed: int = 0
    put_back: int = 0
    dead: int = 0
    missed: int = 0
    redeemed: int = 0
    set_aside: int = 0
    seconds: float = 0
    waits: int = 0
    waited: float = 0
    succeeded_at: float = 0
    run: list[float] = []
    error: str = ""
    id: str = ""
    endless: bool = False
    running: int = 0
    running_since: float = 0
    waiting: int = 0

    def add(self, job: Job, outcome: Outcome, began: float, runtime: float) -> None:
        if outcome.succeeded:
            self.succeeded += 1
            self.redeemed += job.attempt > 1
            self.seconds += runtime
            # A try that was already running when others missed says nothing of them.
            if began > self.succeeded_at:
                self.succeeded_at = began
                if self.run:
                    self.run = [each for each in self.run if each > began]
            return
        self.failed += outcome.failed
        self.put_back += outcome.put_back
        self.dead += outcome.dead
        self.missed += outcome.missed
        self.seconds += runtime * outcome.failed
        if outcome.missed and began > self.succeeded_at:
            self.run = sorted([*self.run, round(began, 3)])[-LONGEST_RUN:]
        if outcome.error:
            self.error, self.id = outcome.error[:LONGEST_ERROR], job.id[:LONGEST_NAME]


class Kinds:
    def __init__(self, endless: bool) -> None:
        self._endless = endless
        # The most lately active is last.
        self._kinds: dict[tuple[str, str], Kind] = {}

    def name_of(self, job: Job) -> str:
        """The name under which it is counted."""
        if (job.queue, job.name) not in self._kinds:
            return self.touch(job.queue, job.name if len(self._kinds) < MOST_KINDS else OTHER).name
        return job.name

    def touch(self, queue: str, name: str) -> Kind:
        kind = self._kinds.pop((queue, name), None) or Kind(name, queue, endless=self._endless)
        self._kinds[queue, name] = kind
        return kind

    def latest(self) -> list[Kind]:
        return list(self._kinds.values())[: -MOST_LISTED - 1 : -1]
