"""Waits for the next job, through quiet times, the brake and outages."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker.client import BrokerError
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.log import Fatal, log
from queen.supervisor.worker.parts import Parts
from queen.supervisor.worker.reporting.files import POP_FAILURES_REFRESH, PopFailures
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.settling.lease import Lease, chance

SHORTEST_EMPTY_ROUND = 0.15
PACE_SLICE = 0.25
GLANCE_SECONDS = 0.005


class Intake:
    """One thread at a time has the turn to wait on the broker. Any other may only ask once, in passing."""

    def __init__(self, parts: Parts, can_run: Callable[[], bool]) -> None:
        self._parts, self._can_run = parts, can_run
        self._retires_at = time.monotonic() + rules.lifetime(parts.settings.max_time, chance())
        self._turn = threading.Lock()
        self._grant_seconds: float | None = None
        self._failures = PopFailures(parts.settings)
        self._failures.clear()

    def next_lease(self) -> Lease | None:
        """A job, even if a stop came while it was on its way; None once it is time to leave.

        With a job, the calling thread is a member of the company.
        """
        if not self._turn.acquire(blocking=False):
            if lease := self._ask_in_passing():
                return lease
            self._parts.company.give_up_claim()
            self._parts.report.refresh()
            self._turn.acquire()
        try:
            return self._wait_for_job() or self._last_call()
        finally:
            self._turn.release()

    def pause(self, seconds: float) -> None:
        """Sleep, but no longer than the worker is to stay."""
        self._parts.report.refresh()
        self._parts.stop.sleep(min(seconds, self._retires_at - time.monotonic()))

    def close(self) -> None:
        self._failures.clear()

    def _leaving(self) -> bool:
        return self._parts.stop.requested or time.monotonic() >= self._retires_at

    def _ask_in_passing(self) -> Lease | None:
        held_back = self._leaving() or self._failures.count or self._parts.pace.gap(time.monotonic())
        if not held_back and self._can_run() and self._parts.company.join():
            with suppress(BrokerError):
                return self._round(None)
        return None

    def _wait_for_job(self) -> Lease | None:
        idle_since = None
        while not self._leaving():
            began = time.monotonic()
            if (delay := self._parts.pace.delay(began)) > 0:
                self.pause(min(delay, PACE_SLICE))
                continue
            if not (self._can_run() and self._parts.company.join()):
                self.pause(4 * GLANCE_SECONDS)
                continue
            try:
                lease = self._round(None if idle_since is None else began - idle_since)
            except BrokerError as error:
                self._wait_out(error)
                continue
            if self._failures.count:
                log(f"the broker answers again, after {self._failures.count} failed pops")
                self._failures.clear()
            if lease:
                return lease
            self._parts.report.count_empty_poll()
            if idle_since is None:
                idle_since = began
            else:  # Pops that do not wait, or something that answers them at once, must not make us spin.
                self.pause(began + SHORTEST_EMPTY_ROUND - time.monotonic())
        return None

    def _last_call(self) -> Lease | None:
        self._parts.company.join()
        return self._admit(self._parts.broker.last_call())

    def _round(self, idle_for: float | None) -> Lease | None:
        delivery = None
        try:
            for queue, wait in rules.polls(self._parts.settings.queues, idle_for, self._grant_seconds):
                if (delivery := self._pop(queue, wait)) or self._leaving():
                    break
        finally:
            lease = self._admit(delivery)
        return lease

    def _pop(self, queue: str, wait: float) -> Delivery | None:
        began = time.monotonic()
        try:
            delivery = self._parts.broker.pop(queue, wait, self._leaving)
        except BrokerError as error:
            if not (wait and error.code == "timeout"):
                raise
            self._grant_seconds = math.inf
            return None
        if delivery and not wait:
            self._grant_seconds = time.monotonic() - began
        return delivery

    def _admit(self, delivery: Delivery | None) -> Lease | None:
        """The lease of a job that is to run now. Without one, the thread leaves the company."""
        parts = self._parts
        lease = Lease(delivery, parts.broker, parts.settings.retry_after) if delivery else None
        if lease and (lease.due_at > time.monotonic() or lease.renew()):
            parts.keeper.hold(lease)
            review = parts.ledger.review(lease)
            if not review.suspect or rules.verdict_before_running(lease.attempt, parts.settings.tries):
                parts.company.give_up_claim()
            else:
                # Its deliveries that were no try count how often it has been put off.
                may_put_off = 0 <= (review.unnoted_attempt or 0) - lease.job.attempt < rules.MOST_PUT_OFF
                if not self._wait_to_be_alone(may_put_off) and review.unnoted_attempt:
                    # This costs it no try, and another worker may be free.
                    put_off = self._has_long_job() and may_put_off and not self._leaving()
                    parts.keeper.settle(lease, Verdict("retry"), rules.PUT_OFF_SECONDS * put_off)
                    return self._admit(None)
            parts.ledger.note_start(lease, review)
            parts.pace.began(time.monotonic())
            return lease
        parts.company.give_up_claim()
        parts.company.leave()
        parts.report.refresh()
        return None

    def _wait_to_be_alone(self, may_put_off: bool) -> bool:
        """The claim is kept until this thread's next pop, as lost jobs come back together."""
        company = self._parts.company
        if not company.claim():
            return False
        while not (company.is_alone or self._leaving() or (may_put_off and self._has_long_job())):
            self.pause(GLANCE_SECONDS)
        return company.is_alone

    def _has_long_job(self) -> bool:
        runs = self._parts.report.runs
        return bool(runs) and time.monotonic() - runs[0].started >= rules.LONG_JOB_SECONDS

    def _wait_out(self, error: BrokerError) -> None:
        if self._leaving():
            return
        if error.permanent:
            raise Fatal(f"cannot consume: {error}")
        self._failures.record(str(error), time.monotonic())
        if self._failures.count == 1:
            log(f"cannot pop, still trying: {error}")
        pause = rules.retry_pause(self._failures.count, error.retry_after, chance())
        while pause > 0 and not self._leaving():
            self.pause(min(pause, POP_FAILURES_REFRESH))
            self._failures.refresh(time.monotonic())
            pause -= POP_FAILURES_REFRESH
