"""How much of a core one of a crew's workers needs while it works."""

import math
from collections.abc import Iterable

from attrs import define, field

from queen.supervisor.policy.observations import CpuTime
from queen.supervisor.policy.observed.worker import ObservedWorker

# The estimate remembers this much of the time in which it had workers to look at.
MEMORY_SECONDS = 1.0
# It is known once it rests on this much of a worker's time. A worker's first jobs also load their code, so it
# is evidence only once it has been followed for the second.
ENOUGH_SECONDS, SETTLED_SECONDS = 0.2, 3
# Two readings of a worker that are further apart say little about its jobs.
STALE_SECONDS = 5
# Threads wait side by side, so their waits may add up to more than the time that passed.
LEAST_UNHINDERED = 1 / 8
# The cores are all in use from this part on.
SATURATED = 0.85


@define(eq=False)
class ObservedCpu:
    # Seconds: on a core, waiting for one, and at work but for that waiting.
    _ran: float = 0
    _waited: float = 0
    _worked: float = 0
    _followed: float = 0
    # By worker, at its last reading: the time, its CPU times, and its time in jobs.
    _last: dict[ObservedWorker, tuple[float, CpuTime, float]] = field(factory=dict)

    @property
    def cores_per_worker(self) -> float | None:
        return self._ran / self._worked if self._worked >= ENOUGH_SECONDS else None

    @property
    def is_settled(self) -> bool:
        return self._followed >= SETTLED_SECONDS and self.cores_per_worker is not None

    @property
    def waiting_share(self) -> float:
        """Of their time at work, the part that workers spent waiting for a core."""
        return self._waited / (self._waited + self._worked) if self._worked else 0

    def record(
        self,
        readings: Iterable[tuple[ObservedWorker, CpuTime]],
        cores_each: float,
        *,
        has_backlog: bool,
        now: float,
    ) -> None:
        """`cores_each` is what every busy worker would have if they shared all the cores."""
        before, self._last = self._last, {}
        ran = waited = worked = passed = 0.0
        for worker, times in readings:
            self._last[worker] = now, times, worker.busy_seconds
            at, earlier, busy_seconds = before.get(worker, (-math.inf, times, 0))
            in_jobs = worker.busy_seconds - busy_seconds if worker.report else has_backlog * (now - at)
            if now - at > STALE_SECONDS or in_jobs <= 0:
                continue
            # With a backlog, the time between two jobs is spent on getting the next.
            spent = now - at if has_backlog and worker.report and now - worker.since < 0.05 else in_jobs
            spent, running = min(spent, now - at), max(0, times.ran - earlier.ran)
            waiting = min(max(0, times.waited - earlier.waited), spent * (1 - LEAST_UNHINDERED))
            ran, waited, passed = ran + running, waited + waiting, now - at
            worked += max(spent - waiting, min(running, now - at))
        if not worked:
            return
        known, self._followed = self.cores_per_worker, self._followed + min(passed, worked + waited)
        if known and ran / worked < known and ran >= SATURATED * cores_each * (worked + waited):
            # Not all waiting can be seen, such as that of a job's own children. It must not pass for
            # idleness.
            return
        kept = math.exp(-min(passed, worked) / MEMORY_SECONDS)
        self._ran, self._waited = self._ran * kept + ran, self._waited * kept + waited
        self._worked = self._worked * kept + worked
