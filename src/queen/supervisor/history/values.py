"""What the history holds. Times are Unix seconds, and None is unknown."""

from typing import Literal, NamedTuple

# A pool and one of its queues.
Lane = tuple[str, str]
# The key of the total of all queues.
ALL: Lane = ("", "")

# The seconds that a stored point spans, finest first. Each divides the next.
STEPS = (10, 120, 1200)
KEPT_SECONDS = 7 * 86400
NAMED_LANES = 3


class HistoryError(Exception):
    """`str()` is the finished message for the operator."""


class Sums(NamedTuple):
    """One queue during one stretch of time. Two stretches combine by addition, apart from the `PEAKS`."""

    # How long it was watched, and for how much of that its depth was known.
    seconds: float = 0
    depth_seconds: float | None = None
    # Each of these is a level multiplied by the seconds for which it held.
    depth: float | None = None
    running: float | None = None
    busy: float | None = None
    draining: float | None = None
    desired: float | None = None
    # Tries that came, and those of them that came in bursts. The squares give the bursts' usual size.
    arrivals: int | None = None
    burst: int | None = None
    burst_squares: int | None = None
    # Tries that ended.
    jobs: int | None = None
    failed: int | None = None
    dead: int | None = None
    # Tries whose runtime is known, and its sum. Likewise their waits.
    timed: int | None = None
    worked: float | None = None
    waits: int | None = None
    waited: float | None = None
    # Sightings of running jobs, and the sum of their ages, which tells how much runtimes vary.
    sightings: int | None = None
    ages: float | None = None

    depth_peak: int | None = None
    wait_peak: float | None = None
    boot: float | None = None
    # The jobs at once beyond which the master saw no gain, by cause.
    cores: int | None = None
    shared_limit: int | None = None
    partitions: int | None = None

    @property
    def runtime(self) -> float | None:
        return ratio(self.worked, self.timed)

    @property
    def wait(self) -> float | None:
        return ratio(self.waited, self.waits)


PEAKS = frozenset(Sums._fields[Sums._fields.index("depth_peak") :])


class Point(NamedTuple):
    time: int
    step: int
    sums: Sums

    def figures(self) -> dict[str, float | None]:
        """As people read them: levels are means, and `rate` and `arrival_rate` are tries a second."""
        sums = self.sums
        found = {
            "time": self.time,
            "step": self.step,
            "depth": ratio(sums.depth, sums.depth_seconds),
            "depth_peak": sums.depth_peak,
            "running": ratio(sums.running, sums.seconds),
            "busy": ratio(sums.busy, sums.seconds),
            "draining": ratio(sums.draining, sums.seconds),
            "desired": ratio(sums.desired, sums.seconds),
            "arrival_rate": ratio(sums.arrivals, sums.seconds),
            "rate": ratio(sums.jobs, sums.seconds),
            "jobs": sums.jobs,
            "failed": sums.failed,
            "dead": sums.dead,
            "runtime_seconds": sums.runtime,
            "wait_seconds": sums.wait,
            "estimated_wait_peak_seconds": sums.wait_peak,
        }
        return {name: value and round(value, 4) for name, value in found.items()}


class Event(NamedTuple):
    # A notice is neither of the others: a start, a stop, a pause or a bottleneck.
    kind: Literal["incident", "deploy", "notice"]
    code: str
    began: float
    # None while it goes on.
    ended: float | None
    # It may quote a job's error, so it must be shown as text.
    text: str
    # Empty if it concerns the whole master.
    lanes: tuple[Lane, ...] = ()
    # How often its cause came.
    times: int = 1

    @property
    def key(self) -> tuple[float, str, str]:
        """What stays the same as it goes on."""
        return self.began, self.code, "/".join(self.lanes[0]) if self.lanes else ""

    @property
    def where(self) -> str:
        names = ", ".join("/".join(lane) for lane in self.lanes[:NAMED_LANES])
        more = len(self.lanes) - NAMED_LANES
        return f"{names} and {more} more" if more > 0 else names


def ratio(amount: float | None, per: float | None) -> float | None:
    return amount / per if amount is not None and per else None


def combined(parts: list[Sums]) -> Sums:
    values = []
    for name, column in zip(Sums._fields, zip(Sums(), *parts, strict=True), strict=True):
        known = [value for value in column if value is not None]
        values.append((max if name in PEAKS else sum)(known) if known else None)
    return Sums._make(values)
