"""Workers that are alive but unwell, as seen from outside, and those that are well again.

An outdated worker is not held to `memory` or `max_time`: they may be new, and its successor is on the way.
"""

from collections.abc import Iterable

from queen.supervisor.policy.workers.crew import Crew, Worker
from queen.supervisor.policy.workers.roster import Roster, lifetime
from queen.supervisor.policy.workers.troubles import outlives_lease

MIB = 2**20
# A worker enforces its own timeout; we step in only when it has clearly failed to.
FROZEN_MARGIN_SECONDS = 10
# Upstream's readers use the same minute for a worker whose pops fail.
STALL_SECONDS = 60
# A boot may have hung once it has taken this long, and this many times as long as the last. If no worker is
# ready, another joins it.
SLOW_BOOT_SECONDS = 15
SLOW_BOOTS = 3
# It is killed after this long. Each kill in a row doubles that, so that the slowest real boot gets through.
HUNG_BOOT_SECONDS = 120
# One that has said `stopping` for this long is replaced. A quicker exit is left to tell its own cause.
STOPPING_SECONDS = 0.5


def check_crew(crew: Crew, just_read: Iterable[Worker], roster: Roster, grace: int, now: float) -> None:
    settings, workers = crew.settings, crew.staff.running.values()
    if crew.version.circuit.failures and any(_shows_recovery(crew, worker, now) for worker in workers):
        roster.record_recovery(crew)
    for worker in just_read:
        if now - worker.seen.since > 1 and (reason := why_frozen(worker, grace)):
            roster.kill(worker, reason, now)
        elif _is_slow_to_exit(crew, worker):
            roster.replace_stopping(worker, now)
        elif not worker.seen.proven:
            _check_boot(crew, worker, roster, now)
        elif worker.seen.in_hand and (words := outlives_lease(worker)):
            roster.record_incident(worker, "job_outlives_lease", words)
    # Each keeps its memory and its slot, so they may not outnumber the pool.
    for worker in crew.staff.slow_to_exit()[: -max(1, settings.max_processes)]:
        roster.kill(worker, "still exiting, with more such workers than max_processes", now)
    if crew.staff.hung_boots and crew.seen.ready_workers:
        roster.record_boot(crew, hung=False)
    # Laravel leaves at its own --max-time, between jobs. A signal would wake a job that sleeps.
    if settings.max_time and not crew.version.launch.laravel and (crew.graceful or _nothing_leased(crew)):
        for worker in crew.split()[1]:
            if (age := now - worker.started_at) >= lifetime(settings.max_time, worker.id):
                roster.recycle(worker, "age", f"{age:.0f} s old, near max_time ({settings.max_time} s)", now)
    roster.record_stalled(crew, _stalled(crew, now))


def check_memory(crew: Crew, worker: Worker, roster: Roster, now: float) -> None:
    """`memory` limits what a worker allocates; its resident size also holds the interpreter and libraries."""
    memory, resident = crew.settings.memory, worker.seen.resident_bytes or 0
    if worker.drain_cause or crew.is_outdated(worker) or memory is None:
        return
    if resident > max(2 * memory, memory + 64) * MIB and _can_leave_undisturbed(crew, worker):
        roster.recycle(
            worker, "memory", f"{resident // MIB} MiB resident, far past memory ({memory} MiB)", now
        )


def why_frozen(worker: Worker, grace: int) -> str | None:
    """Only time up to the last good read counts: a report that cannot be read says nothing of the worker."""
    report, stuck = worker.seen.report, worker.seen.read_at - worker.seen.since
    if worker.seen.in_hand and 0 < worker.timeout < stuck - FROZEN_MARGIN_SECONDS:
        return f"frozen: in {worker.job_name} for {stuck:.0f} s, past its timeout of {worker.timeout:g} s"
    if report and report.activity == "stopping" and stuck > grace:
        return f"frozen: exiting for {stuck:.0f} s, past shutdown_grace ({grace} s)"
    return None


def needs_a_stand_in(crew: Crew, now: float) -> bool:
    """Whether jobs wait for workers whose boots may all have hung."""
    if not (crew.reporting and crew.staff.running and crew.has_backlog):
        return False
    oldest = next(iter(crew.staff.running.values()))
    slow = now - oldest.started_at >= max(SLOW_BOOT_SECONDS, SLOW_BOOTS * crew.version.program.boot_seconds)
    return slow and not any(worker.seen.proven for worker in crew.staff.running.values())


def _is_slow_to_exit(crew: Crew, worker: Worker) -> bool:
    """One that never booted is given longer, or its successors would fail in a tight loop."""
    seen = worker.seen
    patience = STOPPING_SECONDS if seen.proven else crew.settings.restart_backoff_max
    return (
        seen.report is not None
        and seen.report.activity == "stopping"
        and seen.read_at - seen.since >= patience
    )


def _nothing_leased(crew: Crew) -> bool:
    return all(queue.depth and not queue.depth.may_be_leased for queue in crew.queues)


def _can_leave_undisturbed(crew: Crew, worker: Worker) -> bool:
    """Laravel checks `memory` itself between jobs, so one that may be in a job need not be signalled."""
    asked = worker.seen.details is not None and worker.seen.details.leaves
    return not crew.version.launch.laravel or asked or (_nothing_leased(crew) and not worker.seen.in_hand)


def _check_boot(crew: Crew, worker: Worker, roster: Roster, now: float) -> None:
    bound = max(HUNG_BOOT_SECONDS * 2**crew.staff.hung_boots, SLOW_BOOTS * crew.version.program.boot_seconds)
    if worker.seen.report and (age := worker.seen.read_at - worker.started_at) > bound:
        roster.kill(worker, f"frozen: still starting after {age:.0f} s", now)
        roster.record_boot(crew, hung=True)


def _shows_recovery(crew: Crew, worker: Worker, now: float) -> bool:
    circuit = crew.version.circuit
    stable = worker.seen.jobs > 0 or now - worker.started_at >= crew.settings.stable_after
    return stable and worker.started_at >= circuit.crashed_at and circuit.heeds(worker.id)


def _stalled(crew: Crew, now: float) -> tuple[Worker, ...]:
    """Those that have neither taken a free job for a minute nor been told that there is none."""
    before = now - STALL_SECONDS - (crew.settings.sleep + crew.settings.rest)
    if crew.claimable_since > before or crew.brake.engaged:
        return ()
    return tuple(
        worker
        for worker in crew.staff.running.values()
        if not worker.seen.in_hand
        and max(worker.seen.since, worker.seen.polled_at, worker.started_at) <= before
    )
