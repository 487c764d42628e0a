"""Turns the stream of statuses into each queue's sums for one step after another. There is no I/O."""

import math
from collections.abc import Mapping
from typing import Any

from queen.supervisor.history.values import (
    ALL,
    STEPS,
    KindKey,
    KindRecord,
    Lane,
    Step,
    Sums,
    Work,
    added,
    combined,
    kinds_of,
    lanes_of,
    ratio,
)
from queen.supervisor.state.depths import total_depth
from queen.supervisor.state.documents import Document

LEVELS = ("running", "busy", "draining", "desired")
COUNTS = ("jobs", "failed", "put_back", "dead")
BOTTLENECKS = {"cpu": "cores", "shared": "shared_limit"}
# Arrivals are a burst when they pass the usual rate by this many standard deviations, and as many jobs.
BURST_DEVIATIONS = 4


class Sampler:
    def __init__(self) -> None:
        self._tracks: dict[Lane, _Track] = {}
        self._total = _Track()
        self._step: int | None = None
        self._work: dict[KindKey, Work] = {}

    def add_work(self, work: Mapping[KindKey, Work]) -> None:
        for key, new in work.items():
            self._work[key] = added([self._work.get(key, Work()), new])
            if track := self._tracks.get(key[:2]):
                track.peak("longest_wait", ratio(new.waited, new.waits))

    def observe(self, status: Document, now: float, epoch: float, is_last: bool = False) -> Step | None:
        """A step, once it is over. `now` is monotonic."""
        lanes = lanes_of(status)
        for key, lane in lanes.items():
            (self._tracks.get(key) or self._tracks.setdefault(key, _Track())).observe(lane, now)
        self._total.observe({"depth": total_depth(status)}, now)
        ended, self._step = self._step, int(epoch) // STEPS[0] * STEPS[0]
        if ended is None or (ended == self._step and not is_last):
            return None
        sums = {key: track.close() for key, track in self._tracks.items()}
        self._tracks = {key: self._tracks[key] for key in lanes}
        own = {name: value for name, value in self._total.close()._asdict().items() if name in _OWN_TOTALS}
        shown, kinds = kinds_of(lanes), {}
        for named, work in self._work.items():
            kinds[named] = KindRecord(work, *map(shown.get(named, {}).get, ("error", "error_at")))
        self._work = {}
        return Step(ended, {ALL: combined(list(sums.values()))._replace(**own), **sums}, kinds)


# These are not the sums of the queues' own.
_OWN_TOTALS = ("seconds", "depth_seconds", "depth", "depth_peak", "partitions")


class _Track:
    def __init__(self) -> None:
        # By the names of `Sums`. What is unknown is absent.
        self._sums: dict[str, Any] = {}
        self._lane: Document = {}
        self._at: float | None = None
        self._counts = dict.fromkeys(COUNTS, 0)
        self._depth: int | None = None
        # Between each two statuses: the seconds, the tries that ended, and the rise in depth.
        self._changes: list[tuple[float, int, float]] = []
        # Arrivals that are yet to be recorded, or if negative, that were recorded too soon.
        self._owed = 0.0

    def observe(self, lane: Document, now: float) -> None:
        seconds = 0 if self._at is None else now - self._at
        self._hold(self._lane, seconds)
        self._lane, self._at = lane, now
        # The masters of a fleet each record their share.
        ended, rise, masters = self._count(lane), 0.0, lane.get("replicas") or 1
        if (depth := lane["depth"]) is not None:
            rise = (depth - (depth if self._depth is None else self._depth)) / masters
            self._depth = depth
        self._changes.append((seconds, ended, rise))
        self.peak("depth_peak", depth)
        estimated, oldest = lane.get("estimated_wait_seconds"), lane.get("oldest_wait_seconds")
        # While jobs are held there is no estimate, and a peak from before that would be far too low.
        self.peak("wait_peak", oldest or None if estimated is None else estimated)
        self.peak("longest_wait", oldest)
        self.peak("boot", lane.get("boot_seconds"))
        if partitions := lane.get("partitions"):
            self.peak("partitions", math.ceil(partitions / masters))
        if (bottleneck := lane.get("bottleneck")) and bottleneck["kind"] in BOTTLENECKS:
            # Cores are this host's own.
            workers = bottleneck["workers"] / (1 if bottleneck["kind"] == "cpu" else masters)
            self.peak(BOTTLENECKS[bottleneck["kind"]], math.ceil(workers) * lane["concurrency"])
        for worker in lane.get("workers", ()):
            if worker.get("in_hand") == 1 and worker.get("job", lane)["queue"] in (lane["queue"], ""):
                self._add("sightings", 1)
                self._add("ages", worker["busy_seconds"])

    def close(self) -> Sums:
        changes, self._changes = self._changes, []
        # The broker counts no arrivals. Each one has either ended or added to the depth.
        self._owed += sum(ended + rise for _, ended, rise in changes)
        if "jobs" in self._sums and "depth_peak" in self._sums:
            arrivals = max(0, round(self._owed))
            burst = min(arrivals, _burst(changes))
            self._sums.update(arrivals=arrivals, burst=burst, burst_squares=burst**2)
            self._owed -= arrivals
        # Reports lag behind the depth, or lead it, by less than a step. A greater fall was a purge.
        self._owed = max(self._owed, -self._sums.get("jobs", 0))
        sums, self._sums = Sums(**self._sums), {}
        return sums

    def _hold(self, lane: Document, seconds: float) -> None:
        self._add("seconds", seconds)
        for name in LEVELS:
            if (level := lane.get(name)) is not None:
                self._add(name, level * seconds)
        if (depth := lane.get("depth")) is not None:
            self._add("depth_seconds", seconds)
            self._add("depth", depth * seconds)

    def _count(self, lane: Document) -> int:
        """Returns the tries that have ended since the last status."""
        new: dict[str, int] = {}
        for name in COUNTS:
            if (total := lane.get(name)) is not None:
                # A reload may begin a count again.
                new[name], self._counts[name] = max(0, total - self._counts[name]), total
                self._add(name, new[name])
        if ended := new.get("jobs", 0):
            for count, total, key in (
                ("timed", "worked", "runtime_seconds"),
                ("waits", "waited", "measured_wait_seconds"),
            ):
                if (mean := lane[key]) is not None:
                    self._add(count, ended)
                    self._add(total, ended * mean)
        return ended

    def _add(self, name: str, amount: float) -> None:
        self._sums[name] = self._sums.get(name, 0) + amount

    def peak(self, name: str, value: float | None) -> None:
        if value is not None:
            self._sums[name] = max(self._sums.get(name, value), value)


def _burst(changes: list[tuple[float, int, float]]) -> int:
    """The jobs of a step that came at once, beyond its usual rate. They wait longer than spread ones do."""
    rates = sorted(((ended + rise) / seconds, seconds) for seconds, ended, rise in changes if seconds)
    usual, half = 0.0, sum(seconds for _, seconds in rates) / 2
    for rate, seconds in rates:
        usual, half = max(0, rate), half - seconds
        if half <= 0:
            break
    burst = 0.0
    for seconds, ended, rise in changes:
        excess = min(rise, ended + rise - usual * seconds)
        if excess >= BURST_DEVIATIONS * (1 + math.sqrt(usual * max(seconds, 1))):
            burst += excess
    return round(burst)
