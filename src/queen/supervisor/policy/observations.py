"""What the policy is told about the world."""

import signal
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from attrs import frozen
from msgspec import Meta, Struct, field

Activity = Literal["starting", "idle", "busy", "stopping"]
Suspension = Literal["maintenance", "paused"]

SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class QueueId(NamedTuple):
    """One queue of one pool, with all that decides which depth is its own."""

    pool: str
    name: str
    connection: str
    consumer_group: str


@frozen
class Depth:
    """One answer of the broker about one queue. Old brokers give only `pending`."""

    # Unfinished jobs, running ones included.
    pending: int
    # Jobs that no worker has leased.
    waiting: int | None = None
    # Partitions under a lease: one for each running job, on any host.
    leased: int | None = None
    # Partitions with an unfinished job.
    holding: int | None = None
    # Partitions that exist.
    partitions: int | None = None

    @property
    def may_be_leased(self) -> bool:
        return bool(self.pending if self.leased is None else self.leased)

    def __add__(self, other: "Depth") -> "Depth":
        def both(mine: int | None, theirs: int | None) -> int | None:
            return None if mine is None or theirs is None else mine + theirs

        return Depth(
            self.pending + other.pending,
            both(self.waiting, other.waiting),
            both(self.leased, other.leased),
            both(self.holding, other.holding),
            both(self.partitions, other.partitions),
        )


EMPTY = Depth(0, 0, 0, 0, 0)


Count = Annotated[int, Meta(ge=0, lt=10**15)]
Seconds = Annotated[float, Meta(ge=0, lt=1e15)]


class JobInHand(Struct, frozen=True, gc=False):
    name: str = "a job"
    id: str = ""
    queue: str = ""
    attempt: Count = field(default=1, name="try")


class Failure(Struct, frozen=True, gc=False):
    """The failures of the jobs of one name. The rest is of the latest."""

    name: str = "a job"
    count: Count = 1
    id: str = ""
    queue: str = ""
    error: str = ""


class KindReport(Struct, frozen=True, gc=False):
    """One worker's totals for the jobs of one name."""

    name: str = ""
    queue: str = ""
    succeeded: Count = 0
    failed: Count = 0
    put_back: Count = 0
    dead: Count = 0
    missed: Count = 0
    redeemed: Count = 0
    set_aside: Count = 0
    seconds: Seconds = 0
    waits: Count = 0
    waited: Seconds = 0
    succeeded_at: Seconds = 0
    run: tuple[Seconds, ...] = ()
    error: str = ""
    id: str = ""
    endless: bool = False
    running: Annotated[int, Meta(ge=0, le=10_000)] = 0
    running_since: Seconds = 0
    waiting: Count = 0


class Details(Struct, frozen=True, gc=False):
    """A report's second line."""

    v: Literal[1]
    succeeded: Count = 0
    failed: Count = 0
    put_back: Count = 0
    dead: Count = 0
    retries: Count = 0
    retries_failed: Count = 0
    streak: Count = 0
    waits: Count = 0
    waited: Seconds = 0
    running: Count = 0
    running_since: Seconds = 0
    backing_off: Count = 0
    polls: Count = 0
    held: Suspension | None = None
    leaves: bool = False
    wakes: bool = False
    problems: tuple[str, ...] = ()
    # None from a worker that gives only its totals.
    kinds: tuple[KindReport, ...] | None = None
    # Why the worker could not go on.
    fatal: str = ""
    jobs: tuple[JobInHand, ...] = ()
    failures: tuple[Failure, ...] = ()
    queues: dict[str, tuple[Count, Count, Count, Seconds]] = field(default_factory=dict)


NO_DETAILS = Details(1)


class Report(NamedTuple):
    """A worker's own account of itself; docs/reports.md gives the format."""

    activity: Activity
    since: float = 0
    jobs: int = 0
    worked: float = 0
    timeout: float | None = None
    details: Details | None = None


class CpuTime(NamedTuple):
    """A worker's seconds on a core and waiting for one, with those of all that it has started."""

    ran: float
    waited: float


class Telemetry(NamedTuple):
    """What upstream's telemetry says of one queue: its runtime, and the tries since the last reading."""

    runtime: float | None
    # By pid: those that finished, and those of them that failed.
    tries: Mapping[int, tuple[int, int]] = {}


class Inherited(Struct, frozen=True):
    """A worker that the master had before it was upgraded."""

    id: int
    pid: int
    queue: QueueId
    started_at: float
    # None unless it has been told to leave. Such a one may be from an earlier deploy, with its own settings.
    drained_at: float | None
    release: str | None
    timeout: int


@frozen
class Exit:
    """How a worker ended."""

    # As `subprocess` gives it: negative for a signal.
    code: int
    marker: str | None = None
    # It wrote telemetry, which a worker does only after a job.
    left_telemetry: bool = False

    def __str__(self) -> str:
        if self.code >= 0:
            return f"status {self.code}"
        return f"signal {SIGNAL_NAMES.get(-self.code, -self.code)}"


@frozen
class Share:
    """This master's place among the masters that serve one pool."""

    rank: int = 0
    replicas: int = 1

    def of(self, total: int, turn: int = 0) -> int:
        """Our part of `total`. `turn` moves the remainder on, so that it does not always fall to rank 0."""
        whole, remainder = divmod(total, self.replicas)
        return whole + ((self.rank + turn) % self.replicas < remainder)


ALONE = Share()
