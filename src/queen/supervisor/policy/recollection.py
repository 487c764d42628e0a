"""What a master passes on about its jobs: to the next master, and to the others of its fleet.

Times here are on the wall clock, which is `offset` ahead of the policy's.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from queen.supervisor.policy.deploys.layout import Layout
from queen.supervisor.policy.deploys.probation import Probation, ProbationRecord
from queen.supervisor.policy.observations import Failure, Seconds
from queen.supervisor.policy.observed.kinds import KindTrouble, TroubleCode
from queen.supervisor.policy.observed.tries import KindId
from queen.supervisor.policy.observed.usual import Usual
from queen.supervisor.policy.sizing.contention.trials import Found
from queen.supervisor.policy.workers.crew import Staff

# So that what is stored seldom changes.
SUCCESS_PRECISION_SECONDS = 600


class TroubleRecord(Struct, frozen=True):
    pool: str
    queue: str
    name: str
    code: TroubleCode
    since: float
    error: str = ""
    # The operator, or `max_brake_seconds`, has ended its hold.
    let_go: bool = False


class UsualRecord(Struct, frozen=True):
    pool: str
    queue: str
    name: str
    succeeded: Seconds
    missed: Seconds
    succeeded_at: float


class BottleneckRecord(Struct, frozen=True):
    pool: str
    queue: str
    found: Found


class Recollection(Struct, frozen=True):
    troubles: tuple[TroubleRecord, ...] = ()
    usuals: tuple[UsualRecord, ...] = ()
    probations: tuple[ProbationRecord, ...] = ()
    bottlenecks: tuple[BottleneckRecord, ...] = ()


def troubles_of(layout: Layout, offset: float) -> Iterator[TroubleRecord]:
    """Only those that it has seen itself, or a fleet would keep them going round."""
    for crew in layout.crews.values():
        for kind in crew.seen.kinds.troubled:
            if (trouble := kind.trouble) and not trouble.hearsay:
                error, since = kind.failure.error if kind.failure else "", round(trouble.since + offset)
                yield TroubleRecord(
                    crew.id.pool, *kind.id, trouble.code, since, error, kind.id in crew.brake.excused
                )


def recollection_of(layout: Layout, probations: Mapping[Staff, Probation], offset: float) -> Recollection:
    usuals = [
        UsualRecord(
            crew.id.pool,
            *kind.id,
            round(kind.usual.succeeded, -1) or 1,
            round(kind.usual.missed),
            (kind.succeeded_at + offset) // SUCCESS_PRECISION_SECONDS * SUCCESS_PRECISION_SECONDS,
        )
        for crew in layout.crews.values()
        for kind in crew.seen.kinds
        if kind.succeeded_at + offset > 0
    ]
    watched = [
        ProbationRecord(
            *layout.crews[staff].id[:2],
            each.release,
            each.previous,
            round(each.since + offset),
            tuple(each.comparison.unseen()),
            {id.name: words for id, words in each.blamed.items()},
        )
        for staff, each in probations.items()
        if staff in layout.crews
    ]
    crews = layout.crews.values()
    found = [BottleneckRecord(*c.id[:2], each) for c in crews if (each := c.contended.trials.found)]
    return Recollection(tuple(troubles_of(layout, offset)), tuple(usuals), tuple(watched), tuple(found))


def recall_usuals(layout: Layout, records: Iterable[UsualRecord], offset: float, now: float) -> None:
    for each in records:
        if crew := layout.crew_serving(each.pool, each.queue):
            kind = crew.seen.kinds.admit(KindId(each.queue, each.name), urgent=False, now=now)
            kind.recall(Usual(max(1, each.succeeded), each.missed), min(now, each.succeeded_at - offset))


def adopt_troubles(
    layout: Layout, records: Iterable[TroubleRecord], offset: float, now: float, *, hearsay: bool
) -> None:
    for each in records:
        if crew := layout.crew_serving(each.pool, each.queue):
            kind = crew.seen.kinds.admit(KindId(each.queue, each.name), urgent=True, now=now)
            failure = Failure(each.name, error=each.error) if each.error else None
            kind.adopt(KindTrouble(each.code, min(now, each.since - offset), hearsay), failure, now)
            if each.let_go and kind.trouble:
                crew.brake.let_go(kind.id, now)


def hear_of_troubles(
    layout: Layout, pool: str, records: Collection[TroubleRecord], offset: float, now: float
) -> None:
    """One that only others had seen ends when none of them has it any more."""
    standing = {KindId(each.queue, each.name) for each in records}
    for crew in layout.crews_of(pool):
        for kind in crew.seen.kinds.troubled:
            if kind.id not in standing:
                kind.drop_hearsay()
    adopt_troubles(layout, (replace(each, pool=pool) for each in records), offset, now, hearsay=True)
