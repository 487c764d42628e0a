"""What can happen, as the history and the webhook name it."""

from typing import Literal, NamedTuple, get_args

from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.events import Refusal, is_kept


class Cause(NamedTuple):
    code: str
    title: str
    kind: Literal["incident", "deploy", "notice"] = "incident"
    # The verdicts' issues that show it.
    signs: tuple[str, ...] = ()
    # It is an incident once it has been seen for this long. None for one that is over at once.
    onset: float | None = None
    # Whether those that come close together are one.
    merges: bool = True

    @property
    def is_news(self) -> bool:
        # Whoever was told that a release is blamed should hear that it has been undone.
        return self.kind == "incident" or self.code == "rollback"


def _lasting(code: str, title: str, onset: float = 0, *signs: str) -> Cause:
    return Cause(code, title, "incident", signs or (code,), onset)


# Each may bring on those after it, so a queue's first is its cause.
LASTING = (
    _lasting("pool_held_back", "A pool may not start"),
    _lasting("pool_fault", "The master cannot manage a pool", 0, "master_fault"),
    _lasting("depth_unknown", "The broker gives no depth", 5, "queue_depth_unavailable"),
    _lasting("workers_crashing", "Workers are crashing", 5, "worker_restart_circuit_unhealthy"),
    _lasting("not_consuming", "Workers take no jobs", 0, "pool_not_consuming", "pool_worker_not_consuming"),
    _lasting("no_workers", "No worker is running", 30, "pool_zero_capacity"),
    _lasting("dead_worker_lease", "Jobs wait for a dead worker", 5),
    _lasting("lost_lease", "Jobs wait for a lost lease", 5),
    _lasting("job_outlives_lease", "A job may run twice"),
    _lasting("jobs_slowed", "Jobs are slowed to what a service admits"),
    _lasting("long_wait", "Jobs wait long"),
)
# A kind of job has these, and not a queue.
OF_KINDS = {
    cause.code: cause
    for cause in (
        _lasting("jobs_failing", "Jobs are failing"),
        _lasting("jobs_hanging", "Jobs are hanging"),
        _lasting("jobs_put_back", "Jobs are only being put back"),
    )
}
# States that are no fault, by their key in a queue's status.
STATES = (
    Cause("bottleneck", "More workers would not help", "notice", onset=0),
    Cause("held", "The application holds its jobs back", "notice", onset=0),
)
# These are over at once.
SINGLE = {
    cause.code: cause
    for cause in (
        Cause("jobs_dead", "Jobs failed for good"),
        Cause("jobs_dying", "More jobs than usual fail for good"),
        Cause("forced_kill", "A worker was killed"),
        Cause("died_in_job", "A worker died in a job"),
        Cause("job_timed_out", "A job passed its timeout", "notice"),
        Cause("worker_problem", "A worker cannot do its part", merges=False),
        Cause("master_died", "The last master died"),
        Cause("master_fault", "The master is in trouble"),
        # Workers are spawned instead, so no job is held up.
        Cause("prefork_failed", "A fork server failed", "notice"),
        Cause("orders_stand", "A new master keeps earlier orders", merges=False),
        Cause("deploy_refused", "A deploy was refused", merges=False),
        Cause("release_blamed", "A release breaks jobs", merges=False),
        Cause("release_proven", "A release has proved itself", "notice", merges=False),
        Cause("brake_engaged", "The brake holds jobs", "notice", merges=False),
        Cause("brake_lifted", "The brake was lifted", "notice", merges=False),
        Cause("brake_expired", "The brake has run out", merges=False),
        Cause("reload", "Reloaded", "deploy", merges=False),
        Cause("restart", "Restarted", "deploy", merges=False),
        Cause("scale", "Scaled", "deploy", merges=False),
        Cause("deploy", "Deployed when the link moved", "deploy", merges=False),
        Cause("rollback", "Rolled back", "deploy", merges=False),
        Cause("upgrade", "The master was upgraded", "deploy", merges=False),
        Cause("started", "The master started", "notice", merges=False),
        Cause("pause", "Paused", "notice", merges=False),
        Cause("continue", "Continued", "notice", merges=False),
        Cause("terminate", "The master was stopped", "notice", merges=False),
    )
}
TITLES = {cause.code: cause.title for cause in (*LASTING, *OF_KINDS.values(), *STATES, *SINGLE.values())}
# The notes whose event is not the code of their cause.
CODES = {
    **dict.fromkeys(get_args(Refusal), "deploy_refused"),
    **dict.fromkeys(("state_failed", "status_write_failed", "watchdog_failed"), "master_fault"),
}
EXITS = {"job": "died_in_job", "timeout": "job_timed_out"}


def cause_of(note: Note) -> Cause | None:
    """None for what is routine."""
    if note.event == "exit":
        return SINGLE.get(EXITS.get(str(note.fields.get("cause")), ""))
    if note.event == "brake_lifted" and note.level != "info":
        return SINGLE["brake_expired"]
    return SINGLE[CODES.get(note.event, note.event)] if is_kept(note.event) else None
