"""What reports have shown of a crew: its workers now, and its jobs so far."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from attrs import define, field

from queen.supervisor.policy.observations import NO_DETAILS, Details, Failure, Held, Report
from queen.supervisor.policy.observed.cpu import ObservedCpu
from queen.supervisor.policy.observed.leases import LostLeases
from queen.supervisor.policy.observed.mean import RecentMean
from queen.supervisor.policy.observed.outcomes import FailingJobs, Tally
from queen.supervisor.policy.observed.throughput import AtLoad, Runtimes
from queen.supervisor.policy.observed.worker import ObservedWorker

# Queues of a crew that serves several. Their names come from the workers, so their number is bounded.
MOST_QUEUES = 256
# A worker that is idle for less than this is only fetching its next job.
SPARE_SECONDS = 0.1


class QueueWork(NamedTuple):
    tally: Tally = Tally()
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
    held: Held | None = None
    maintenance: bool = False
    held_at: float = -math.inf

    # Over all the workers that it has had.
    jobs_finished: int = 0
    job_seconds: float = 0
    worked_at: float = -math.inf
    finished_at: float = -math.inf
    runtime: RecentMean = field(factory=RecentMean)
    runtimes: Runtimes = field(factory=Runtimes)
    quickest: float = math.inf
    # By the number of binary digits in the number of jobs that were in hand.
    _by_load: dict[int, AtLoad] = field(factory=dict)
    _counted_runtimes: Runtimes = field(factory=Runtimes)
    cpu: ObservedCpu = field(factory=ObservedCpu)
    wait: RecentMean = field(factory=RecentMean)
    wait_at: float = -math.inf
    # None until something has told of an outcome.
    tally: Tally | None = None
    failing_jobs: FailingJobs = field(factory=FailingJobs)
    by_queue: dict[str, QueueWork] = field(factory=dict)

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
        if (finished := report.jobs - (before.jobs if before else 0)) > 0:
            self.jobs_finished += finished
            self.worked_at = self.finished_at = now
            worked = max(0, report.worked - (before.worked if before else 0))
            self.runtime = self.runtime.plus(finished, worked)
        went_well = finished > 0
        if worker.details:
            went_well = worker.details.succeeded > (details_before or NO_DETAILS).succeeded
            if worker.details is not details_before:
                self._record_details(worker, worker.details, details_before or NO_DETAILS, now)
        if went_well and finished > 0:
            # A run of failures says nothing of how long jobs take.
            self.record_runtimes(finished, worked)
        worker.program.record_work(seconds, went_well=went_well)

    def record_runtimes(self, jobs: int, seconds: float) -> None:
        self.runtimes, self.quickest = self.runtimes.plus(jobs, seconds), min(self.quickest, seconds / jobs)

    def lighter_loads(self) -> list[AtLoad]:
        """What its jobs did when it had about half as many in hand as now, or fewer.

        The lightest comes first.
        """
        return [each for _, each in sorted(self._by_load.items()) if 2 * each.load <= self.jobs_in_hand]

    def record_death(self, worker: ObservedWorker, error: str, now: float) -> None:
        """A worker that dies inside a job cannot report that the try has failed."""
        worker.program.record_death()
        if job := worker.job:
            again = int(job.attempt > 1)
            self.record_outcomes(job.queue, new := Tally(0, 1, 0, again, again), now)
            worker.record_outcomes(new, now)
            self.failing_jobs.record(Failure(job.name, 1, job.id, job.queue, error), 1, now)

    def record_outcomes(self, queue: str, new: Tally, now: float) -> None:
        """Those that no worker's own totals hold."""
        self.tally, self.finished_at = (self.tally or Tally()).plus(new), now
        self._record_queue(queue, new, None)

    def count(self, running: Iterable[ObservedWorker], now: float) -> None:
        in_hand, busy, idle, backing_off, oldest = 0, 0, 0, 0, now
        self.held, idle_since = None, now
        for worker in running:
            if worker.in_hand:
                in_hand, busy, oldest = in_hand + worker.in_hand, busy + 1, min(oldest, worker.since)
            elif worker.idle:
                idle, idle_since = idle + 1, min(idle_since, worker.since)
            if worker.details:
                backing_off += worker.details.backing_off
                self.held, self.polled_at = (
                    self.held or worker.details.held,
                    max(self.polled_at, worker.polled_at),
                )
        if self.runtimes is not self._counted_runtimes:
            new, self._counted_runtimes = self.runtimes.since(self._counted_runtimes), self.runtimes
            load = max(1, in_hand, self.jobs_in_hand)
            known = self._by_load.get(load.bit_length(), AtLoad())
            self._by_load[load.bit_length()] = known.plus(load, new)
        self.jobs_in_hand, self.backing_off = in_hand, backing_off
        self.busy_workers, self.ready_workers = busy, busy + idle
        self.oldest_job_seconds, self.counted_at = now - oldest, now
        self.idle_seconds = now - idle_since
        spare = self.idle_seconds > SPARE_SECONDS or not busy + idle
        self.saturated_since = math.inf if spare else min(self.saturated_since, now)
        if in_hand:
            self.worked_at = now
        if self.held or self.maintenance:
            self.held_at = now

    def record_maintenance(self, down: bool) -> None:
        self.maintenance = down

    def _record_details(self, worker: ObservedWorker, details: Details, before: Details, now: float) -> None:
        new = Tally.of(details).since(Tally.of(before))
        self.tally = (self.tally or Tally()).plus(new)
        if any(new):
            worker.record_outcomes(new, now)
        if details.waits > before.waits:
            waited = max(0, details.waited - before.waited)
            self.wait, self.wait_at = self.wait.plus(details.waits - before.waits, waited), now
        if new.failed or new.dead:
            known = {failure.name: failure.count for failure in before.failures}
            for failure in reversed(details.failures):
                # A name that has come back into the list brings its old count with it.
                if more := min(failure.count - known.get(failure.name, 0), max(new.failed, new.dead)):
                    self.failing_jobs.record(failure, max(1, more), now)
        for queue, (*counts, worked) in details.queues.items():
            *earlier, worked_before = before.queues.get(queue, (0, 0, 0, 0.0))
            own = Tally(*map(int, counts)).since(Tally(*map(int, earlier)))
            self._record_queue(queue, own, max(0, worked - worked_before))

    def _record_queue(self, queue: str, new: Tally, seconds: float | None) -> None:
        if queue in self.by_queue or len(self.by_queue) < MOST_QUEUES:
            tally, runtime = self.by_queue.get(queue, QueueWork())
            runtime = runtime if seconds is None else runtime.plus(new.succeeded + new.failed, seconds)
            self.by_queue[queue] = QueueWork(tally.plus(new), runtime)
