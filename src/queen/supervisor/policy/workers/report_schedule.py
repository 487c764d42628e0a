"""Whose reports to ask for: everyone's now and then, and a crew's whenever a decision depends on them."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from queen.supervisor.policy.workers.crew import Crew, Staff, Worker

# Every crew is read at least this often.
ROUND_SECONDS = 3.5
# Draining workers' reports matter only as a deadline nears.
DRAINING_SECONDS = 1
# More in one pass would keep the master from its other work for too long.
REPORTS_PER_PASS = 600
# One idle worker of a quiet crew is read on each tick, to notice a push that the watch has missed. Past this
# many crews, they take turns.
SAMPLES_PER_TICK = 64
# While a program has never reported, about this many of its settled workers are asked, in turn.
SILENT_SAMPLE = 16

Interest = Literal["all", "sample", "none"]


class Request(NamedTuple):
    crews: dict[Crew, list[Worker]]
    samples: dict[Crew, Worker]
    draining: list[Worker]

    @property
    def ids(self) -> list[int]:
        groups = (*self.crews.values(), self.samples.values(), self.draining)
        return [worker.id for group in groups for worker in group]


class ReportSchedule:
    def __init__(self) -> None:
        self._ticks, self._allowance = 0, REPORTS_PER_PASS
        self._asked: set[Staff] = set()

    def for_tick(
        self, interests: list[tuple[Crew, Interest]], draining: Iterable[Worker], now: float
    ) -> Request:
        self._ticks += 1
        stride = math.ceil(len(interests) / SAMPLES_PER_TICK)
        crews, samples = [], {}
        for place, (crew, interest) in enumerate(interests, self._ticks):
            counted_at = crew.seen.counted_at
            due = now - counted_at >= ROUND_SECONDS or crew.staff.shrank_at >= counted_at
            # Where one worker is slow to exit, the next will be too, and only its report can tell.
            if interest == "all" or due or (crew.staff.draining and crew.staff.slow_to_exit()):
                crews.append(crew)
            elif interest == "sample" and place % stride == 0 and crew.reporting and crew.staff.running:
                if idle := next((worker for worker in crew.staff.running.values() if worker.seen.idle), None):
                    samples[crew] = idle
                else:
                    crews.append(crew)
        unread = [w for w in draining if now - max(w.seen.read_at, w.drained_at) >= DRAINING_SECONDS]
        return Request(self._admit(crews, urgent=False) if crews else {}, samples, unread)

    def for_crews(self, crews: list[Crew], *, urgent: bool = False) -> Request | None:
        """None if this pass has read them already or, unless `urgent`, has read enough."""
        admitted = self._admit(crews, urgent) if crews else None
        return Request(admitted, {}, []) if admitted else None

    def end_pass(self) -> None:
        self._allowance = REPORTS_PER_PASS
        self._asked.clear()

    def _admit(self, crews: list[Crew], urgent: bool) -> dict[Crew, list[Worker]]:
        """Those that have waited longest go first."""
        admitted = {}
        for crew in sorted(crews, key=lambda crew: crew.seen.counted_at):
            if crew.staff not in self._asked and (urgent or self._allowance > 0):
                self._asked.add(crew.staff)
                self._allowance -= len(crew.staff.running)
                admitted[crew] = self._worth_asking(crew)
        return admitted

    def _worth_asking(self, crew: Crew) -> list[Worker]:
        workers = crew.staff.running.values()
        if crew.reporting:
            return list(workers)
        stride = len(workers) // SILENT_SAMPLE + 1
        # Regular reads come a whole number of ticks apart, so the tick itself could skip some for ever.
        turn = hash((self._ticks,))
        return [w for w in workers if (w.id + turn) % stride == 0 or w.seen.report or not w.seen.proven]
