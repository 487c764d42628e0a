"""What reports have shown of one worker, and of the program that it runs."""

import math

from attrs import define, field

from queen.supervisor.policy.observations import NO_DETAILS, Details, JobInHand, Report
from queen.supervisor.policy.observed.kinds import Kinds
from queen.supervisor.policy.observed.tries import Counts, KindId, News, from_kind

# A worker that reports nothing has proven itself by staying up this long...
SILENT_PROOF_SECONDS = 3
# ...unless the same program has reported before: then it is more likely still booting.
BOOT_SECONDS = 30
# What a boot is taken to last until one has been reported.
UNKNOWN_BOOT_SECONDS = 1
# A worker keeps totals for 256 names. Any past this many are counted only in its queue's totals.
MOST_NAMES = 512


@define(eq=False)
class ObservedProgram:
    """One version of a crew's code, over all the workers that have run it."""

    reporting: bool = False
    # Its reports give outcomes too, and it obeys a pace.
    detailed: bool = False
    # They list its kinds of job, and it obeys the turns.
    takes_turns: bool = False
    boot_seconds: float = UNKNOWN_BOOT_SECONDS
    # One of its workers has shown that it can boot.
    booted: bool = False

    counts: Counts = field(factory=Counts)
    # Its own part of the crew's record, by which it is compared with other versions.
    kinds: Kinds = field(factory=Kinds)
    job_seconds: float = 0
    # Workers that have died inside a job since a job last went well.
    deaths_in_a_row: int = 0

    def successor(self) -> "ObservedProgram":
        """What to expect of the next version of the same command."""
        return ObservedProgram(self.reporting, self.detailed, self.takes_turns, self.boot_seconds)

    def record_report(self, report: Report) -> None:
        self.reporting = True
        if report.details or report.activity in ("idle", "busy"):
            self.detailed = report.details is not None
            self.takes_turns = report.details is not None and report.details.kinds is not None

    def record_boot(self, seconds: float | None, *, silent: bool = False) -> None:
        self.booted, self.boot_seconds = True, self.boot_seconds if seconds is None else seconds
        if silent:
            self.reporting = self.detailed = self.takes_turns = False

    def record_work(self, seconds: float, *, went_well: bool) -> None:
        self.job_seconds += seconds
        if went_well:
            self.deaths_in_a_row = 0

    def record_news(self, news: News, now: float) -> None:
        self.counts = self.counts.plus(news.counts)
        self.kinds.record(news, now)

    def record_death(self) -> None:
        self.deaths_in_a_row += 1


@define(eq=False)
class ObservedWorker:
    program: ObservedProgram
    # Those that it serves.
    queues: tuple[str, ...]
    # None until it has a process.
    started_at: float | None = None
    report: Report | None = None
    # The last that could be read: a write may be caught half done.
    details: Details | None = None
    # When the reported activity began, on the master's clock.
    since: float = 0
    read_at: float = -math.inf
    busy_at: float = -math.inf
    # When it was last seen to have asked the broker for a job and got none.
    polled_at: float = -math.inf
    # The jobs that it is running, and its time in jobs with those included.
    in_hand: int = 0
    busy_seconds: float = 0
    # By kind, the different jobs that it has failed since its last success.
    failed_in_a_row: dict[KindId, int] = field(factory=dict)
    _counted: dict[KindId, Counts] = field(factory=dict)
    # It has shown that it can boot, so the worker it succeeds may go.
    proven: bool = False
    resident_bytes: int | None = None

    @property
    def idle(self) -> bool:
        return self.report is not None and self.report.activity == "idle"

    @property
    def jobs(self) -> int:
        return self.report.jobs if self.report else 0

    @property
    def job(self) -> JobInHand | None:
        """The oldest in hand, or the one for whose timeout it is stopping."""
        return self.details.jobs[0] if self.details and self.details.jobs else None

    def kind_id(self, queue: str, name: str) -> KindId:
        named = self.details is not None and self.details.kinds is not None
        return KindId(queue if queue in self.queues else self.queues[0], name if named else "")

    def tries(self, now: float) -> list[tuple[KindId, float]]:
        """Those in progress. Only a kind's oldest is timed, and the others are taken to have begun evenly."""
        tries: list[tuple[KindId, float]] = []
        for kind in (self.details and self.details.kinds) or ():
            if kind.running:
                id, first = self.kind_id(kind.queue, kind.name), min(kind.running_since or now, now)
                tries += ((id, first + (now - first) * each / kind.running) for each in range(kind.running))
        job = self.job if self.in_hand else None
        return tries or ([(self.kind_id(job.queue, job.name), self.since)] if job else [])

    def take_news(self, before: Details, now: float) -> list[News]:
        """Of the kinds that its report lists."""
        news, unchanged = [], before.kinds or ()
        for kind in (self.details and self.details.kinds) or ():
            id = self.kind_id(kind.queue, kind.name)
            if kind not in unchanged and (id in self._counted or len(self._counted) < MOST_NAMES):
                news.append(from_kind(id, kind, self._counted.get(id, Counts()), now))
                self._counted[id] = Counts.of_kind(kind)
        return news

    def record_start(self, now: float) -> None:
        self.started_at = now

    def record_memory(self, resident_bytes: int) -> None:
        self.resident_bytes = resident_bytes

    def record_report(self, report: Report, now: float) -> None:
        started_at = now if self.started_at is None else self.started_at
        if report is not self.report:
            if report.details and report.details.polls > (self.details or NO_DETAILS).polls:
                self.polled_at = now
            before, self.report, self.details = self.report, report, report.details or self.details
            if before is None or before[:5] != report[:5]:
                # The change came after our last read, whatever the worker's own clock says.
                self.since = min(now, max(report.since, self.read_at, started_at)) if report.since else now
            running = self.details.running if self.details else 0
            self.in_hand = max(1, running) if report.activity == "busy" else 0
            self.program.record_report(report._replace(details=self.details))
        self.read_at, self.busy_seconds = now, report.worked
        if self.in_hand:
            began = self.details.running_since if self.details else 0
            self.busy_at = now
            self.busy_seconds += self.in_hand * (now - min(now, max(began, self.since)))
        if not self.proven and (report.activity in ("idle", "busy") or report.jobs):
            self.proven = True
            self.program.record_boot(None if report.jobs else self.since - started_at)

    def record_news(self, news: News, now: float) -> None:
        if news.counts.succeeded:
            self.failed_in_a_row.pop(news.kind, None)
        if news.counts.failed and (news.run or not news.counts.succeeded):
            self.failed_in_a_row[news.kind] = self.failed_in_a_row.get(news.kind, 0) + len(news.run)
        self.program.record_news(news, now)
        if not self.proven:
            self.proven = True
            self.program.record_boot(None, silent=self.report is None)

    def record_silence(self, now: float, *, expected: bool) -> None:
        """It is `expected` in maintenance mode, where an old provider has no event to report on."""
        if self.proven or self.report is not None or self.started_at is None:
            return
        if now - self.started_at >= (
            BOOT_SECONDS if self.program.reporting and not expected else SILENT_PROOF_SECONDS
        ):
            self.proven = True
            self.program.record_boot(None, silent=not expected)
