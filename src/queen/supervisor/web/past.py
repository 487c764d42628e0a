"""A window on the stored history, in the form that the page takes."""

import time
from collections.abc import Iterator
from itertools import zip_longest

from queen.supervisor.history.jobs import kind_figures
from queen.supervisor.history.reader import Span, read
from queen.supervisor.history.values import ALL, Event, Lane, Point, key_of, ratio
from queen.supervisor.history.words import commands, cost_words, title
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.web.messages import Response, json, text
from queen.supervisor.web.recent import SERIES, Figures

CHART_POINTS = 360
MOST_LISTED = 200
MOST_KINDS = 200


def answer(directory: StateDirectory, status: Document, key: Lane, seconds: int, end: int) -> Response:
    """It blocks. An `end` of 0 is now."""
    now = time.time()
    until = min(now, end or now)
    try:
        span = read(directory, until - seconds, until, seconds // CHART_POINTS, key)
        kinds = kind_figures(directory, until - seconds, until, None if end else status)
    except StateError as error:
        return text(503, f"The history cannot be read: {error}")
    kinds = [each for each in kinds if key in (ALL, key_of(each))]
    totals = {name: sum(each[name] for each in kinds) for name in ("succeeded", "failed", "put_back", "dead")}
    return json(chart(span, now) | {"kinds": kinds[:MOST_KINDS], "kind_count": len(kinds), "totals": totals})


def chart(span: Span, now: float) -> Document:
    """All deploys and incidents are marked. Where events are too many to list, the routine ones give way."""
    points = list(_with_gaps(span.points, now))
    marked = [each for each in span.events if not _is_routine(each)]
    listed = sorted(span.events, key=lambda each: (_is_routine(each), -each.began))[:MOST_LISTED]
    return {
        "now": now,
        "history": {
            "age": [round(now - at, 1) for at, _ in points],
            **{name: [figures.get(name) for _, figures in points] for name in SERIES},
        },
        "marks": [(each.kind, each.began, each.ended) for each in marked],
        "events": [_listed(each) for each in sorted(listed, key=lambda each: -each.began)],
        "event_count": len(span.events),
    }


def _is_routine(event: Event) -> bool:
    """The hourly sums of dead jobs cover all of an ordinary day."""
    return event.kind == "notice" or event.code == "jobs_dead"


def _with_gaps(points: list[Point], now: float) -> Iterator[tuple[float, Figures]]:
    """The last point of a run lasts to the end of its step, and a gap follows it."""
    for point, following in zip_longest(points, points[1:]):
        figures, end = _figures(point), min(point.time + point.step, now)
        yield point.time, figures
        if following is None or following.time > end:
            yield end, figures
            if end < now:
                yield end + 0.1, {}


def _figures(point: Point) -> Figures:
    """Depth and the wait are peaks, so that a burst still shows. The rest are means."""
    found, sums = point.figures(), point.sums
    running, busy = found["running"] or 0, found["busy"]
    figures = {
        **{name: found[name] for name in ("draining", "desired")},
        "depth": sums.depth_peak,
        "wait": sums.known_longest_wait,
        "waited": sums.wait,
        **({"running": running} if busy is None else {"busy": busy, "idle": max(0, running - busy)}),
    }
    if sums.jobs is None or sums.failed is None:
        figures["finished"] = found["rate"]
    else:
        figures["succeeded"] = ratio(max(0, sums.jobs - sums.failed - (sums.put_back or 0)), sums.seconds)
        figures["put_back"] = ratio(sums.put_back, sums.seconds)
        figures["failed"] = ratio(sums.failed, sums.seconds)
    return {name: value and round(value, 3) for name, value in figures.items()}


def _listed(event: Event) -> Document:
    pool, queue = event.lanes[0] if event.lanes else (None, None)
    return {
        **{name: getattr(event, name) for name in ("kind", "began", "ended", "times")},
        "pool": pool,
        "queue": queue,
        "queues": len(event.lanes),
        "routine": _is_routine(event),
        "title": title(event),
        "message": event.text,
        "costs": [cost_words(cost) for cost in event.costs],
        "commands": commands(event),
    }
