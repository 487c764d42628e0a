"""Estimates a long load's waits and cost from a few stretches of it, each of which stands for its like."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from attrs import define

from queen.supervisor.config.model import Config
from queen.supervisor.simulation.load import Flow, drawn
from queen.supervisor.simulation.setting import Setting
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.world import Outcome

# A stretch lasts this long, or as long as so many jobs in a row. A quarter as much is added at each end.
STRETCH_SECONDS = 360
STRETCH_RUNTIMES = 10
SHORTEST_SECONDS = 60
MARGIN = 0.25
FEWEST_STRETCHES = 5
# Simulating a second of one queue takes about as long as simulating this many jobs.
JOBS_A_SECOND = 20


@define(eq=False)
class Window:
    """One of the equal parts into which the whole load is cut."""

    start: float
    jobs: float = 0
    work: float = 0
    burst_work: float = 0


class Stretch(NamedTuple):
    jobs: list[Job]
    # The part that counts. What is before it warms the pool up, and what is after it keeps the pool busy.
    start: float
    end: float
    # Those that it stands for.
    windows: list[Window]


class Estimate(NamedTuple):
    wait_mean: float
    wait_p95: float
    # That, or if longer the same of the stretch with the most work, for which quiet hours must not make up.
    peak_wait_p95: float
    worker_seconds: float
    peak_workers: int


def least_effort(queues: float, jobs_a_second: float) -> float:
    """That of one estimate from the fewest and shortest stretches."""
    seconds = FEWEST_STRETCHES * SHORTEST_SECONDS * (1 + 2 * MARGIN)
    return seconds * (JOBS_A_SECOND * (1 + queues / 2) + jobs_a_second)


def choose(flows: Sequence[Flow], seconds: float, queues: int, effort: float) -> list[Stretch]:
    """The busiest first. `effort` is about how many jobs one estimate may simulate."""
    jobs, per_second = sum(flow.jobs for flow in flows), JOBS_A_SECOND * (1 + queues / 2)
    runtime = sum(flow.jobs * flow.runtime for flow in flows) / jobs
    affordable = effort / (per_second + jobs / seconds) / (1 + 2 * MARGIN)
    length = min(STRETCH_SECONDS, max(SHORTEST_SECONDS, affordable / FEWEST_STRETCHES))
    length = max(length, STRETCH_RUNTIMES * runtime)
    wanted = max(FEWEST_STRETCHES, int(affordable / length))
    if seconds <= wanted * length * (1 + 2 * MARGIN):
        return [_stretch(flows, 0, seconds, 0, [Window(0, jobs)])]

    length = seconds / int(seconds / length)
    windows = _windows(flows, seconds, length)
    busiest, *rest = sorted((each for each in windows if each.jobs), key=lambda each: -each.work)
    # The waits of a burst add up to the square of its size, so a few large ones may outweigh all else.
    usual = math.sqrt(sum(each.burst_work**2 for each in windows) / len(windows))
    bursty = [each for each in rest if each.burst_work > usual]
    calm = [each for each in rest if each.burst_work <= usual]
    for_bursts = min(len(bursty), wanted // 3)
    chosen = []
    for group in [[busiest], *_groups(bursty, for_bursts), *_groups(calm, wanted - 1 - for_bursts)]:
        mean = sum(each.work for each in group) / len(group)
        start = min(group, key=lambda each: abs(each.work - mean)).start
        chosen.append(_stretch(flows, start, start + length, MARGIN * length, group))
    if idle := [each for each in windows if not each.jobs]:
        end = (1 + MARGIN) * length
        chosen.append(Stretch([Job(end, flows[0].queue, 0)], MARGIN * length, end, idle))
    return chosen


def estimate(config: Config, setting: Setting, stretches: Sequence[Stretch]) -> Estimate:
    """For a configuration of one pool."""
    [pool] = config.pools.values()
    most = pool.processes if pool.balance == "simple" else pool.max_processes
    behind = _falling_behind(stretches, min(most * pool.concurrency, setting.most_at_once(len(pool.queues))))
    weighted = []
    cost, peak = 0.0, 0
    for stretch in stretches:
        outcome = setting.run(config, stretch.jobs)
        weighted.append(_waits(outcome, stretch, behind))
        spent, backlog = _spent(outcome, stretch)
        # A pool that can grow pays for a backlog later, as it has paid for one that it found.
        if pool.balance != "simple" and pool.min_processes < pool.max_processes:
            spent += backlog * sum(job.runtime for job in stretch.jobs) / len(stretch.jobs) / pool.concurrency
        cost += len(stretch.windows) * spent
        peak = max(peak, *(workers for *_, workers in outcome.timeline))
    waits = list(itertools.chain(*weighted))
    mean = sum(wait * weight for wait, weight in waits) / sum(weight for _, weight in waits)
    return Estimate(mean, p95 := _p95(waits), max(p95, _p95(weighted[0])), cost, peak)


def _windows(flows: Sequence[Flow], seconds: float, length: float) -> list[Window]:
    windows = [Window(index * length) for index in range(round(seconds / length))]
    for flow in flows:
        for window in windows[int(flow.start / length) : int((flow.start + flow.seconds) / length) + 1]:
            if part := flow.within(window.start, window.start + length):
                window.jobs += part.jobs
                window.work += part.jobs * part.runtime
                window.burst_work += 0 if part.seconds else part.jobs * part.runtime
    return windows


def _groups(windows: list[Window], count: int) -> list[list[Window]]:
    """Runs of like windows. Going by the root of the work gives the busy ones smaller groups."""
    sizes = list(itertools.accumulate(math.sqrt(each.work) or 1e-9 for each in windows))
    groups: dict[int, list[Window]] = {}
    for window, size in zip(windows, sizes, strict=True):
        groups.setdefault(math.ceil(count * size / sizes[-1] - 1e-9), []).append(window)
    return list(groups.values())


def _falling_behind(stretches: Sequence[Stretch], at_once: float) -> dict[Window, float]:
    """The wait behind a backlog that earlier windows have left, which grows too slowly for a stretch."""
    length, backlog, waits = stretches[0].end - stretches[0].start, 0.0, {}
    for window in sorted(
        (each for stretch in stretches for each in stretch.windows), key=lambda each: each.start
    ):
        before, backlog = backlog, max(0, backlog + window.work - at_once * length)
        if before:
            waits[window] = (before + backlog) / 2 / at_once
    return waits


def _waits(outcome: Outcome, stretch: Stretch, behind: dict[Window, float]) -> list[tuple[float, float]]:
    """Each with the number of jobs that it stands for."""
    # Jobs start in about the order in which they came.
    first, last = (bisect.bisect_left(stretch.jobs, (time,)) for time in (stretch.start, stretch.end))
    if not (waits := outcome.waits[first:last]):
        return []
    mean = sum(waits) / len(waits)
    late = {each: behind[each] for each in stretch.windows if behind.get(each, 0) > mean}
    weight = sum(each.jobs for each in stretch.windows if each not in late) / len(waits)
    return [(wait, weight) for wait in waits] + [(wait, each.jobs) for each, wait in late.items()]


def _stretch(
    flows: Sequence[Flow], start: float, end: float, margin: float, windows: list[Window]
) -> Stretch:
    near = (
        flow for flow in flows if flow.start < end + margin and flow.start + flow.seconds >= start - margin
    )
    parts = [part for flow in near if (part := flow.within(start - margin, end + margin))]
    jobs, length = drawn(parts, start - margin), end - start
    if not any(margin <= job.arrival < margin + length for job in jobs):
        # A part of a job was rounded away.
        bisect.insort(jobs, Job(margin + length / 2, parts[0].queue, parts[0].runtime))
    # A simulation ends when its last job starts, so an empty one marks the end.
    return Stretch([*jobs, Job(length + 2 * margin, parts[0].queue, 0)], margin, margin + length, windows)


def _spent(outcome: Outcome, stretch: Stretch) -> tuple[float, int]:
    """The worker-seconds within the part that counts, and by how many jobs the backlog grew."""
    timeline, spent = outcome.timeline, 0.0
    for (time, _, workers), (until, *_) in itertools.pairwise([*timeline, (stretch.end, 0, 0)]):
        spent += workers * max(0, min(until, stretch.end) - max(time, stretch.start))
    before, after = (
        timeline[bisect.bisect_right(timeline, (time, math.inf)) - 1][1] for time in stretch[1:3]
    )
    return spent, after - before


def _p95(waits: list[tuple[float, float]]) -> float:
    waits = sorted(waits)
    counts = list(itertools.accumulate(weight for _, weight in waits))
    return waits[bisect.bisect_left(counts, 0.95 * counts[-1])][0]
