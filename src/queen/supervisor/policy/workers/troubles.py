"""What is wrong with a crew's jobs, in an operator's words. Each of these fails the capacity check."""

from collections.abc import Iterator
from typing import NamedTuple

from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.observed.tries import OTHER
from queen.supervisor.policy.words import count, duration, listed
from queen.supervisor.policy.workers.crew import Crew, Worker

# A service that refuses a few calls for less than this is not worth a word.
SLOWED_SECONDS = 5


class Trouble(NamedTuple):
    code: str
    text: str
    kind: str | None = None


def kind_troubles(crew: Crew, queue: str, now: float) -> Iterator[Trouble]:
    for kind in crew.seen.kinds.troubled:
        if kind.id.queue == queue and (trouble := kind.shown_trouble(now)):
            yield Trouble(f"jobs_{trouble.code}", in_trouble(crew, kind, now), kind.id.name or None)
    for id, held in crew.brake.held.items():
        slowed = held.admission.binds and held.admission.made_wait and now - held.since >= SLOWED_SECONDS
        if slowed and id.queue == queue and not held.kind.shown_trouble(now):
            yield Trouble("jobs_slowed", slowed_down(crew, held.kind), id.name or None)


def troubles(crew: Crew, now: float) -> Iterator[Trouble]:
    settings = crew.settings
    if settings.held_back:
        yield Trouble("pool_held_back", settings.held_back)
    yield from idle_leases(crew, now)
    if crew.seen.oldest_job_seconds > settings.retry_after / 2:
        for worker in crew.staff.running.values():
            if now - worker.seen.since > settings.retry_after / 2 and (words := outlives_lease(worker)):
                yield Trouble("job_outlives_lease", words)
                break


def jobs_of(kind: Kind) -> str:
    return {"": "jobs", OTHER: "jobs of other kinds"}.get(kind.id.name) or f"{kind.id.name} jobs"


def in_trouble(crew: Crew, kind: Kind, now: float) -> str:
    if kind.trouble is None:
        return slowed_down(crew, kind)
    what = {
        "failing": "are failing",
        "put_back": "are only being put back",
        "hanging": "run far longer than usual, and none has succeeded since",
    }[kind.trouble.code]
    cost = f" ({kind.cost.dead} failed for good)" if kind.cost.dead else ""
    words = f"{jobs_of(kind)} {what}{cost}"
    if held := crew.brake.held.get(kind.id):
        left = duration(max(0, held.since + crew.settings.max_brake_seconds - now))
        ending = f"until one succeeds, until queen-ctl continue {crew.id.pool}, or for {left} more"
        words += f"; the brake holds {'their last tries' if held.only_paces else 'them'} {ending}"
    return words + (last_error(kind) if kind.failed_at >= kind.trouble.since else "")


def slowed_down(crew: Crew, kind: Kind) -> str:
    return (
        f"{jobs_of(kind)} are often refused, as by a service with a limit; the brake slows them to what it "
        f"admits until none waits, or until queen-ctl continue {crew.id.pool}"
    )


def braked(crew: Crew) -> str:
    held = crew.brake.held.values()
    return f"the brake holds {listed([jobs_of(each.kind) for each in held if not each.only_paces])}"


def last_error(kind: Kind | None) -> str:
    if kind is None or (failure := kind.failure) is None:
        return ""
    where = f", in {failure.name}" if failure.name and failure.name != kind.id.name else ""
    return f"; last error{where}: {failure.error}"


def idle_leases(crew: Crew, now: float) -> Iterator[Trouble]:
    """Those that block their partitions though no worker has their jobs."""

    def lasting(until: float) -> str:
        return f"for up to {until - now:.0f} s more (retry_after = {crew.settings.retry_after})"

    if leases := crew.orphaned_leases(now):
        words = f"waiting for the lease of a dead worker on {count(leases, 'partition')}"
        until = max(orphan.until for orphan in crew.staff.orphans.values())
        yield Trouble("dead_worker_lease", f"{words}, {lasting(until)}")
    if leases := crew.lost_leases(now):
        words = f"waiting on {count(leases, 'partition')} for a lease that was lost in the broker's outage"
        yield Trouble("lost_lease", f"{words}, {lasting(crew.seen.lost_leases.until)}")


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
