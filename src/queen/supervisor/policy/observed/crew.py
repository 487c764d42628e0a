"""What reports have shown of a crew: its workers now, and its jobs so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.observations import NO_DETAILS, Details, Failure, Report, Suspension
from queen.supervisor.policy.observed.cpu import ObservedCpu
from queen.supervisor.policy.observed.kinds import Kinds
from queen.supervisor.policy.observed.leases import LostLeases
from queen.supervisor.policy.observed.mean import RecentMean
from queen.supervisor.policy.observed.tries import Counts, KindId, News, from_telemetry, from_totals
from queen.supervisor.policy.observed.work import Lately, ObservedWork
from queen.supervisor.policy.observed.worker import ObservedWorker

MOST_PROBLEMS = 5
NO_WORK = (0, 0, 0, 0.0)
# A worker that is idle for less than this is only fetching its next job.
SPARE_SECONDS = 0.1


class QueueWork(NamedTuple):
    """The totals of one queue. They are exact, also where there are more kinds than a report can list."""

    counts: Counts = Counts()
    runtime: RecentMean = RecentMean()


@define(eq=False)
class ObservedCrew:
    # Its running workers, as last counted.
    counted_at: float = -math.inf
    jobs_in_hand: int = 0
    busy_workers: int = 0
    ready_workers: int = 0
    oldest_job_seconds: float = 0
    # Since when none has had a moment to spare, and how long the longest idle one has been without a job.
    saturated_since: float = math.inf
    idle_seconds: float = 0
    polled_at: float = -math.inf
    # Failed jobs whose leases its workers hold until the next try.
    backing_off: int = 0
    lost_leases: LostLeases = field(factory=LostLeases)
    # What they say keeps them from taking jobs; whether Laravel's file says so; and when either last did.
    suspended: Suspension | None = None
    maintenance: bool = False
    suspended_at: float = -math.inf

    # Over all the workers that it has had.
    jobs_finished: int = 0
    job_seconds: float = 0
    worked_at: float = -math.inf
    finished_at: float = -math.inf
    runtime: RecentMean = field(factory=RecentMean)
    work: ObservedWork = field(factory=ObservedWork)
    lately: Lately = field(factory=Lately)
    cpu: ObservedCpu = field(factory=ObservedCpu)
    wait: RecentMean = field(factory=RecentMean)
    wait_at: float = -math.inf
    kinds: Kinds = field(factory=Kinds)
    # Empty until something has told of outcomes.
    by_queue: dict[str, QueueWork] = field(factory=dict)
    # What its running workers say that they cannot do.
    problems: tuple[str, ...] = ()

    def record_report(self, worker: ObservedWorker, report: Report | None, now: float) -> None:
        if report is None:
            worker.record_silence(now, expected=self.maintenance)
            return
        before, details_before, busy_before = worker.report, worker.details, worker.busy_seconds
        worker.record_report(report, now)
        if report is before and not worker.in_hand:
            return
        seconds = max(0, worker.busy_seconds - busy_before)
        self.job_seconds += seconds
        self.work.record_time(seconds)
        worked = max(0, report.worked - (before.worked if before else 0))
        if (finished := report.jobs - (before.jobs if before else 0)) > 0:
            self.jobs_finished += finished
            self.worked_at = self.finished_at = now
            self.runtime = self.runtime.plus(finished, worked)
        went_well = finished > 0
        if worker.details:
            went_well = worker.details.succeeded > (details_before or NO_DETAILS).succeeded
            if worker.details is not details_before:
                self._record_details(worker, worker.details, details_before or NO_DETAILS, worked, now)
        elif went_well:
            news = News(KindId("", ""), Counts(finished, seconds=worked))
            self.work.record_news(news, self.runtime.mean or 0)
        worker.program.record_work(seconds, went_well=went_well)

    def record_death(self, worker: ObservedWorker, error: str, now: float) -> None:
        """A worker that dies inside a job cannot report that the try has failed."""
        worker.program.record_death()
        if job := worker.job:
            id, first = worker.kind_id(job.queue, job.name), job.attempt <= 1
            counts = Counts(failed=1, missed=first, seconds=now - worker.since)
            failure = Failure(job.name, id=job.id, error=error)
            self._record_news(worker, News(id, counts, run=[worker.since] * first, failure=failure), now)
            self._record_queue(id.queue, Counts(failed=1), None)
            self.finished_at = now

    def record_telemetry(
        self,
        worker: ObservedWorker,
        queue: str,
        tries: tuple[int, int],
        most: int,
        runtime: float,
        now: float,
    ) -> None:
        """`tries` are those that finished and those that failed. A job has at `most` so many."""
        if worker.details or worker.program.detailed:
            return
        news = from_telemetry(queue, *tries, most, now)
        news = news._replace(counts=news.counts._replace(seconds=tries[0] * runtime))
        self._record_news(worker, news, now)
        self._record_queue(queue, news.counts, None)
        self.finished_at = now

    def judge_kinds(self, workers: Iterable[ObservedWorker], now: float) -> None:
        begun: defaultdict[KindId, list[float]] = defaultdict(list)
        waiting: Counter[KindId] = Counter()
        for worker in workers:
            if worker.details and (worker.in_hand or worker.details.backing_off):
                for id, began in worker.tries(now):
                    begun[id].append(began)
                for kind in worker.details.kinds or ():
                    if kind.waiting:
                        waiting[worker.kind_id(kind.queue, kind.name)] += kind.waiting
        self.kinds.judge(begun, waiting, now)

    def count(self, running: Iterable[ObservedWorker], now: float) -> None:
        in_hand, busy, idle, backing_off, oldest = 0, 0, 0, 0, now
        self.suspended, idle_since, problems = None, now, set[str]()
        for worker in running:
            if worker.in_hand:
                in_hand, busy, oldest = in_hand + worker.in_hand, busy + 1, min(oldest, worker.since)
            elif worker.idle:
                idle, idle_since = idle + 1, min(idle_since, worker.since)
            if worker.details:
                backing_off += worker.details.backing_off
                problems.update(worker.details.problems)
                self.suspended, self.polled_at = (
                    self.suspended or worker.details.held,
                    max(self.polled_at, worker.polled_at),
                )
        self.lately = self.work.close(now - self.counted_at)
        self.jobs_in_hand, self.backing_off = in_hand, backing_off
        self.problems = tuple(sorted(problems)[:MOST_PROBLEMS]) if busy + idle else self.problems
        self.busy_workers, self.ready_workers = busy, busy + idle
        self.oldest_job_seconds, self.counted_at = now - oldest, now
        self.idle_seconds = now - idle_since
        spare = self.idle_seconds > SPARE_SECONDS or not busy + idle
        self.saturated_since = math.inf if spare else min(self.saturated_since, now)
        if in_hand:
            self.worked_at = now
        if self.suspended or self.maintenance:
            self.suspended_at = now

    def record_maintenance(self, down: bool) -> None:
        self.maintenance = down

    def _record_details(
        self, worker: ObservedWorker, details: Details, before: Details, worked: float, now: float
    ) -> None:
        new = Counts.of_worker(details).since(Counts.of_worker(before))
        unnamed = from_totals(worker.queues[0], new._replace(seconds=worked), details, now)
        for news in unnamed if details.kinds is None else worker.take_news(before, now):
            self._record_news(worker, news, now)
            worked -= news.counts.seconds
        self.work.record_time(0, wasted=max(0, worked) if new.put_back else 0)
        if new.waits:
            self.wait, self.wait_at = self.wait.plus(new.waits, new.waited), now
        if len(worker.queues) == 1:
            self._record_queue(worker.queues[0], new, None)
            return
        for queue in worker.queues:
            succeeded, failed, dead, seconds = details.queues.get(queue, NO_WORK)
            was = before.queues.get(queue, NO_WORK)
            own = Counts(succeeded, failed, dead=dead).since(Counts(was[0], was[1], dead=was[2]))
            self._record_queue(queue, own, max(0, seconds - was[3]))

    def _record_news(self, worker: ObservedWorker, news: News, now: float) -> None:
        self.kinds.record(news, now)
        kind = self.kinds.get(news.kind)
        self.work.record_news(news, (kind and kind.runtime.mean) or 0)
        worker.record_news(news, now)
        if len(worker.queues) > 1 and news.counts.put_back:
            self._record_queue(news.kind.queue, Counts(put_back=news.counts.put_back), None)

    def _record_queue(self, queue: str, new: Counts, seconds: float | None) -> None:
        counts, runtime = self.by_queue.get(queue, QueueWork())
        runtime = runtime if seconds is None else runtime.plus(new.succeeded + new.failed, seconds)
        self.by_queue[queue] = QueueWork(counts.plus(new), runtime)
