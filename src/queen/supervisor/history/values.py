"""What the history holds. Times are Unix seconds, and None is unknown."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Literal, NamedTuple

from queen.supervisor.state.directory import StateError
from queen.supervisor.state.documents import Document

NAME = "history.sqlite"

# A pool and one of its queues.
Lane = tuple[str, str]
# The key of the total of all queues.
ALL: Lane = ("", "")
# A pool, a queue and the name of a kind of job.
KindKey = tuple[str, str, str]
# The name of all the kinds that are too many to keep apart.
OTHER = "other"

# The seconds that a stored point spans, finest first. Each divides the next.
STEPS = (10, 120, 1200)
KEPT_SECONDS = 7 * 86400
NAMED_LANES = 3
NAMED_COSTS = 8


class HistoryError(StateError):
    pass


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
    # The longest that any job is known to have waited.
    longest_wait: float | None = None

    put_back: int | None = None

    @property
    def runtime(self) -> float | None:
        return ratio(self.worked, self.timed)

    @property
    def wait(self) -> float | None:
        return ratio(self.waited, self.waits)

    @property
    def known_longest_wait(self) -> float | None:
        """That no job waited is not known of a stretch in which the depth was mostly unknown."""
        return (
            self.longest_wait if self.longest_wait or (self.depth_seconds or 0) > self.seconds / 2 else None
        )


PEAKS = frozenset(Sums._fields[Sums._fields.index("depth_peak") : Sums._fields.index("put_back")])


class Work(NamedTuple):
    """What one kind of job did. The first three count tries, and `dead` counts jobs."""

    succeeded: int = 0
    failed: int = 0
    put_back: int = 0
    dead: int = 0
    # The runtime of the tries that succeeded or failed.
    seconds: float = 0
    # How many waits are known, and their sum.
    waits: int = 0
    waited: float = 0


class KindRecord(NamedTuple):
    work: Work
    # Its last error, and when that came.
    error: str | None = None
    error_at: float | None = None

    def figures(self, key: KindKey) -> dict[str, str | float | None]:
        work = self.work
        runtime, wait = ratio(work.seconds, work.succeeded + work.failed), ratio(work.waited, work.waits)
        return {
            **dict(zip(("supervisor", "queue", "name"), key, strict=True)),
            **dict(zip(Work._fields[:4], work, strict=False)),
            **{"runtime_seconds": runtime and round(runtime, 4), "wait_seconds": wait and round(wait, 4)},
            **{"error": self.error, "error_at": self.error_at},
        }


class Step(NamedTuple):
    """All that was recorded in the shortest of STEPS."""

    time: int
    lanes: Mapping[Lane, Sums]
    kinds: Mapping[KindKey, KindRecord] = {}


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
            "put_back": sums.put_back,
            "dead": sums.dead,
            "runtime_seconds": sums.runtime,
            "wait_seconds": sums.wait,
            "estimated_wait_peak_seconds": sums.wait_peak,
            "wait_peak_seconds": sums.known_longest_wait,
        }
        return {name: value and round(value, 4) for name, value in found.items()}


class Cost(NamedTuple):
    """What an event did to one kind of job."""

    pool: str
    queue: str
    name: str
    failed: int = 0
    put_back: int = 0
    dead: int = 0
    error: str | None = None
    # Whether the brake held the kind, and whether a release was blamed for it.
    held: bool = False
    blamed: bool = False

    @property
    def key(self) -> KindKey:
        return self.pool, self.queue, self.name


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
    # The name of the kind that it is about, if it is about one.
    job: str | None = None
    costs: tuple[Cost, ...] = ()
    # Whether a message about it is still due, so that the next master must take it up.
    unsettled: bool = False

    @property
    def key(self) -> tuple[float, str, str]:
        """What stays the same as it goes on."""
        subject = (*(self.lanes[0] if self.lanes else ()), *filter(None, [self.job]))
        return self.began, self.code, "/".join(subject)

    @property
    def where(self) -> str:
        names = ", ".join("/".join(lane) for lane in self.lanes[:NAMED_LANES])
        more = len(self.lanes) - NAMED_LANES
        return f"{names} and {more} more" if more > 0 else names


class Change(NamedTuple):
    event: Event
    # Whether to tell someone that it has begun or, with `over`, that it has ended.
    news: bool = False
    over: bool = False


def key_of(lane: Document) -> Lane:
    return lane["supervisor"], lane["queue"]


def lanes_of(status: Document) -> dict[Lane, Document]:
    return {key_of(lane): lane for lane in status["pool_status"]}


def kinds_of(lanes: Mapping[Lane, Document]) -> dict[KindKey, Document]:
    return {(*key, kind["name"]): kind for key, lane in lanes.items() for kind in lane.get("kinds", ())}


def job_words(name: str) -> str:
    return name or "jobs with no name"


def added(parts: Iterable[Work]) -> Work:
    return Work._make(map(sum, zip(Work(), *parts, strict=True)))


def summed(costs: Iterable[Cost]) -> tuple[Cost, ...]:
    """One for each kind, the gravest first. Beyond NAMED_COSTS, the rest are one."""
    found: dict[KindKey, Cost] = {}
    for cost in costs:
        found[cost.key] = _both(found[cost.key], cost) if cost.key in found else cost
    ranked = sorted(found.values(), key=lambda cost: (cost.name == OTHER, -cost.dead, -cost.failed))
    if len(ranked) <= NAMED_COSTS:
        return tuple(ranked)
    return (*ranked[: NAMED_COSTS - 1], reduce(_both, ranked[NAMED_COSTS - 1 :])._replace(name=OTHER))


def _both(first: Cost, later: Cost) -> Cost:
    failed, put_back, dead = map(sum, zip(first[3:6], later[3:6], strict=True))
    return Cost(*first.key, failed, put_back, dead, later.error or first.error, later.held, later.blamed)


def ratio(amount: float | None, per: float | None) -> float | None:
    return amount / per if amount is not None and per else None


def combined(parts: list[Sums]) -> Sums:
    values = []
    for name, column in zip(Sums._fields, zip(Sums(), *parts, strict=True), strict=True):
        known = [value for value in column if value is not None]
        values.append((max if name in PEAKS else sum)(known) if known else None)
    return Sums._make(values)
