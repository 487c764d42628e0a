"""The order in which waiting jobs get their tries. There is no I/O.

Thousands may wait. Those that wait for the same thing share a line, and only its head is ever looked at.
"""

import heapq
import itertools
import math
from collections import Counter, OrderedDict, defaultdict
from typing import NamedTuple

from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.record import Suspicion
from queen.supervisor.worker.taking.turns import Turns


class Line(NamedTuple):
    queue: str
    kind: str
    tries: int
    is_last: bool
    suspicion: Suspicion


class WaitingJobs:
    def __init__(self, gates: Turns) -> None:
        self.count, self._gates = 0, gates
        self._line_of: dict[Lease, Line] = {}
        self._later: list[tuple[float, int, Lease]] = []
        self._lines = defaultdict[Line, OrderedDict[Lease, None]](OrderedDict)
        self._arrivals = itertools.count()

    @property
    def next_due_at(self) -> float:
        return self._later[0][0] if self._later else math.inf

    def add(self, job: Lease, line: Line) -> None:
        self._line_of[job] = line
        self.count += 1
        heapq.heappush(self._later, (job.due_at, next(self._arrivals), job))

    def remove(self, job: Lease) -> None:
        """A job that is not due yet can only be removed for good."""
        line = self._line_of.pop(job)
        self.count -= 1
        self._lines[line].pop(job, None)
        if not self._lines[line]:
            del self._lines[line]

    def all(self) -> list[Lease]:
        return list(self._line_of)

    def heads(self, now: float) -> dict[Line, Lease]:
        """Of the jobs that are due, oldest first. In a held kind, those that have failed least go first."""
        while self._later and self._later[0][0] <= now:
            if (job := heapq.heappop(self._later)[2]) in self._line_of:
                self._lines[self._line_of[job]][job] = None
        heads = {line: next(iter(jobs)) for line, jobs in self._lines.items()}
        order = {line: (line.tries * self._gates.holds(*line[:2]), job.due_at) for line, job in heads.items()}
        return {line: heads[line] for line in sorted(heads, key=order.__getitem__)}

    def free(self, now: float, seconds: float) -> list[Lease]:
        """The jobs that have been due for so long, and lack nothing but a slot."""
        lines = [line for line in self.heads(now) if line.suspicion == "none"]
        lines = [line for line in lines if not self._gates.governs(line.queue, line.kind)]
        return [job for line in lines for job in self._lines[line] if job.due_at <= now - seconds]

    def new_to(self, queue: str) -> int:
        """How many have yet to spend a try, and wait only for that queue's limit."""
        lines = [line for line in self._lines if line.queue == queue and line.suspicion == "none"]
        lines = [line for line in lines if not (line.tries or self._gates.holds(queue, line.kind))]
        return sum(len(self._lines[line]) for line in lines)

    def held(self) -> Counter[tuple[str, str]]:
        """How many of each kind want only a turn."""
        counts = Counter[tuple[str, str]]()
        for line, jobs in self._lines.items():
            if self._gates.holds(line.queue, line.kind):
                counts[line.queue, line.kind] += len(jobs)
        return counts
