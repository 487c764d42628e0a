"""What a crew's workers have been doing: the jobs that they finished, and how much of it all was work."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.observed.tries import KindId, News

# Tries are remembered for this long.
TRIES_SECONDS = 60
# The work at once is averaged over the first, and its peak fades in the second.
LOAD_SECONDS, PEAK_SECONDS = 1.5, 20
# Fewer tries that were put back say nothing of the queue.
FEW_PUT_BACK = 20


class Batch(NamedTuple):
    """One worker's successes of one kind, between two reads."""

    kind: KindId
    jobs: int
    seconds: float
    # The kind's recent runtime.
    usual: float


class Lately(NamedTuple):
    """Between two counts of a crew."""

    seconds: float = 0
    # The mean of the jobs in hand.
    load: float = 0
    finished: Sequence[Batch] = ()


@define(eq=False)
class ObservedWork:
    # The most tries at once lately, without those that were only put back.
    peak_load: float = 0
    _load: float = 0
    _put_back: float = 0
    _ran: float = 0
    # Since the last count.
    _job_seconds: float = 0
    _wasted_seconds: float = 0
    _finished: list[Batch] = field(factory=list)

    @property
    def is_mostly_put_back(self) -> bool:
        return self._put_back > max(FEW_PUT_BACK, self._ran)

    def record_time(self, seconds: float, wasted: float = 0) -> None:
        self._job_seconds, self._wasted_seconds = self._job_seconds + seconds, self._wasted_seconds + wasted

    def record_news(self, news: News, usual_runtime: float) -> None:
        new = news.counts
        self._put_back, self._ran = self._put_back + new.put_back, self._ran + new.succeeded + new.failed
        # A failure says nothing of how long jobs take.
        if new.succeeded and new.seconds and not new.failed:
            self._finished.append(Batch(news.kind, new.succeeded, new.seconds, usual_runtime))

    def close(self, seconds: float) -> Lately:
        if not 0 < seconds < math.inf:
            return Lately()
        lately = Lately(seconds, self._job_seconds / seconds, self._finished)
        working, faded = lately.load - self._wasted_seconds / seconds, math.exp(-seconds / TRIES_SECONDS)
        self._load += (working - self._load) * -math.expm1(-seconds / LOAD_SECONDS)
        self.peak_load = max(self._load, self.peak_load * math.exp(-seconds / PEAK_SECONDS))
        self._put_back, self._ran = self._put_back * faded, self._ran * faded
        self._job_seconds, self._wasted_seconds, self._finished = 0, 0, []
        return lately
