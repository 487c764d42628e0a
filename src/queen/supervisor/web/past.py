"""The last day or week of the stored history, in the form that the charts take."""

import time
from collections.abc import Iterator
from itertools import zip_longest

from twisted.internet.defer import DeferredLock

from queen.supervisor.history.reader import Span, read
from queen.supervisor.history.values import Event, HistoryError, Point, ratio
from queen.supervisor.reactor import IReactor, in_thread
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.documents import Document
from queen.supervisor.web.figures import LaneKey
from queen.supervisor.web.messages import Response, json, text
from queen.supervisor.web.recent import SERIES, Figures

# The seconds that a chart spans, and the seconds between its points.
STEPS = {86400: 240, 7 * 86400: 1200}
MOST_LISTED = 100


class Past:
    """Reads one span at a time, in a thread that the master never waits for, even to exit."""

    def __init__(self, reactor: IReactor, directory: StateDirectory) -> None:
        self._reactor, self._directory, self._turn = reactor, directory, DeferredLock()

    async def answer(self, key: LaneKey, span: int) -> Response:
        async with self._turn:
            return await in_thread(self._reactor, lambda: self._read(key, span))

    def _read(self, key: LaneKey, span: int) -> Response:
        now = time.time()
        try:
            return json(chart(read(self._directory, now - span, now, STEPS[span], key), now))
        except HistoryError as error:
            return text(503, f"The history cannot be read: {error}")


def chart(span: Span, now: float) -> Document:
    """All deploys and incidents are marked, and the newest events of any kind are listed."""
    points = list(_with_gaps(span.points, now))
    return {
        "now": now,
        "history": {
            "age": [round(now - at, 1) for at, _ in points],
            **{name: [figures.get(name) for _, figures in points] for name in SERIES},
        },
        "marks": [(each.kind, each.began, each.ended) for each in span.events if each.kind != "notice"],
        "events": [_listed(each) for each in span.events[::-1][:MOST_LISTED]],
        "event_count": len(span.events),
    }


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
    """Depth and the estimated wait are peaks, so that a burst still shows. The rest are means."""
    found, sums = point.figures(), point.sums
    running, busy = found["running"] or 0, found["busy"]
    figures = {
        **{name: found[name] for name in ("draining", "desired")},
        "depth": sums.depth_peak,
        "estimated": sums.wait_peak,
        "measured": sums.wait,
        **({"running": running} if busy is None else {"busy": busy, "idle": max(0, running - busy)}),
    }
    if sums.jobs is None or sums.failed is None:
        figures["finished"] = found["rate"]
    else:
        figures["succeeded"] = ratio(max(0, sums.jobs - sums.failed), sums.seconds)
        figures["failed"] = ratio(sums.failed, sums.seconds)
    return {name: value and round(value, 3) for name, value in figures.items()}


def _listed(event: Event) -> Document:
    pool, queue = event.lanes[0] if event.lanes else (None, None)
    return {
        **{name: getattr(event, name) for name in ("kind", "began", "ended", "times")},
        "pool": pool,
        "queue": queue,
        "queues": len(event.lanes),
        "message": event.text,
    }
