"""Which idle Laravel workers to wake: one for each job that has become free."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from weakref import WeakKeyDictionary

from queen.supervisor.policy.actions import Emit, Wake
from queen.supervisor.policy.workers.crew import Crew, Worker

# A crew's reports are read again for a wake at most this often for each of its workers.
READ_SECONDS = 0.0005
# Workers that have had no moment to spare for this long will find the next job by themselves.
SATURATED_SECONDS = 1


def can_be_woken(crew: Crew) -> bool:
    return crew.version.launch.laravel and any(map(_wakes, crew.staff.running.values()))


def awaits_jobs(crew: Crew, now: float) -> bool:
    """Whether every push to its queues should be told at once."""
    swamped = crew.has_backlog and now - crew.seen.saturated_since > SATURATED_SECONDS
    return not swamped and can_be_woken(crew)


class Waking:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._owed: Counter[Crew] = Counter()
        self._woken_at: WeakKeyDictionary[Worker, float] = WeakKeyDictionary()

    def record_jobs(self, crew: Crew, jobs: int) -> None:
        if jobs > 0 and can_be_woken(crew):
            self._owed[crew] += jobs

    def record_pushes(self, crews: Iterable[Crew], queues: Collection[str]) -> None:
        """A queue is named once for each job."""
        jobs = Counter(queues)
        for crew in crews:
            self.record_jobs(crew, sum(jobs[name] for name in crew.queue_names))

    def record_depth(self, crew: Crew, now: float) -> None:
        """It shows what no push does, such as a lease that has ended, and all there is with no watch."""
        if (depth := crew.depth) and depth.pending and can_be_woken(crew):
            free = (depth.holding or depth.pending) - (crew.in_hand if depth.leased is None else depth.leased)
            # These are on their way to a job, or have just found that the broker gives them none.
            asked = sum(
                max(each.seen.since, now - crew.settings.sleep) < self._woken_at.get(each, -math.inf)
                for each in _sleepers(crew)
            )
            self.record_jobs(crew, min(free, len(crew.staff.running)) - asked)

    def to_read(self, now: float) -> list[Crew]:
        return [c for c in self._owed if now - c.seen.counted_at > READ_SECONDS * len(c.staff.running)]

    def wake(self, now: float) -> None:
        """In turn, since one that was just woken still reports that it is idle."""
        for crew, jobs in self._owed.items():
            for worker in sorted(_sleepers(crew), key=lambda w: self._woken_at.get(w, -math.inf))[:jobs]:
                self._woken_at[worker] = now
                self._emit(Wake(worker.id))
        self._owed.clear()


def _wakes(worker: Worker) -> bool:
    return worker.seen.details is not None and worker.seen.details.wakes


def _sleepers(crew: Crew) -> list[Worker]:
    return [worker for worker in crew.staff.running.values() if worker.seen.idle and _wakes(worker)]
