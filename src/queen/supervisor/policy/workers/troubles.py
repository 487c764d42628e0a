"""What is wrong with a crew's jobs, in an operator's words. Each of these fails the capacity check."""

from collections.abc import Iterator
from typing import NamedTuple

from queen.supervisor.policy.words import count
from queen.supervisor.policy.workers.crew import Crew, Worker


class Trouble(NamedTuple):
    code: str
    text: str


def troubles(crew: Crew, now: float) -> Iterator[Trouble]:
    settings, brake, recent = crew.settings, crew.version.brake, crew.version.program.recent
    if settings.held_back:
        yield Trouble("pool_held_back", settings.held_back)
    if brake.engaged:
        yield Trouble("jobs_failing", f"{braked(crew, now)}{last_error(crew)}")
    elif recent.is_failing(now):
        yield Trouble("jobs_failing", f"{recent.failing_share:.0%} of recent jobs failed{last_error(crew)}")
    if words := orphaned(crew, now):
        yield Trouble("dead_worker_lease", words)
    if words := lost(crew, now):
        yield Trouble("lost_lease", words)
    if crew.seen.oldest_job_seconds > settings.retry_after / 2:
        for worker in crew.staff.running.values():
            if now - worker.seen.since > settings.retry_after / 2 and (words := outlives_lease(worker)):
                yield Trouble("job_outlives_lease", words)
                break


def braked(crew: Crew, now: float) -> str:
    brake = crew.version.brake
    _, left = brake.seconds(crew.settings.max_brake_seconds, now)
    rate = brake.tries_per_second
    pace = f"{rate:.0f} a second" if rate >= 1 else f"1 in {1 / rate:.0f} s"
    if brake.is_mending:
        return (
            f"after many failures, jobs succeed again; the brake allows about {pace}, and lifts if that lasts"
        )
    ending = (
        f"when they succeed, on queen-ctl continue {crew.id.pool}, on a deploy, or after {left:.0f} s more"
    )
    return f"jobs are failing, and the brake holds their tries to about {pace}; it lifts {ending}"


def last_error(crew: Crew) -> str:
    failure = crew.seen.failing_jobs.last
    return f"; last error, in {failure.name}: {failure.error}" if failure else ""


def orphaned(crew: Crew, now: float) -> str | None:
    if not (leases := crew.orphaned_leases(now)):
        return None
    left = max(orphan.until for orphan in crew.staff.orphans.values()) - now
    return (
        f"waiting for the lease of a dead worker on {count(leases, 'partition')}, "
        f"for up to {left:.0f} s more (retry_after = {crew.settings.retry_after})"
    )


def lost(crew: Crew, now: float) -> str | None:
    if not (leases := crew.lost_leases(now)):
        return None
    left = crew.seen.lost_leases.until - now
    return (
        f"waiting on {count(leases, 'partition')} for a lease that was lost in the broker's outage, "
        f"for up to {left:.0f} s more (retry_after = {crew.settings.retry_after})"
    )


def outlives_lease(worker: Worker) -> str | None:
    """Laravel renews no lease unless told to, so the broker gives a long job to a second worker."""
    settings, report = worker.crew.settings, worker.seen.report
    if not (worker.seen.in_hand and report and worker.crew.version.launch.laravel) or settings.lease_renewal:
        return None
    if report.timeout is None or 0 < report.timeout < settings.retry_after:
        return None
    limit = f"may run for {report.timeout:g} s" if report.timeout else "has no timeout"
    return (
        f"{worker.job_name} {limit}, but its lease ends after retry_after = {settings.retry_after} s, "
        "and then it runs a second time; raise retry_after or turn on lease_renewal"
    )
