"""The last hour of each queue, in a bounded space: 16 KiB a queue."""

import math
from array import array
from bisect import bisect_left
from collections import deque

from queen.supervisor.state.documents import Document
from queen.supervisor.web.snapshot import LaneKey, depths_of, key_of

SERIES = ("depth", "busy", "idle", "draining", "desired", "rate")
# The seconds that a chart spans, and the seconds between its points.
STEPS = {300: 1, 3600: 10}
RATE_SECONDS = 10
# A heartbeat may come a moment early.
EARLY_SECONDS = 0.05
# The key of the sum of all queues.
ALL = ("", "")

# One value for each of SERIES, with NaN for what is unknown.
Point = tuple[float, ...]


class History:
    """Time is on the monotonic clock."""

    def __init__(self) -> None:
        # Jobs a second. A queue whose workers report nothing has none.
        self.rates: dict[LaneKey, float] = {}
        self._tracks = {span: _Track(span, step) for span, step in STEPS.items()}
        self._counts: dict[LaneKey, deque[tuple[float, int]]] = {}
        self._began_at, self._recorded_at = math.inf, -math.inf

    def record(self, status: Document, now: float) -> None:
        if now - self._recorded_at < min(STEPS.values()) - EARLY_SECONDS:
            return
        self._began_at, self._recorded_at = min(self._began_at, now), now
        lanes = {key_of(lane): lane for lane in status["pool_status"]}
        self._count_jobs(lanes, now)
        points = {key: _point(lane, self.rates.get(key)) for key, lane in lanes.items()}
        _, *workers, _ = zip(*points.values(), strict=True)
        depths = depths_of(status)
        depth = sum(depths.values()) if depths else math.nan
        points[ALL] = (depth, *map(sum, workers), self.rates.get(ALL, math.nan))
        for track in self._tracks.values():
            track.add(points, now)

    def series(self, key: LaneKey, span: int, now: float) -> Document:
        """Each of SERIES, oldest first, and the `age` of each point in seconds."""
        fine = self._tracks[min(STEPS)].series(key, now)
        if span == min(STEPS) or now - self._began_at <= min(STEPS):
            return fine
        # The newest point keeps a chart of long steps as live as one of short ones.
        coarse = self._tracks[span].series(key, now)
        newer = coarse["age"][-1:] != fine["age"][-1:]
        return {name: coarse[name] + fine[name][-1:] for name in coarse} if newer else coarse

    def recent_depths(self, key: LaneKey, points: int) -> list[int | None]:
        values = self._tracks[min(STEPS)].values.get(key, array("f"))
        return [None if math.isnan(x) else int(x) for x in values[-points * len(SERIES) :: len(SERIES)]]

    def _count_jobs(self, lanes: dict[LaneKey, Document], now: float) -> None:
        known, self._counts, self.rates = self._counts, {}, {}
        for key, lane in lanes.items():
            if (jobs := lane.get("jobs")) is None:
                continue
            counts = known.get(key)
            # A reload that drops a queue and brings it back starts its count again.
            counts = self._counts[key] = counts if counts and counts[-1][1] <= jobs else deque()
            counts.append((now, jobs))
            while len(counts) > 2 and counts[1][0] <= now - RATE_SECONDS + EARLY_SECONDS:
                counts.popleft()
            since, before = counts[0]
            if now > since:
                self.rates[key] = round((jobs - before) / (now - since), 2)
        if self.rates:
            self.rates[ALL] = round(sum(self.rates.values()), 2)


class _Track:
    def __init__(self, span: int, step: int) -> None:
        self._span, self._step = span, step
        self._times: deque[float] = deque(maxlen=span // step + 1)
        # Each queue's points, flattened. A newer queue has fewer, which go with the last of `_times`.
        self.values: dict[LaneKey, array[float]] = {}

    def add(self, points: dict[LaneKey, Point], now: float) -> None:
        if self._times and now - self._times[-1] < self._step - EARLY_SECONDS:
            self._keep_peaks(points)
            return
        self._times.append(now)
        self.values = {key: self.values.get(key) or array("f") for key in points}
        for key, values in self.values.items():
            values.extend(points[key])
            del values[: -len(self._times) * len(SERIES)]

    def series(self, key: LaneKey, now: float) -> Document:
        values = self.values.get(key, array("f"))
        times = list(self._times)[len(self._times) - len(values) // len(SERIES) :]
        first = bisect_left(times, now - self._span)
        columns = {
            name: [None if math.isnan(x) else round(x, 2) for x in values[index :: len(SERIES)][first:]]
            for index, name in enumerate(SERIES)
        }
        return {"age": [round(now - time, 1) for time in times[first:]], **columns}

    def _keep_peaks(self, points: dict[LaneKey, Point]) -> None:
        """A point stands for its whole step, so that a burst between two points still shows."""
        for key, (depth, *_) in points.items():
            values = self.values.get(key)
            if values and (depth > values[-len(SERIES)] or math.isnan(values[-len(SERIES)])):
                values[-len(SERIES)] = depth


def _point(lane: Document, rate: float | None) -> Point:
    busy = lane.get("busy", 0)
    return (
        math.nan if lane["depth"] is None else lane["depth"],
        *(busy, lane["running"] - busy, lane["draining"], lane["desired"]),
        math.nan if rate is None else rate,
    )
