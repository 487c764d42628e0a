"""Obeys the master's turns file, which says which kinds of job are held and which queues are limited."""

import fcntl
import math
import os
import time
from contextlib import suppress

import msgspec

FRESH_SECONDS = 0.02
GATE_BYTES = 32
BUSY_GATE_SECONDS = 0.001
ANSWER_SECONDS = 0.5
LISTEN_SECONDS = 0.002
# A limited queue's job is taken from the broker this long before it could begin.
LEAD_SECONDS = 0.1
# The name under which kinds beyond the report's bound are counted. It is never held.
OTHER = "other"


class _Gate(msgspec.Struct):
    gate: str
    gap: float | None = None
    last_gap: float | None = None


class _Orders(msgspec.Struct):
    bell: str = ""
    heard_at: float = 0
    ring_after: dict[str, dict[str, int]] = {}
    held: dict[str, dict[str, _Gate]] = {}
    limits: dict[str, _Gate] = {}


_decode = msgspec.json.Decoder(_Orders).decode


class Turns:
    def __init__(self, path: str | None, bell_path: str | None) -> None:
        self._path, self._bell_path = path, bell_path
        self._orders, self._line = _Orders(), b""
        self._stale_at = 0 if path else math.inf
        # The latest turn that we know of at each gate. One that is shut by that need not be opened.
        self._taken_at: dict[str, float] = {}

    def holds(self, queue: str, kind: str) -> bool:
        return kind != OTHER and kind in self._read().held.get(queue, ())

    def governs(self, queue: str, kind: str) -> bool:
        return self.holds(queue, kind) or queue in self._orders.limits

    def wait_for_turn(self, queue: str, kind: str, is_last: bool) -> float:
        return max((self._wait(*gate, take=False) for gate in self._gates(queue, kind, is_last)), default=0)

    def take_turn(self, queue: str, kind: str, is_last: bool) -> float:
        gates = self._gates(queue, kind, is_last)
        if len(gates) > 1 and (wait := self.wait_for_turn(queue, kind, is_last)):
            return wait
        for gate, gap in gates:
            if wait := self._wait(gate, gap, take=True):
                return wait
        return 0

    def is_limited(self, queue: str) -> bool:
        return queue in self._read().limits

    def wait_to_pop(self, queue: str, in_hand: int) -> float:
        """Under a limit, until a job that joined those in hand could begin soon."""
        if not (limit := self._orders.limits.get(queue)) or limit.gap == 0:
            return 0
        gap = math.inf if limit.gap is None else limit.gap
        if in_hand and in_hand * gap >= LEAD_SECONDS:
            return min(gap, LEAD_SECONDS)
        if gap <= 2 * LEAD_SECONDS:
            return 0
        # Without a gate of their own, all the workers would take a job for the same turn.
        wait = self._wait(limit.gate, gap - LEAD_SECONDS, take=False)
        return wait or self._wait(f"{limit.gate}.pop", 2 * LEAD_SECONDS, take=True)

    def must_ring(self, queue: str, kind: str, misses: int) -> bool:
        enough = self._read().ring_after.get(queue, {}).get(kind, 1)
        return bool(self._orders.bell) and misses >= enough and not self.holds(queue, kind)

    def ring(self) -> None:
        """Have the master read the report that was just written, and wait for what it makes of it."""
        rang_at = time.monotonic()
        with suppress(OSError):
            bell = os.open(self._bell_path or "", os.O_RDWR | os.O_NONBLOCK)
            try:
                os.write(bell, f"{self._orders.bell}\n".encode())
            finally:
                os.close(bell)
            while self._orders.heard_at <= rang_at and time.monotonic() < rang_at + ANSWER_SECONDS:
                time.sleep(LISTEN_SECONDS)
                self._load()

    def _gates(self, queue: str, kind: str, is_last: bool) -> list[tuple[str, float | None]]:
        orders, gates = self._read(), []
        if orders.held and kind != OTHER and (hold := orders.held.get(queue, {}).get(kind)):
            gates.append((hold.gate, hold.last_gap if is_last else hold.gap))
        if orders.limits and (limit := orders.limits.get(queue)):
            gates.append((limit.gate, limit.gap))
        return gates

    def _wait(self, path: str, gap: float | None, take: bool) -> float:
        if gap is None:
            return math.inf
        if (wait := self._left(path, gap)) > 0:
            return wait
        try:
            with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb", 0) as gate:
                if take:
                    fcntl.flock(gate, fcntl.LOCK_EX | fcntl.LOCK_NB)
                try:
                    with suppress(ValueError):
                        # A later time is from before the host was restarted.
                        if self._taken_at.get(path, 0) < (at := float(gate.read(GATE_BYTES))) <= _soon():
                            self._taken_at[path] = at
                    if (wait := self._left(path, gap)) > 0:
                        return wait
                    if take:
                        os.pwrite(gate.fileno(), (b"%.6f" % time.monotonic()).ljust(GATE_BYTES), 0)
                finally:
                    fcntl.flock(gate, fcntl.LOCK_UN)  # A child that a job forks now would keep it.
        except BlockingIOError:
            return BUSY_GATE_SECONDS
        except OSError:
            pass  # Our own last turn stands in for the file.
        if take:
            self._taken_at[path] = time.monotonic()
        return 0

    def _left(self, path: str, gap: float) -> float:
        return self._taken_at.get(path, -math.inf) + gap - time.monotonic()

    def _read(self) -> _Orders:
        if time.monotonic() >= self._stale_at:
            self._load()
        return self._orders

    def _load(self) -> None:
        self._stale_at = time.monotonic() + FRESH_SECONDS
        with suppress(OSError, ValueError), open(self._path or "", "rb") as file:
            if (line := file.readline()) != self._line:
                self._orders, self._line = _decode(line), line


def _soon() -> float:
    return time.monotonic() + 1
