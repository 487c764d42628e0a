"""Which jobs a crew's workers may begin, and how often; docs/reports.md says how workers obey it."""

from typing import NamedTuple

from msgspec import Struct


class GateName(str):
    """Names a file at which workers take turns. Those who are given one name share its turns."""


class Gate(Struct, frozen=True):
    gate: GateName
    # The least seconds between two turns. None gives no turn.
    gap: float | None


class HeldKind(Gate, frozen=True):
    last_gap: float | None
    # For how long Laravel sets a job aside.
    delay: int


class Turns(Struct, frozen=True, omit_defaults=True):
    bell: str
    heard_at: float = 0
    ring_after: dict[str, dict[str, int]] = {}
    held: dict[str, dict[str, HeldKind]] = {}
    limits: dict[str, Gate] = {}
    timers: Gate | None = None
    requeues: Gate | None = None


class Pace(NamedTuple):
    """For a worker that lists no kinds: `gap` between its tries, or `slow` after `streak` misses in a row."""

    gap: float
    streak: int
    slow: float
