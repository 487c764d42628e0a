"""The last hour of each queue, in memory: 30 KiB a queue."""

import math
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Collection
from itertools import product

from queen.supervisor.state.documents import Document
from queen.supervisor.web.figures import ALL, LaneKey, busy_of, key_of, longest_wait, total_depth

# `running` and `finished` hold only the workers and the jobs of which no more than that is known.
WORKERS = ("busy", "idle", "running", "draining", "desired")
OUTCOMES = ("succeeded", "failed", "finished")
SERIES = ("depth", "estimated", "measured", *WORKERS, *OUTCOMES)
COUNTERS = ("jobs", "succeeded", "failed")
# The seconds that a chart spans, and the seconds between its points.
STEPS = {300: 1, 3600: 10}
RATE_SECONDS = 10
# A heartbeat may come a moment early.
EARLY_SECONDS = 0.05

# One value for each of SERIES, with NaN for what is unknown.
Point = tuple[float, ...]
Figures = dict[str, float | None]


class Recent:
    """Time is on the monotonic clock."""

    def __init__(self) -> None:
        # How fast each of a queue's COUNTERS grows, in jobs a second. Those that are unknown are left out.
        self.rates: dict[LaneKey, dict[str, float]] = {}
        # Each queue's last known depth, since the status has none while the master is paused.
        self.last_depths: dict[LaneKey, int | None] = {}
        self._tracks = {span: _Track(span, step) for span, step in STEPS.items()}
        self._counts: dict[tuple[LaneKey, str], deque[tuple[float, int]]] = {}
        self._began_at, self._recorded_at = math.inf, -math.inf

    def record(self, status: Document, now: float) -> None:
        lanes = {key_of(lane): lane for lane in status["pool_status"]}
        self.last_depths = {
            key: self.last_depths.get(key) if lane["depth"] is None else lane["depth"]
            for key, lane in lanes.items()
        }
        if now - self._recorded_at < min(STEPS.values()) - EARLY_SECONDS:
            return
        self._began_at, self._recorded_at = min(self._began_at, now), now
        self._count_jobs(lanes, now)
        figures = {key: _figures(lane, self.rates[key]) for key, lane in lanes.items()}
        figures[ALL] = _together(status, figures.values())
        points = {key: _point(each) for key, each in figures.items()}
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

    def depths(self, key: LaneKey, points: int) -> list[int | None]:
        values = self._tracks[min(STEPS)].values.get(key, array("f"))
        return [None if math.isnan(x) else int(x) for x in values[-points * len(SERIES) :: len(SERIES)]]

    def _count_jobs(self, lanes: dict[LaneKey, Document], now: float) -> None:
        known, self._counts, self.rates = self._counts, {}, {key: {} for key in lanes}
        for (key, lane), counter in product(lanes.items(), COUNTERS):
            if (jobs := lane.get(counter)) is None:
                continue
            counts = known.get((key, counter))
            # A reload that drops a queue and brings it back starts its count again.
            counts = self._counts[key, counter] = counts if counts and counts[-1][1] <= jobs else deque()
            counts.append((now, jobs))
            while len(counts) > 2 and counts[1][0] <= now - RATE_SECONDS + EARLY_SECONDS:
                counts.popleft()
            since, before = counts[0]
            if now > since:
                self.rates[key][counter] = round((jobs - before) / (now - since), 2)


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
            name: [None if math.isnan(x) else round(x, 3) for x in values[index :: len(SERIES)][first:]]
            for index, name in enumerate(SERIES)
        }
        return {"age": [round(now - time, 1) for time in times[first:]], **columns}

    def _keep_peaks(self, points: dict[LaneKey, Point]) -> None:
        """A point stands for its whole step, so that a burst between two points still shows."""
        for key, (depth, *_) in points.items():
            values = self.values.get(key)
            if values and (depth > values[-len(SERIES)] or math.isnan(values[-len(SERIES)])):
                values[-len(SERIES)] = depth


def _figures(lane: Document, rates: dict[str, float]) -> Figures:
    busy = busy_of(lane)
    return {
        **{name: lane[name] for name in ("depth", "draining", "desired")},
        **{name: lane.get(f"{name}_wait_seconds") for name in ("estimated", "measured")},
        **({"running": lane["running"]} if busy is None else {"busy": busy, "idle": lane["running"] - busy}),
        **(rates if "succeeded" in rates else {"finished": rates.get("jobs")}),
    }


def _together(status: Document, queues: Collection[Figures]) -> Figures:
    def known(name: str) -> list[float]:
        return [value for figures in queues if (value := figures.get(name)) is not None]

    return {
        "depth": total_depth(status),
        "estimated": longest_wait(status)[0],
        "measured": max(known("measured"), default=None),
        **{name: sum(values) for name in (*WORKERS, *OUTCOMES) if (values := known(name))},
    }


def _point(figures: Figures) -> Point:
    return tuple(math.nan if (value := figures.get(name)) is None else value for name in SERIES)
