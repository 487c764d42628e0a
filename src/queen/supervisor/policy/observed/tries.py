"""What is new about each kind of job, from whichever source a worker has."""

import math
from collections.abc import Iterator, Sequence
from operator import add, sub
from typing import NamedTuple

from queen.supervisor.policy.observations import Details, Failure, KindReport

# The name of the one kind of a worker that gives no names, and of all that there is no room for.
UNNAMED = ""
OTHER = "other"
# A report gives the times of this many misses of one run.
LISTED_MISSES = 32
# Totals say in what order tries came, but not when. They are placed this far apart, just before the read.
INSTANT = 1e-6


class KindId(NamedTuple):
    queue: str
    name: str


class Counts(NamedTuple):
    """As docs/reports.md defines them."""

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

    @classmethod
    def of_kind(cls, kind: KindReport) -> "Counts":
        outcomes = kind.succeeded, kind.failed, kind.put_back, kind.dead, kind.missed, kind.redeemed
        return cls(*outcomes, kind.set_aside, kind.seconds, kind.waits, kind.waited)

    @classmethod
    def of_worker(cls, details: Details) -> "Counts":
        missed, redeemed = details.failed - details.retries_failed, details.retries - details.retries_failed
        outcomes = details.succeeded, details.failed, details.put_back, details.dead, missed, redeemed
        return cls(*outcomes, waits=details.waits, waited=details.waited)

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*map(add, self, other))

    def since(self, earlier: "Counts") -> "Counts":
        return Counts(*[more if more > 0 else 0 for more in map(sub, self, earlier)])

    @property
    def tries(self) -> int:
        return self.succeeded + self.failed + self.put_back


class News(NamedTuple):
    """One worker's tries of one kind, since it was last read. The times are those at which tries began."""

    kind: KindId
    counts: Counts
    succeeded_at: float = -math.inf
    # The new misses that came after the worker's last success.
    run: Sequence[float] = ()
    failure: Failure | None = None
    endless: bool = False


def from_kind(id: KindId, kind: KindReport, before: Counts, now: float) -> News:
    new = Counts.of_kind(kind).since(before)
    run = [min(at, now) for at in kind.run[-new.missed :]] if new.missed else []
    if len(run) == LISTED_MISSES:
        run += run[:1] * min(new.missed - len(run), 32 * LISTED_MISSES)
    failure = Failure(kind.name, id=kind.id, error=kind.error) if kind.error and _went_wrong(new) else None
    succeeded_at = min(kind.succeeded_at or now, now) if new.succeeded else -math.inf
    return News(id, new, succeeded_at, run, failure, kind.endless)


def from_totals(queue: str, new: Counts, details: Details, now: float) -> Iterator[News]:
    """Of a worker that lists no kinds."""
    if any(new):
        failure = details.failures[0] if details.failures and _went_wrong(new) else None
        yield _in_order(queue, new, details.streak, failure, now)


def from_telemetry(queue: str, finished: int, failed: int, tries: int, now: float) -> News:
    """It tells neither a retry from a first try nor their order, so jobs are taken to use all their tries."""
    succeeded, missed = max(0, finished - failed), math.ceil(failed / max(tries, 1))
    return _in_order(queue, Counts(succeeded, failed, missed=missed), missed // (succeeded + 1), None, now)


def _in_order(queue: str, new: Counts, streak: int, failure: Failure | None, now: float) -> News:
    run = [now - INSTANT * place for place in range(min(streak, new.missed, 32 * LISTED_MISSES))]
    succeeded_at = now - INSTANT * (len(run) - 0.5) if new.succeeded else -math.inf
    return News(KindId(queue, UNNAMED), new, succeeded_at, run, failure)


def _went_wrong(new: Counts) -> bool:
    return bool(new.failed or new.dead or new.put_back)
