"""The part of a queue's status that upstream does not have: its jobs, its waits, and why it has its size."""

from queen.supervisor.policy.observed.crew import QueueWork
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.contention.bottlenecks import bottleneck_of
from queen.supervisor.policy.sizing.explain import explain
from queen.supervisor.policy.sizing.pool import SizedPool
from queen.supervisor.policy.sizing.size import SizedCrew
from queen.supervisor.policy.sizing.waits import estimated_wait, measured_wait
from queen.supervisor.policy.workers.crew import Crew, Worker
from queen.supervisor.policy.workers.troubles import troubles
from queen.supervisor.state.documents import Document

LISTED_FAILURES = 5


def work_status(pool: SizedPool, crew: SizedCrew, queue: ObservedQueue, running: int, now: float) -> Document:
    decision, first = crew.size.decision, queue.id == crew.id
    busy = crew.seen.busy_workers if crew.reporting else crew.busy(pool.size.share)
    if not crew.reporting and crew.depth and (orphaned := crew.orphaned_leases(now)):
        busy = min(busy, (crew.depth.leased or 0) - orphaned)
    return {
        "strategy": crew.settings.strategy,
        "concurrency": crew.settings.concurrency,
        "busy": min(running, busy),
        "jobs_in_hand": crew.in_hand if first and crew.reporting else None,
        "reporting": crew.reporting,
        "provider": _provider(crew),
        "held": crew.held,
        "release": crew.version.launch.release,
        "boot_seconds": round(crew.version.program.boot_seconds, 3) if crew.reporting else None,
        "job_seconds": round(crew.seen.job_seconds, 3) if first and crew.reporting else None,
        **_outcomes(crew, queue, now),
        "estimated_wait_seconds": _rounded(estimated_wait(pool, crew, queue, now), 3),
        "measured_wait_seconds": _rounded(measured_wait(crew, queue, now), 3),
        "brake": _brake(crew, now),
        "bottleneck": found._asdict() if first and (found := bottleneck_of(pool, crew)) else None,
        "troubles": [trouble._asdict() for trouble in troubles(crew, now)] if first else [],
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


def _outcomes(crew: Crew, queue: ObservedQueue, now: float) -> Document:
    seen, program, name = crew.seen, crew.version.program, queue.id.name
    alone = len(crew.queues) == 1
    if alone:
        tally, runtime = seen.tally, crew.measured_runtime
        jobs = seen.jobs_finished if crew.reporting else tally and tally.succeeded + tally.failed
    else:
        own = seen.by_queue.get(name, QueueWork())
        tally, runtime = seen.tally and own.tally, own.runtime.mean or queue.telemetry_runtime
        jobs = tally and tally.succeeded + tally.failed
    worst = [job for job in seen.failing_jobs.worst(now) if alone or job.latest.queue == name]
    return {
        "jobs": jobs,
        "succeeded": tally and tally.succeeded,
        "failed": tally and tally.failed,
        # Telemetry does not say whether a failure was the job's last.
        "dead": tally.dead if tally and program.detailed else None,
        "runtime_seconds": _rounded(runtime, 6),
        "failures": [
            {
                "name": latest.name,
                "count": failures,
                "id": latest.id,
                "error": latest.error,
                "age_seconds": int(now - at),
            }
            for latest, failures, at in worst[:LISTED_FAILURES]
        ],
    }


def _brake(crew: Crew, now: float) -> Document | None:
    brake = crew.version.brake
    if not brake.engaged:
        return None
    held, left = brake.seconds(crew.settings.max_brake_seconds, now)
    return {
        "seconds": int(held),
        "ends_in_seconds": int(left),
        "tries_per_second": round(brake.tries_per_second, 2),
    }


def _provider(crew: Crew) -> str | None:
    """None for other programs, and until a worker has booted."""
    program = crew.version.program
    unsure = crew.seen.maintenance and not program.reporting
    if crew.version.launch.artisan_command != "queue:work" or not program.booted or unsure:
        return None
    return "current" if program.detailed else "old" if program.reporting else "missing"


def _rounded(seconds: float | None, digits: int) -> float | None:
    return seconds and round(min(seconds, 1e15), digits)
