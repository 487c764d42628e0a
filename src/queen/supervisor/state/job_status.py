"""The part of a queue's status that upstream does not have: its jobs, its waits, and why it has its size."""

from collections.abc import Iterator

from queen.supervisor.policy.observed.crew import QueueWork
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.contention.bottlenecks import bottleneck_of
from queen.supervisor.policy.sizing.explain import explain
from queen.supervisor.policy.sizing.oldest_wait import long_wait, oldest_wait
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.sizing.waits import estimated_wait, measured_wait
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.workers.crew import Crew, Worker
from queen.supervisor.policy.workers.troubles import Trouble, kind_troubles, troubles
from queen.supervisor.state.documents import Document
from queen.supervisor.state.kind_status import kinds_status, rounded

NO_LIMIT = "limits.{queue}.per_second has no effect, since these workers write no reports"


def work_status(
    policy: Supervision, crew: SizedCrew, queue: ObservedQueue, running: int, now: float, offset: float
) -> Document:
    """`offset` turns the policy's time into the wall clock's."""
    pool = policy.layout.pools[queue.id.pool]
    decision, first = crew.size.decision, queue.id == crew.id
    busy = crew.seen.busy_workers if crew.reporting else crew.busy
    if not crew.reporting and crew.depth and (orphaned := crew.orphaned_leases(now)):
        busy = max(0, min(busy, (crew.depth.leased or 0) - orphaned))
    return {
        "strategy": crew.settings.strategy,
        "concurrency": crew.settings.concurrency,
        "busy": min(running, busy),
        "jobs_in_hand": crew.in_hand if first and crew.reporting else None,
        "reporting": crew.reporting,
        "provider": _provider(crew),
        "held": crew.suspended,
        "release": crew.version.launch.release,
        "boot_seconds": round(crew.version.program.boot_seconds, 3) if crew.reporting else None,
        "job_seconds": round(crew.seen.job_seconds, 3) if first and crew.reporting else None,
        **_outcomes(crew, queue),
        **kinds_status(crew, queue.id.name, now, offset),
        "oldest_wait_seconds": rounded(oldest_wait(pool, crew, queue, now), 1),
        "estimated_wait_seconds": rounded(estimated_wait(pool, crew, queue, now), 3),
        "measured_wait_seconds": rounded(measured_wait(crew, queue, now), 3),
        "bottleneck": found._asdict() if first and (found := bottleneck_of(pool, crew)) else None,
        "troubles": [trouble._asdict() for trouble in _troubles(policy, crew, queue, now)],
        "problems": _problems(crew, queue),
        "scaling": {
            "target": decision.target if first else 0,
            "bound": decision.reason.name if first else "first_queue",
            **explain(pool, crew, now, queue)._asdict(),
        },
    }


def worker_status(worker: Worker, now: float) -> Document:
    seen, job = worker.seen, worker.seen.job if worker.seen.in_hand else None
    return {
        "pid": worker.pid,
        "state": "draining" if worker.drain_cause else seen.report.activity if seen.report else "running",
        "age_seconds": int(now - worker.started_at),
        "resident_bytes": seen.resident_bytes,
        "jobs": seen.report.jobs if seen.report else None,
        **({"release": release} if (release := worker.crew.version.launch.release) else {}),
        # Thousands of workers must fit in a status, so an idle one has no more keys.
        **({"in_hand": seen.in_hand, "busy_seconds": round(now - seen.since, 1)} if seen.in_hand else {}),
        **({"job": {"name": job.name, "id": job.id, "queue": job.queue, "try": job.attempt}} if job else {}),
    }


def _outcomes(crew: Crew, queue: ObservedQueue) -> Document:
    seen, program = crew.seen, crew.version.program
    counts, own_runtime = seen.by_queue.get(queue.id.name, QueueWork())
    alone, told = len(crew.queues) == 1, bool(seen.by_queue)
    runtime = crew.measured_runtime if alone else own_runtime.mean or queue.telemetry_runtime
    # Telemetry lags by up to nine tries. Beside an exact count of tries, that would make failures look like
    # successes.
    known = told and (program.detailed or not program.reporting)
    return {
        "jobs": seen.jobs_finished if alone and crew.reporting else counts.tries if told else None,
        "succeeded": counts.succeeded if known else None,
        "failed": counts.failed if known else None,
        "put_back": counts.put_back if told and program.takes_turns else None,
        # Telemetry does not say whether a failure was the job's last.
        "dead": counts.dead if told and program.detailed else None,
        "runtime_seconds": rounded(runtime, 6),
    }


def _troubles(policy: Supervision, crew: SizedCrew, queue: ObservedQueue, now: float) -> Iterator[Trouble]:
    yield from kind_troubles(crew, queue.id.name, now)
    if probation := policy.probations.get(crew.staff):
        for id, words in probation.blamed.items():
            if id.queue == queue.id.name:
                yield Trouble("release_blamed", f"{words}; queen-ctl rollback goes back", id.name or None)
    if waited := long_wait(policy.layout.pools[queue.id.pool], crew, queue, now):
        yield waited
    if queue.id == crew.id:
        yield from troubles(crew, now)
        if fault := policy.faults.get(queue.id.pool):
            yield Trouble("master_fault", f"a fault in the master keeps it from managing this pool: {fault}")


def _problems(crew: Crew, queue: ObservedQueue) -> list[str]:
    limits, program = crew.settings.limits.get(queue.id.name), crew.version.program
    unlimited = limits and limits.per_second and program.booted and not program.detailed
    return [*crew.seen.problems, *([NO_LIMIT.format(queue=queue.id.name)] if unlimited else [])]


def _provider(crew: Crew) -> str | None:
    """None for other programs, and until a worker has booted."""
    program = crew.version.program
    unsure = crew.seen.maintenance and not program.reporting
    if crew.version.launch.artisan_command != "queue:work" or not program.booted or unsure:
        return None
    return "current" if program.detailed else "old" if program.reporting else "missing"
