"""What the policy asks the edges to do."""

from collections.abc import Callable, Mapping
from typing import Literal

from attrs import field, frozen

from queen.supervisor.policy.events import EventName
from queen.supervisor.policy.launch import Launch
from queen.supervisor.policy.observations import QueueId
from queen.supervisor.policy.turns import Pace, Turns

Level = Literal["info", "warn", "error"]


@frozen
class Start:
    worker: int
    launch: Launch
    # The first that it serves, under which it is listed.
    queue: QueueId
    # Workers with one `version` are told the same turns.
    version: str


@frozen
class SetTurns:
    """It follows each `Start`, and each change."""

    version: str
    turns: Turns
    pace: Pace


@frozen
class Drain:
    """SIGTERM to the worker alone: its lease helper must outlive the job in hand."""

    worker: int
    # Spare its job the signal, if the worker can be asked to leave without one.
    gently: bool = False


@frozen
class Wake:
    """End an idle worker's sleep."""

    worker: int


@frozen
class Kill:
    """SIGKILL to the worker's whole group."""

    worker: int


@frozen
class ReadDepth:
    queue: QueueId


@frozen
class ReadReports:
    """The pass is waiting for these: answer with `reports_read`, and `settle` again."""

    workers: list[int]


@frozen
class ReadCpu:
    """Answer with `cpu_read` at once, or not at all."""

    # By worker.
    pids: Mapping[int, int]


@frozen
class RollEnded:
    fault: str | None = None
    rolled_back: bool = False
    # Of one that succeeded: what its new workers were shown to do.
    proof: str = ""


@frozen
class Note:
    """One line for the operator."""

    level: Level
    event: EventName
    message: str
    fields: Mapping[str, object] = field(factory=dict)


@frozen
class Fault:
    """A mistake in the policy itself. The other pools have been seen to."""

    pool: str
    error: Exception


Action = Start | SetTurns | Drain | Wake | Kill | ReadDepth | ReadReports | ReadCpu | RollEnded | Note | Fault
Emit = Callable[[Action], None]


def about(queue: QueueId, level: Level, event: EventName, message: str, **fields: object) -> Note:
    return Note(level, event, message, {"pool": queue.pool, "queue": queue.name, **fields})
