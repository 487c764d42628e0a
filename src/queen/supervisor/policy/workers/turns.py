"""From a crew's brake and limits to what its workers are told."""

import math

from queen.supervisor.policy.actions import SetTurns
from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.observed.usual import Usual
from queen.supervisor.policy.turns import Gate, GateName, HeldKind, Pace, Turns
from queen.supervisor.policy.workers.brake import KindBrake
from queen.supervisor.policy.workers.crew import Crew, Version

# Laravel sets a job aside on a timer. The broker allows the whole application 100 such writes a second, and a
# fleet takes at most this many. Where no other kind is waiting to get by, taking jobs slowly is enough.
TIMERS_PER_SECOND = 20
UNHURRIED_TIMERS_PER_SECOND = 2
# Jobs come round again at about this part of that rate. The rest clears held jobs out of the queue.
RETURNING_PART = 0.45
# Past that, a job goes to the back of its partition, which draws on no allowance but does cost a write.
REQUEUES_PER_SECOND = 150
# A try begins a moment after its turn, and those moments differ.
LIMIT_MARGIN = 1.01
# A worker that lists no kinds slows itself to one try in this long after a run of failures.
SLOW_SECONDS = 1


def of(crew: Crew, version: Version, heard_at: float, now: float) -> SetTurns:
    armed, workers = crew.settings.max_brake_seconds > 0, max(1, crew.staff.versions[version])
    limits = {
        queue: Gate(
            GateName(f"limit {crew.settings.connection} {queue}"),
            LIMIT_MARGIN * crew.share.replicas / each.per_second,
        )
        for queue, each in crew.settings.limits.items()
        if each.per_second and queue in crew.queue_names
    }
    ring_after: dict[str, dict[str, int]] = {}
    for kind in crew.seen.kinds:
        if (misses := _ring_after(kind, armed=armed and kind.id not in crew.brake.excused)) > 1:
            ring_after.setdefault(kind.id.queue, {})[kind.id.name] = misses
    held: dict[str, dict[str, HeldKind]] = {}
    for id, each in crew.brake.held.items():
        # New code has turns of its own, so that it gets to show whether it is the cure.
        held.setdefault(id.queue, {})[id.name] = HeldKind(
            GateName(f"kind {version.key} {id.queue} {id.name}"),
            _rounded(each.gap(most_at_once(crew), now)),
            _rounded(each.last_gap(most_at_once(crew), crew.settings.tries, now)),
            delay(crew, each, now),
        )
    timers = requeues = None
    if held:
        timers = Gate(GateName("timers"), 1 / timers_per_second(crew, now))
        requeues = Gate(
            GateName("requeues"), crew.share.replicas / REQUEUES_PER_SECOND if crew.others_flow(now) else None
        )

    gap = max([blind_gap(crew, now), *(each.gap or 0 for each in limits.values())])
    usual = max((kind.usual for kind in crew.seen.kinds), key=lambda each: each.share, default=Usual())
    slow = SLOW_SECONDS if armed and not crew.brake.excused else 0
    pace = (
        Pace(0, 0, 0)
        if version.program.takes_turns
        else Pace(_rounded(workers * gap) or 0, usual.patience(), slow)
    )
    return SetTurns(
        version.key, Turns(version.key, heard_at, ring_after, held, limits, timers, requeues), pace
    )


def blind_gap(crew: Crew, now: float) -> float:
    return max((each.blind_gap(now) for each in crew.brake.held.values()), default=0)


def tries_per_second(crew: Crew, held: KindBrake, now: float) -> float:
    if not crew.version.program.takes_turns:
        return 1 / held.blind_gap(now)
    gap = held.gap(most_at_once(crew), now)
    return 0 if gap is None else 1 / gap if gap else held.kind.per_second


def most_at_once(crew: Crew) -> int:
    """Probes that hang leave half of the pool to the other kinds."""
    settings = crew.settings
    workers = settings.processes if settings.balance == "simple" else settings.max_processes
    return max(1, workers * settings.concurrency // 2)


def timers_per_second(crew: Crew, now: float) -> float:
    return (TIMERS_PER_SECOND if crew.others_flow(now) else UNHURRIED_TIMERS_PER_SECOND) / crew.share.replicas


def delay(crew: Crew, held: KindBrake, now: float) -> int:
    """Long enough that the jobs come round no faster than they can be set aside again."""
    if held.mending:
        return 1 + round(held.on_timers / (TIMERS_PER_SECOND / crew.share.replicas))
    jobs = sum(each.on_timers for each in crew.brake.held.values())
    coming_round = jobs / (RETURNING_PART * TIMERS_PER_SECOND / crew.share.replicas)
    return math.ceil(max(1, coming_round, (now - held.probing_since) / 10))


def _ring_after(kind: Kind, *, armed: bool) -> int:
    """The shortest run that chance gives less than once a second. Each ring costs a worker a moment."""
    if not armed:
        return 2**30
    share = kind.usual.share
    if kind.per_second * share <= 1:
        return 1
    return min(math.ceil(math.log(kind.per_second) / -math.log(share)), kind.usual.patience())


def _rounded(seconds: float | None) -> float | None:
    """So that the file is not rewritten for every slight change."""
    return seconds and float(f"{seconds:.2g}")
