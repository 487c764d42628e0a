"""queen-ctl history."""

import json
import time
from collections.abc import Collection

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, plain, say, seconds_or_none, table
from queen.supervisor.cli.target import state_directory
from queen.supervisor.history.reader import read, totals
from queen.supervisor.history.values import ALL, Event, Lane, Point, Sums, combined, ratio
from queen.supervisor.history.words import as_document, commands, cost_words, title
from queen.supervisor.policy.words import duration
from queen.supervisor.state.directory import StateDirectory

# The timeline has the shortest of these steps that gives it no more than ROWS rows.
ROW_SECONDS = (10, 30, 60, 120, 600, 1200, 3600, 7200, 21600, 43200)
ROWS = 30
FIGURES = ["JOBS", "FAILED", "PUT BACK", "DEAD", "RUNTIME", "WAITED", "PEAK WAIT", "PEAK DEPTH", "WORKERS"]


def run(arguments: Arguments) -> int:
    directory, until = state_directory(arguments), time.time()
    since = until - arguments.since
    queues = totals(directory, since, until)
    whole = queues.pop(ALL, Sums())
    # A short record is shown in detail, however long the span that was asked for.
    step = next((each for each in ROW_SECONDS if whole.seconds / each <= ROWS), ROW_SECONDS[-1])
    points, events = read(directory, since, until, step)
    if arguments.pool is not None:
        queues = {lane: queues[lane] for lane in of_pool(queues, arguments.pool)}
        points = _side_by_side(directory, since, until, step, list(queues))
        events = [each for each in events if not each.lanes or arguments.pool in dict(each.lanes)]
    if arguments.json:
        span = (int(since), arguments.since)
        document = {
            "since": int(since),
            "until": int(until),
            "recorded_seconds": round(whole.seconds),
            "events": [as_document(event) for event in events],
            "queues": [
                {"supervisor": pool, "queue": queue, **Point(*span, sums).figures()}
                for (pool, queue), sums in queues.items()
            ],
            "points": [point.figures() for point in points],
        }
        say(json.dumps(document))
    elif not (points or events):
        say(f"Nothing was recorded in {plain(directory.path)} in the last {duration(arguments.since)}.")
    else:
        heading = f"A master ran for {duration(whole.seconds)} of the last {duration(arguments.since)}."
        used = {lane: sums for lane, sums in queues.items() if sums.jobs or sums.depth_peak != 0}
        by_queue = [["/".join(lane), *_figures(sums)] for lane, sums in used.items()]
        idle = f"\nQueues with no jobs seen: {len(queues) - len(used)}." if used != queues else ""
        by_time = [[clock(point.time), *_figures(point.sums)] for point in points]
        sections = (
            f"{heading} Times are in {time.strftime('%Z')}.",
            "\n".join(map(_line, events)) or "There was no incident and no deploy.",
            table([["QUEUE", *FIGURES], *by_queue]) + idle,
            table([["FROM", *FIGURES], *by_time]),
        )
        say("\n\n".join(sections))
    return 0


def of_pool(queues: Collection[Lane], pool: str) -> list[Lane]:
    pools = sorted({name for name, _ in queues})
    if pools and pool not in pools:
        raise Failure(f"no pool {pool!r} was recorded in that time; the pools are {', '.join(pools)}")
    return [lane for lane in queues if lane[0] == pool]


def _side_by_side(
    directory: StateDirectory, since: float, until: float, step: int, lanes: list[Lane]
) -> list[Point]:
    """The total of some queues. Its peaks are the highest of any one."""
    parts: dict[tuple[int, int], list[Sums]] = {}
    for lane in lanes:
        for point in read(directory, since, until, step, lane).points:
            parts.setdefault(point[:2], []).append(point.sums)
    points = []
    for when, each in sorted(parts.items()):
        known = all(sums.depth_seconds for sums in each)
        depth = sum(ratio(sums.depth, sums.depth_seconds) or 0 for sums in each) if known else None
        seconds = max(sums.seconds for sums in each)
        points.append(Point(*when, combined(each)._replace(seconds=seconds, depth=depth, depth_seconds=1)))
    return points


def _line(event: Event) -> str:
    notes = [event.where] if event.lanes else []
    if event.ended is None:
        notes.append("it goes on")
    elif event.ended - event.began >= 1:
        notes.append(f"for {duration(event.ended - event.began)}")
    if event.times > 1:
        notes.append(f"{event.times} times")
    head = f"{clock(event.began)}  {event.kind:8}  "
    advice = (f"{why}: {command}" for why, command in commands(event))
    lines = ["; ".join([title(event), *notes]), event.text, *map(cost_words, event.costs), *advice]
    return head + f"\n{' ' * len(head)}".join(plain(line) for line in lines if line)


def _figures(sums: Sums) -> list[object]:
    times = map(seconds_or_none, (sums.runtime, sums.wait, sums.known_longest_wait))
    workers = ratio(sums.running, sums.seconds)
    counts = sums.jobs, sums.failed, sums.put_back, sums.dead
    return [*counts, *times, sums.depth_peak, workers and round(workers, 1)]


def clock(epoch: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(epoch))
