"""What a master passes to the version that replaces it in `queen-ctl upgrade`, which keeps its process.

Later versions must read this, so a field is only ever added, and with a default. It holds the configuration's
secrets, so it travels in a file that has no name.
"""

import json
import os
import tempfile
from typing import IO, Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from queen.supervisor.config.model import Config
from queen.supervisor.config.source import Source
from queen.supervisor.policy.observations import Depth, Inherited, QueueId

T = TypeVar("T")


class Checked(Struct):
    """The new version's answer to the check. Only that version reads `config` again."""

    program: list[str]
    config: dict[str, Any]
    warnings: tuple[str, ...]


class HeldOutput(Struct):
    """The pipe of a tagged process, and the part of a line that has come through it."""

    fd: int
    pid: int
    tag: tuple[str, str]
    partial: bytes


class HeldServer(Struct):
    pid: int
    requests: int
    events: int
    tagged_pool: str | None
    workers: list[int]


class Refusal(Struct, frozen=True):
    targets: dict[str, str]
    reason: str
    # The pools whose refused workers started just as their old ones did.
    in_place: frozenset[str]


class Handover(Struct):
    format: Literal[1]
    version: str
    source: Source
    # The configuration in force, as written, and the releases that it runs from.
    written: Config
    targets: dict[str, str]

    # The rest is filled in by the master's parts, at the last moment.
    checked: Checked | None = None
    # The lock's descriptor, the instance's id, and the time of its start.
    ownership: tuple[int, str, int] | None = None
    notebook: dict[str, Any] = field(default_factory=dict)
    refusal: Refusal | None = None
    # The queues' incidents that have been announced and go on: code, pool, queue, and when each began.
    incidents: list[tuple[str, str, str, float]] = field(default_factory=list)
    depths: list[tuple[QueueId, Depth]] = field(default_factory=list)
    workers: list[Inherited] = field(default_factory=list)
    # By worker: its report as last read, and the name of the file of turns that it obeys.
    reports: dict[int, bytes] = field(default_factory=dict)
    turns: dict[int, str] = field(default_factory=dict)
    outputs: list[HeldOutput] = field(default_factory=list)
    servers: list[HeldServer] = field(default_factory=list)
    # Its pid, and the pipe whose end would make it stop the workers.
    watchdog: tuple[int, int] | None = None
    file_limit: int | None = None
    # The file whose lock tells the workers that their master lives.
    alive: int | None = None
    control_socket: int | None = None
    http_socket: int | None = None
    descriptors: list[int] = field(default_factory=list)

    def keep(self, fd: int) -> int:
        """Have it stay open in the new version."""
        self.descriptors.append(fd)
        return fd


def encode(value: object) -> bytes:
    # The standard library's JSON, since a setting from the environment need not be valid UTF-8.
    return json.dumps(msgspec.to_builtins(value)).encode()


def decode(content: bytes, shape: type[T]) -> T:
    """Raises ValueError."""
    return msgspec.convert(json.loads(content), shape, str_keys=True)


def as_file(handover: Handover) -> IO[bytes]:
    """In memory where that is possible, so that a full disk is no obstacle."""
    in_memory = hasattr(os, "memfd_create")
    file = open(os.memfd_create("queen-handover"), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(encode(handover))
    file.seek(0)
    return file
