"""The last five minutes of each queue, second by second, in memory: 14 KiB a queue."""

import math
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Collection
from itertools import product

from queen.supervisor.history.values import ALL, Lane, lanes_of
from queen.supervisor.state.depths import total_depth
from queen.supervisor.state.documents import Document
from queen.supervisor.web.figures import busy_of, longest_wait

# `running` and `finished` hold only the workers and the jobs of which no more than that is known.
WORKERS = ("busy", "idle", "running", "draining", "desired")
OUTCOMES = ("succeeded", "failed", "put_back", "finished")
SERIES = ("depth", "wait", "waited", *WORKERS, *OUTCOMES)
COUNTERS = ("jobs", "succeeded", "failed", "put_back")
SPAN_SECONDS = 300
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
        self.rates: dict[Lane, dict[str, float]] = {}
        # Each queue's last known depth, since the status has none while the master is paused.
        self.last_depths: dict[Lane, int | None] = {}
        self._times: deque[float] = deque(maxlen=SPAN_SECONDS + 1)
        # Each queue's points, flattened. A newer queue has fewer, which go with the last of `_times`.
        self._values: dict[Lane, array[float]] = {}
        self._counts: dict[tuple[Lane, str], deque[tuple[float, int]]] = {}

    def record(self, status: Document, now: float) -> None:
        lanes = lanes_of(status)
        self.last_depths = {
            key: self.last_depths.get(key) if lane["depth"] is None else lane["depth"]
            for key, lane in lanes.items()
        }
        if self._times and now - self._times[-1] < 1 - EARLY_SECONDS:
            return
        self._times.append(now)
        self._count_jobs(lanes, now)
        figures = {key: _figures(lane, self.rates[key]) for key, lane in lanes.items()}
        figures[ALL] = _together(status, figures.values())
        self._values = {key: self._values.get(key) or array("f") for key in figures}
        for key, values in self._values.items():
            values.extend(_point(figures[key]))
            del values[: -len(self._times) * len(SERIES)]

    def series(self, key: Lane, now: float) -> Document:
        """Each of SERIES, oldest first, and the `age` of each point in seconds."""
        values = self._values.get(key, array("f"))
        times = list(self._times)[len(self._times) - len(values) // len(SERIES) :]
        first = bisect_left(times, now - SPAN_SECONDS)
        columns = {
            name: [None if math.isnan(x) else round(x, 3) for x in values[index :: len(SERIES)][first:]]
            for index, name in enumerate(SERIES)
        }
        return {"age": [round(now - time, 1) for time in times[first:]], **columns}

    def depths(self, key: Lane, points: int) -> list[int | None]:
        values = self._values.get(key, array("f"))
        return [None if math.isnan(x) else int(x) for x in values[-points * len(SERIES) :: len(SERIES)]]

    def _count_jobs(self, lanes: dict[Lane, Document], now: float) -> None:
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


def _figures(lane: Document, rates: dict[str, float]) -> Figures:
    busy = busy_of(lane)
    return {
        **{name: lane[name] for name in ("depth", "draining", "desired")},
        **{"wait": lane.get("oldest_wait_seconds"), "waited": lane.get("measured_wait_seconds")},
        **({"running": lane["running"]} if busy is None else {"busy": busy, "idle": lane["running"] - busy}),
        **(rates if "succeeded" in rates else {"finished": rates.get("jobs")}),
    }


def _together(status: Document, queues: Collection[Figures]) -> Figures:
    def known(name: str) -> list[float]:
        return [value for figures in queues if (value := figures.get(name)) is not None]

    return {
        "depth": total_depth(status),
        "wait": longest_wait(status)[0],
        "waited": max(known("waited"), default=None),
        **{name: sum(values) for name in (*WORKERS, *OUTCOMES) if (values := known(name))},
    }


def _point(figures: Figures) -> Point:
    return tuple(math.nan if (value := figures.get(name)) is None else value for name in SERIES)
