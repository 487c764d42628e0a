"""The part of the status that is about kinds of job: their figures, the brake and a release's probation."""

import math

from queen.supervisor.policy.observed.crew import QueueWork
from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.observed.tries import OTHER, Counts, KindId
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.workers.crew import Crew
from queen.supervisor.policy.workers.turns import tries_per_second
from queen.supervisor.state.documents import Document

LISTED_FAILURES = 5
LISTED_SECONDS = 3600


def kinds_status(crew: Crew, queue: str, now: float, offset: float) -> Document:
    """`offset` turns the policy's time into the wall clock's."""
    kinds, program = crew.seen.kinds.of_queue(queue), crew.version.program
    if not kinds:
        return {"kinds": [], "failures": [], "brake": None}
    named = [kind for kind in kinds if kind.id.name != OTHER]
    listed = [_kind(crew, kind, kind.counts, now, offset) for kind in named]
    if other := crew.seen.kinds.get(KindId(queue, OTHER)):
        # The queue's totals also hold the kinds that have been folded away, or that no report had room for.
        rest = crew.seen.by_queue.get(queue, QueueWork()).counts
        for kind in named:
            rest = rest.since(kind.counts)
        rest = rest._replace(
            seconds=other.counts.seconds, waits=other.counts.waits, waited=other.counts.waited
        )
        listed.append(_kind(crew, other, rest, now, offset))
    if program.reporting and not program.detailed:
        listed = [each | dict.fromkeys(("succeeded", "failed"), 0) for each in listed if each["trouble"]]
    return {"kinds": listed, "failures": _failures(list(kinds), now), "brake": _brake(crew, queue, now)}


def probation_status(policy: Supervision, offset: float) -> Document | None:
    if not (watched := list(policy.probations.values())):
        return None
    first = max(watched, key=lambda each: (bool(each.blamed), each.since))
    return {
        "release": first.release,
        "previous": first.previous,
        "since": round(first.since + offset),
        "unseen": sorted({name for each in watched for name in each.comparison.unseen()}),
        "blamed": sorted({id.name for each in watched for id in each.blamed}),
    }


def rounded(seconds: float | None, digits: int) -> float | None:
    return seconds and round(min(seconds, 1e15), digits)


def _kind(crew: Crew, kind: Kind, counts: Counts, now: float, offset: float) -> Document:
    trouble, held, failure = kind.shown_trouble(now), crew.brake.held.get(kind.id), kind.failure
    return {
        "name": kind.id.name,
        "succeeded": counts.succeeded,
        "failed": counts.failed,
        "put_back": counts.put_back,
        "dead": counts.dead,
        "seconds": rounded(counts.seconds, 3),
        "waits": counts.waits,
        "waited": rounded(counts.waited, 3),
        "runtime_seconds": rounded(kind.runtime.mean, 6),
        "wait_seconds": rounded(kind.wait.mean, 3),
        "running": len(kind.running),
        "error": failure and failure.error,
        "error_id": failure and failure.id,
        "error_at": failure and round(kind.failed_at + offset),
        "trouble": trouble
        and {
            "code": trouble.code,
            "since": round(trouble.since + offset),
            "failed": kind.cost.failed,
            "put_back": kind.cost.put_back,
            "dead": kind.cost.dead,
        },
        "held": held
        and {
            "since": round(held.since + offset),
            "ends_at": round(held.since + crew.settings.max_brake_seconds + offset),
            "waiting": held.waiting,
            "tries_per_second": round(tries_per_second(crew, held, now), 2),
            "mending": held.mending,
        },
    }


def _failures(kinds: list[Kind], now: float) -> list[Document]:
    """Those that fail most."""
    recent = [
        each
        for each in kinds
        if now - each.failed_at < LISTED_SECONDS and (each.counts.failed or each.counts.dead)
    ]
    return [
        {
            "name": kind.failure.name or "a job",
            "count": kind.counts.failed or kind.counts.dead,
            "id": kind.failure.id,
            "error": kind.failure.error,
            "age_seconds": int(now - kind.failed_at),
        }
        for kind in sorted(recent, key=lambda each: (not each.trouble, -each.counts.failed))[:LISTED_FAILURES]
        if kind.failure
    ]


def _brake(crew: Crew, queue: str, now: float) -> Document | None:
    held = [each for id, each in crew.brake.held.items() if id.queue == queue]
    if not held:
        return None
    since = min(each.since for each in held)
    return {
        "seconds": int(now - since),
        "ends_in_seconds": max(0, math.ceil(since + crew.settings.max_brake_seconds - now)),
        "tries_per_second": round(sum(tries_per_second(crew, each, now) for each in held), 2),
    }
