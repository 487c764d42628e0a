"""The closed set of what a `Note` can be about. Each name is also the `event` of its line in the log."""

from typing import Literal, TypeGuard, cast, get_args

Deploy = Literal["reload", "restart", "scale", "deploy", "rollback", "upgrade"]
Refusal = Literal[
    "reload_failed", "restart_failed", "scale_failed", "deploy_failed", "rollback_failed", "upgrade_failed"
]
Order = Literal["pause", "continue", "terminate"]
# The history must say what it makes of each of these, in `history/causes.py`.
Kept = Literal[
    Deploy,
    Refusal,
    Order,
    "started",
    "orders_stand",
    "master_died",
    "state_failed",
    "status_write_failed",
    "watchdog_failed",
    "prefork_failed",
    "exit",
    "forced_kill",
    "worker_problem",
    "brake_engaged",
    "brake_lifted",
    "release_blamed",
    "release_proven",
]
# These are routine, or else the status shows them for as long as they last, and the history reads them there.
OnlyLogged = Literal[
    "resize",
    "capped",
    "bottleneck",
    "recycle",
    "recovered",
    "depth_unknown",
    "depth_recovered",
    "not_consuming",
    "consuming",
    "job_outlives_lease",
]
EventName = Literal[Kept, OnlyLogged]


def refusal_of(deploy: Deploy) -> Refusal:
    return cast(Refusal, f"{deploy}_failed")


def is_kept(event: EventName) -> TypeGuard[Kept]:
    return event in get_args(Kept)
