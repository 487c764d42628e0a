"""A pool's load, and what held it back, as the history has them."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from queen.supervisor.config.model import Config, Pool, QueueLimits
from queen.supervisor.history.reader import read
from queen.supervisor.history.values import Point, Sums, combined, ratio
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

    @property
    def jobs(self) -> float:
        return sum(flow.jobs for flow in self.flows)

    def alone(self, config: Config, pool: Pool) -> Config:
        """A configuration of that pool only, held to `queue_limits`."""
        limits = dict(pool.limits)
        for queue, at_once in self.queue_limits.items():
            own, most = limits.get(queue, QueueLimits()), -(-at_once // pool.concurrency)
            limits[queue] = evolve(own, max=max(own.min, min(most, own.max or most)))
        return evolve(config, pools={pool.name: evolve(pool, limits=limits)})


def recordings(
    directory: StateDirectory, config: Config, pools: Sequence[Pool], since: float, until: float, load: float
) -> Iterator[tuple[Pool, Recording]]:
    """Raises HistoryError. `load` multiplies the jobs."""
    whole = read(directory, since, until).points
    offsets = list(itertools.accumulate((point.sums.seconds for point in whole), initial=0.0))
    starts = {point.time: offset for point, offset in zip(whole, offsets, strict=False)}
    for pool in pools:
        points = {
            queue: read(directory, since, until, lane=(pool.name, queue)).points for queue in pool.queues
        }
        yield pool, _recording(pool, points, starts, offsets[-1], load, config.poll_interval)


def _recording(
    pool: Pool,
    points: Mapping[str, list[Point]],
    starts: Mapping[int, float],
    seconds: float,
    load: float,
    poll_interval: float,
) -> Recording:
    sums = {queue: combined([point.sums for point in each]) for queue, each in points.items()}
    loaded = [queue for queue in sums if sums[queue].arrivals and sums[queue].runtime is not None]
    limits: dict[str, int | None] = {"cores": None, "shared_limit": None}
    queue_limits: dict[str, int] = {}
    for name in limits:
        met = {queue: each for queue in sums if (each := _latest([points[queue]], name))}
        if pool.balance == "off" or met.keys() >= set(loaded):
            limits[name] = _latest(list(points.values()), name)
        else:
            queue_limits |= met
    for_all = min(filter(None, limits.values()), default=None)
    flows = [
        flow._replace(jobs=flow.jobs * load, variation=variation)
        for queue in loaded
        for variation in [_variation(sums[queue], poll_interval)]
        for flow in _flows(queue, points[queue], starts, queue_limits.get(queue, for_all))
    ]
    partitions = max(sums.values(), key=lambda each: each.worked or 0).partitions or LISTED_PARTITIONS
    setting = Setting(_boot(points), partitions if partitions < LISTED_PARTITIONS else None, **limits)
    unknown = [
        queue for queue in sums if queue not in loaded and (sums[queue].arrivals or sums[queue].depth_peak)
    ]
    return Recording(seconds, flows, combined(list(sums.values())), setting, queue_limits, unknown)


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
