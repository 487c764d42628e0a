"""Finds a slot its next job, among those that wait here or at the broker, through quiet times and outages."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from queen.supervisor.worker import hooks, rules
from queen.supervisor.worker.broker.client import Broker, BrokerError
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.log import Fatal, log
from queen.supervisor.worker.reporting.files import POP_FAILURES_REFRESH, PopFailures
from queen.supervisor.worker.reporting.kinds import LONGEST_NAME
from queen.supervisor.worker.reporting.report import Report
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.lease_keeper import LeaseKeeper
from queen.supervisor.worker.stop import stop

SHORTEST_EMPTY_ROUND = 0.15
GLANCE_SECONDS = 0.02
# How long a measure of the broker's speed is believed.
GRANT_SECONDS = 30.0


class Intake:
    """One slot at a time waits on the broker, and the next in line watches the jobs that wait here.

    Any other may only ask once, in passing.
    """

    def __init__(
        self,
        settings: Settings,
        broker: Broker,
        keeper: LeaseKeeper,
        report: Report,
        can_run: Callable[[], bool],
    ) -> None:
        self._queues, self._broker = settings.queues, broker
        self._keeper, self._leases, self._report, self._can_run = keeper, keeper.leases, report, can_run
        self._retires_at = time.monotonic() + rules.lifetime(settings.max_time, rules.chance())
        self._polling, self._next_in_line = threading.Lock(), threading.Lock()
        # The two take turns, so that neither a backlog nor a job that always comes back keeps the other out.
        self._is_brokers_turn = False
        self._grant: tuple[float, float] | None = None
        # When a queue's limit next lets a job be taken.
        self._may_pop_at = math.inf
        self._failures = PopFailures(settings)
        self._failures.clear()

    def next_lease(self) -> Lease | None:
        """A job, even if a stop came while it was on its way; None once it is time to leave."""
        if not self._polling.acquire(blocking=False):
            if lease := self._ask_in_passing():
                return lease
            self._report.refresh()
            with self._next_in_line:
                while not self._polling.acquire(timeout=self._until_ready(5 * GLANCE_SECONDS)):
                    if not self._leaving() and self._can_run() and (lease := self._begin_waiting()):
                        return lease
        try:
            return self._wait_for_job() or self._admit(self._broker.last_call())
        finally:
            self._polling.release()

    def pause(self, seconds: float) -> None:
        """Sleep, but no longer than the worker is to stay."""
        self._report.refresh()
        stop.sleep(min(seconds, self._retires_at - time.monotonic()))

    def close(self) -> None:
        self._failures.clear()

    def _leaving(self) -> bool:
        return stop.requested or time.monotonic() >= self._retires_at

    def _until_ready(self, most: float) -> float:
        """A job that is ready, and has not begun, cannot just now."""
        seconds = self._leases.ready_at - time.monotonic() if self._leases.waiting.count else most
        return min(most, max(seconds, 0.0005 if seconds > -GLANCE_SECONDS else GLANCE_SECONDS))

    def _ask_in_passing(self) -> Lease | None:
        if not (self._leaving() or self._failures.count) and self._can_run():
            with suppress(BrokerError):
                return self._take(None)[0]
        return None

    def _wait_for_job(self) -> Lease | None:
        idle_since = None
        while not self._leaving():
            began = time.monotonic()
            if not self._can_run():
                self.pause(GLANCE_SECONDS)
                continue
            try:
                lease, is_empty = self._take(None if idle_since is None else began - idle_since)
            except BrokerError as error:
                self._wait_out(error)
                lease, is_empty = None if self._leaving() else self._begin_waiting(), None
            if is_empty is not None and self._failures.count:
                log(f"the broker answers again, after {self._failures.count} failed pops")
                self._failures.clear()
            if lease:
                return lease
            if is_empty:
                self._report.count_empty_poll()
            if is_empty is None or (is_empty and idle_since is not None):
                # Pops that do not wait, or something that answers them at once, must not make us spin.
                until = min(began + SHORTEST_EMPTY_ROUND, self._may_pop_at)
                self.pause(self._until_ready(until - time.monotonic()))
            idle_since = None if is_empty is False else idle_since or began
        return None

    def _take(self, idle_for: float | None) -> tuple[Lease | None, bool | None]:
        """A job that has begun, if any, and whether the broker had none; None if it was not asked."""
        if not self._is_brokers_turn and (lease := self._begin_waiting()):
            return lease, None
        self._is_brokers_turn = False
        delivery, is_empty = (None, None) if self._leases.is_blocked else self._ask_broker(idle_for)
        lease = self._admit(delivery)
        if lease or self._leaving():
            return lease, is_empty
        if lease := self._keeper.begin_waiting(queue_is_empty=bool(is_empty)):
            self._is_brokers_turn = not delivery
        return lease, is_empty

    def _begin_waiting(self) -> Lease | None:
        if lease := self._keeper.begin_waiting():
            self._is_brokers_turn = True
        return lease

    def _ask_broker(self, idle_for: float | None) -> tuple[Delivery | None, bool | None]:
        grant = None
        if idle_for is not None and self._grant and time.monotonic() - self._grant[1] < GRANT_SECONDS:
            grant = self._grant[0]
        is_empty, self._may_pop_at = None, math.inf
        for queue, wait in rules.polls(self._queues, idle_for, grant):
            if seconds := self._keeper.wait_to_pop(queue):
                self._may_pop_at = min(self._may_pop_at, time.monotonic() + seconds)
                continue
            # A long poll must not make a job that waits here late.
            if delivery := self._pop(queue, wait if wait and self._until_ready(wait) >= wait else 0):
                return delivery, False
            is_empty = True
            if self._leaving():
                break
        return None, is_empty

    def _pop(self, queue: str, wait: float) -> Delivery | None:
        began = time.monotonic()
        try:
            delivery = self._broker.pop(queue, wait, self._leaving)
        except BrokerError as error:
            if not (wait and error.code == "timeout"):
                raise
            self._grant = math.inf, began
            return None
        if delivery and not wait:
            self._grant = time.monotonic() - began, began
        return delivery

    def _admit(self, delivery: Delivery | None) -> Lease | None:
        if delivery is None:
            return None
        if hooks.naming and not delivery.unreadable:
            delivery.job = delivery.job._replace(name=self._name(delivery.job.payload))
        return self._keeper.receive(delivery, self._report.kind_of(delivery.job))

    def _name(self, payload: object) -> str:
        for hook in hooks.naming:
            try:
                if name := hook(payload):
                    name = str(name)[:LONGEST_NAME]
                    return name if name.isprintable() else ascii(name)[1:-1][:LONGEST_NAME]
            except (Exception, SystemExit) as error:
                # Its message could quote the payload.
                self._report.complain(f"a job_name hook raised {type(error).__name__}, so a job has no name")
        return ""

    def _wait_out(self, error: BrokerError) -> None:
        if self._leaving():
            return
        if error.permanent:
            raise Fatal(f"cannot consume: {error}")
        self._failures.record(str(error), time.monotonic())
        if self._failures.count == 1:
            log(f"cannot pop, still trying: {error}")
        pause = rules.retry_pause(self._failures.count, error.retry_after, rules.chance())
        while pause > 0 and not self._leaving():
            self.pause(min(pause, POP_FAILURES_REFRESH))
            self._failures.refresh(time.monotonic())
            pause -= POP_FAILURES_REFRESH
