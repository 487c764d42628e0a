"""How jobs have ended: the totals, whether they are failing, and which of them fail most."""

import math
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.observations import Details, Failure

# The share of failures is taken over about this many different jobs.
REMEMBERED_JOBS = 50
# Jobs are failing from the first share until it falls below the second. The gap keeps that from flapping.
FAILING_SHARE = 0.2
MENDED_SHARE = 0.1
# Fewer are chance, unless one has failed for good and none has succeeded.
FAILING_JOBS = 2.5
# With no failure for this long, the old ones say nothing of the present.
FAILING_SECONDS = 300
LISTED_SECONDS = 3600
KEPT_NAMES = 20


class Tally(NamedTuple):
    """Tries, as docs/reports.md counts them."""

    succeeded: int = 0
    failed: int = 0
    dead: int = 0
    retries: int = 0
    retries_failed: int = 0

    @classmethod
    def of(cls, details: Details) -> "Tally":
        return cls(details.succeeded, details.failed, details.dead, details.retries, details.retries_failed)

    @classmethod
    def of_telemetry(cls, finished: int, failed: int, tries: int) -> "Tally":
        """Telemetry does not tell a retry from a first try, so each job is taken to use all of its tries."""
        again = failed - math.ceil(failed / max(tries, 1))
        return cls(max(0, finished - failed), failed, 0, again, again)

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(*(max(0, mine - theirs) for mine, theirs in zip(self, earlier, strict=True)))

    # A first try stands for a different job. One bad job has many tries, and says nothing of the rest.

    @property
    def first_failed(self) -> int:
        return max(0, self.failed - self.retries_failed)

    @property
    def first_succeeded(self) -> int:
        return max(0, self.succeeded - max(0, self.retries - self.retries_failed))


@define
class RecentOutcomes:
    good: float = 0
    bad: float = 0
    failed_at: float = -math.inf
    _failing: bool = False

    @property
    def failing_share(self) -> float | None:
        return self.bad / (self.good + self.bad) if self.good + self.bad else None

    def is_failing(self, now: float) -> bool:
        return self._failing and now - self.failed_at < FAILING_SECONDS

    def record(self, new: Tally, now: float) -> None:
        was_failing = self.is_failing(now)
        if self.bad and now - self.failed_at >= FAILING_SECONDS:
            self.bad = 0
        kept = (1 - 1 / REMEMBERED_JOBS) ** (jobs := new.succeeded + new.first_failed)
        # What a batch adds if its jobs came evenly mixed.
        weight = (1 - kept) * REMEMBERED_JOBS / jobs if jobs else 0
        self.good = self.good * kept + new.succeeded * weight
        self.bad = self.bad * kept + new.first_failed * weight
        if new.failed:
            self.failed_at = now
        share = self.failing_share or 0
        enough = self.bad >= FAILING_JOBS or (new.dead > 0 and not self.good)
        self._failing = share >= MENDED_SHARE if was_failing else share >= FAILING_SHARE and enough


class FailingJob(NamedTuple):
    latest: Failure
    failures: int
    at: float


@define
class FailingJobs:
    _by_name: dict[tuple[str, str], FailingJob] = field(factory=dict)

    def record(self, latest: Failure, failures: int, now: float) -> None:
        before = self._by_name.pop((latest.queue, latest.name), None)
        earlier = before.failures if before and now - before.at < LISTED_SECONDS else 0
        self._by_name[latest.queue, latest.name] = FailingJob(latest, earlier + failures, now)
        if len(self._by_name) > KEPT_NAMES:
            del self._by_name[next(iter(self._by_name))]

    def worst(self, now: float) -> list[FailingJob]:
        recent = [job for job in self._by_name.values() if now - job.at < LISTED_SECONDS]
        return sorted(recent, key=lambda job: -job.failures)

    @property
    def last(self) -> Failure | None:
        return next(reversed(self._by_name.values())).latest if self._by_name else None
