"""What the policy asks the edges to do."""

from collections.abc import Mapping
from typing import Literal

from attrs import field, frozen

from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.worker import Worker

Level = Literal["info", "warn", "error"]


@frozen
class Start:
    worker: Worker


@frozen
class Drain:
    """SIGTERM to the worker alone: its lease helper must outlive the job in hand."""

    worker: Worker


@frozen
class Kill:
    """SIGKILL to the worker's whole group."""

    worker: Worker


@frozen
class ReadDepth:
    lane: Lane


@frozen
class RollEnded:
    fault: str | None = None
    rolled_back: bool = False


@frozen
class Note:
    """One line for the operator."""

    level: Level
    event: str
    message: str
    fields: Mapping[str, object] = field(factory=dict)


Action = Start | Drain | Kill | ReadDepth | RollEnded | Note


def about_lane(lane: Lane, level: Level, event: str, message: str, **fields: object) -> Note:
    return Note(level, event, message, {"pool": lane.pool.name, "queue": lane.queue, **fields})


def about_worker(worker: Worker, level: Level, event: str, message: str, **fields: object) -> Note:
    return about_lane(worker.lane, level, event, message, pid=worker.pid, **fields)
