"""A pool's load, and what held it back, as the history has them."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attrs import evolve

from queen.supervisor.config.model import MOST_PROCESSES, Config, Pool, QueueLimits
from queen.supervisor.history.reader import kinds, read, totals
from queen.supervisor.history.values import Lane, Point, Sums, combined, ratio
from queen.supervisor.simulation.kinds import SlowKind, slow_kind
from queen.supervisor.simulation.load import USUAL_VARIATION, Flow
from queen.supervisor.simulation.setting import Setting
from queen.supervisor.state.directory import StateDirectory

# Fewer sightings of running jobs say little of how their runtimes vary.
ENOUGH_SIGHTINGS = 30
MOST_VARIATION = 4
# The broker lists no more than this many, so there may be any number beyond.
LISTED_PARTITIONS = 1000


class Recording(NamedTuple):
    # How long a master ran. The times when none did are left out, and the rest are joined.
    seconds: float
    flows: list[Flow]
    # Over all of the pool's queues.
    sums: Sums
    setting: Setting
    # For a bottleneck that only some of the queues met, their jobs at once.
    queue_limits: Mapping[str, int]
    # Queues that had jobs, of which neither reports nor telemetry told.
    unknown: list[str]
    # The queues that have flows, each of which stands for `scale` of the pool's.
    queues: tuple[str, ...]
    scale: float

    @property
    def jobs(self) -> float:
        return self.scale * sum(flow.jobs for flow in self.flows)

    def alone(self, config: Config, pool: Pool) -> Config:
        """A configuration of that pool only, held to `queue_limits`, and made smaller by `scale`."""
        limits = dict(pool.limits)
        for queue, at_once in self.queue_limits.items():
            own, most = limits.get(queue, QueueLimits()), -(-at_once // pool.concurrency)
            limits[queue] = evolve(own, max=max(own.min, min(most, own.max or most)))
        model = evolve(
            pool,
            queues=self.queues,
            limits=limits,
            min_processes=int(pool.min_processes / self.scale),
            max_processes=max(1, int(pool.max_processes / self.scale)),
            processes=max(1, int(pool.processes / self.scale)),
        )
        return evolve(config, pools={pool.name: model}, process_limit=MOST_PROCESSES)


class Record:
    """A span of the history, whose jobs are multiplied by `load`. Raises HistoryError."""

    def __init__(
        self, directory: StateDirectory, config: Config, since: float, until: float, load: float
    ) -> None:
        self._span, self._load, self._poll_interval = (directory, since, until), load, config.poll_interval
        whole, self._totals = read(*self._span).points, totals(*self._span)
        *offsets, self.seconds = itertools.accumulate((point.sums.seconds for point in whole), initial=0.0)
        self._starts = {point.time: offset for point, offset in zip(whole, offsets, strict=True)}
        self._kinds = defaultdict[Lane, dict[str, tuple[float, float]]](dict)
        for (pool, queue, name), (work, *_) in kinds(*self._span).items():
            self._kinds[pool, queue][name] = work.succeeded + work.failed, work.seconds

    def sums(self, pool: Pool, *queues: str) -> Sums:
        return combined([self._totals.get((pool.name, queue), Sums()) for queue in queues or pool.queues])

    def slow_kind(self, pool: Pool) -> tuple[str, SlowKind] | None:
        """The one that causes the most waiting, with its queue."""
        found = [(queue, slow) for queue in pool.queues if (slow := slow_kind(self._kinds[pool.name, queue]))]
        return max(found, key=lambda each: each[1].jobs * each[1].runtime ** 2, default=None)

    def recording(self, pool: Pool, most_queues: int | None = None) -> Recording:
        """With more queues than `most_queues`, the busiest of each group of like ones stands for it."""
        every = {queue: self.sums(pool, queue) for queue in pool.queues}
        ranked, count = sorted(every, key=lambda queue: every[queue].worked or 0), len(every)
        kept, weights = min(count, most_queues or count), {}
        for group in (ranked[place * count // kept : (place + 1) * count // kept] for place in range(kept)):
            work = self.sums(pool, *group).worked or 0
            weights[group[-1]] = ratio(work * kept / count, every[group[-1]].worked) or 1
        points = {
            queue: read(*self._span, lane=(pool.name, queue)).points for queue in every if queue in weights
        }
        loaded = [queue for queue in every if every[queue].arrivals and every[queue].runtime is not None]
        limits, queue_limits = _limits(pool, points, loaded)
        for_all = min(filter(None, limits), default=None)
        flows = [
            flow._replace(jobs=flow.jobs * self._load * weights[queue], variation=variation)
            for queue in loaded
            if queue in points
            for variation in [_variation(every[queue], self._poll_interval)]
            for flow in _flows(queue, points[queue], self._starts, queue_limits.get(queue, for_all))
        ]
        sums, partitions = self.sums(pool), every[ranked[-1]].partitions or LISTED_PARTITIONS
        # Only the provider measures waits.
        sleeps = pool.command is None and not sums.waits
        setting = Setting(
            _boot(points), partitions if partitions < LISTED_PARTITIONS else None, *limits, sleeps
        )
        unknown = [q for q, each in every.items() if q not in loaded and (each.arrivals or each.depth_peak)]
        scale = count / kept
        return Recording(
            self.seconds, flows, sums, setting.times(scale), queue_limits, unknown, (*points,), scale
        )


def _limits(
    pool: Pool, points: Mapping[str, list[Point]], loaded: list[str]
) -> tuple[tuple[int | None, int | None], dict[str, int]]:
    """The cores and the shared limit that all the queues met, and the limits that only some did."""
    limits: dict[str, int | None] = {}
    queue_limits: dict[str, int] = {}
    for name in ("cores", "shared_limit"):
        met = {queue: each for queue in points if (each := _latest([points[queue]], name))}
        if pool.balance == "off" or met.keys() >= points.keys() & loaded:
            limits[name] = _latest(list(points.values()), name)
        else:
            queue_limits |= met
    return (limits.get("cores"), limits.get("shared_limit")), queue_limits


def _boot(points: Mapping[str, list[Point]]) -> float | None:
    """Workers boot more slowly when many start together, so the times of growth count most."""
    seconds = weights = 0.0
    for each in points.values():
        levels = [ratio(point.sums.running, point.sums.seconds) or 0 for point in each]
        for index, point in enumerate(each):
            if point.sums.boot is not None:
                weight = max(levels[index : index + 2]) - min(levels[max(0, index - 1) : index + 1]) + 0.01
                seconds, weights = seconds + weight * point.sums.boot, weights + weight
    return ratio(seconds, weights)


def _latest(queues: list[list[Point]], name: str) -> int | None:
    """The jobs at once that the queues had between them, when that limit was last met."""
    limits: Counter[int] = Counter()
    for point in itertools.chain(*queues):
        if value := getattr(point.sums, name):
            limits[point.time] += value
    return limits[max(limits)] if limits else None


def _flows(queue: str, points: list[Point], starts: Mapping[int, float], limit: int | None) -> Iterator[Flow]:
    timed = list(itertools.accumulate((point.sums.timed or 0 for point in points), initial=0))
    worked = list(itertools.accumulate((_work(point.sums, limit) for point in points), initial=0.0))
    for index, (time, _, sums) in enumerate(points):
        if not sums.arrivals or time not in starts:
            continue
        # A runtime is known when a job ends, so these jobs are given that of as many as ended next.
        last = min(bisect.bisect_left(timed, timed[index] + sums.arrivals), len(points))
        first = index if timed[last] > timed[index] else 0
        runtime = (worked[last] - worked[first]) / (timed[last] - timed[first])
        at_once = sums.burst or 0
        if sums.arrivals > at_once:
            yield Flow(starts[time], sums.seconds, queue, sums.arrivals - at_once, runtime)
        bursts = max(1, round(at_once**2 / sums.burst_squares)) if sums.burst_squares else 0
        for each in range(bursts):
            yield Flow(
                starts[time] + sums.seconds * (each + 0.5) / bursts, 0, queue, at_once / bursts, runtime
            )


def _work(sums: Sums, limit: int | None) -> float:
    """Past a bottleneck, part of each runtime was a wait for it, which a replay would add once more."""
    at_once = max(ratio(sums.busy, sums.seconds) or 0, ratio(sums.worked, sums.seconds) or 0)
    return (sums.worked or 0) * (limit / at_once if limit and at_once > limit else 1)


def _variation(sums: Sums, poll_interval: float) -> float:
    """Seen at a random moment, a running job has on average run for (1 + variation) / 2 of the mean runtime.

    A sighting may be out of date by a poll, which leaves a range, and the usual value holds if it is in it.
    """
    if (sums.sightings or 0) < ENOUGH_SIGHTINGS or not sums.runtime:
        return USUAL_VARIATION
    age = ratio(sums.ages, sums.sightings) or 0
    least, most = (2 * each / sums.runtime - 1 for each in (age - poll_interval, age))
    return min(max(0, least, min(USUAL_VARIATION, most)), MOST_VARIATION)
