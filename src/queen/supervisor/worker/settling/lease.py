"""A leased job, from the pop until the broker has its verdict."""

import math
import random
import time

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker.client import Broker, BrokerError
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.log import log
from queen.supervisor.worker.rules import Verdict

RENEWALS_PER_LEASE = 3
# A lease outlasts its job's backoff by this much, which leaves time for the verdict.
BACKOFF_MARGIN = 1

# The application may seed the shared generator, and every worker would then draw alike.
chance = random.SystemRandom().random


class Lease:
    # For a job that waits out a backoff: when the broker is to get which verdict.
    release_at = math.inf
    _verdict: Verdict | None = None
    _failures = 0
    _not_before = 0.0
    _lost = _settling = False

    def __init__(self, delivery: Delivery, broker: Broker, seconds: int) -> None:
        self.delivery, self.job = delivery, delivery.job
        self.ends_at = time.monotonic() + seconds - delivery.late
        self._broker, self._seconds = broker, seconds

    @property
    def attempt(self) -> int | None:
        """None if the broker does not count deliveries."""
        return self.delivery.number and self.job.attempt

    @property
    def due_at(self) -> float:
        """When `tend` has something to do."""
        if self._verdict is None:
            renew_at = self.ends_at - self._seconds * (1 - 1 / RENEWALS_PER_LEASE)
        else:
            renew_at = 0 if self.ends_at < self.release_at + BACKOFF_MARGIN else math.inf
        return min(self.release_at, math.inf if self._lost else max(renew_at, self._not_before))

    def tend(self) -> bool:
        """Renew it, or end its backoff. False once it needs no more care."""
        if self._verdict is None or time.monotonic() < self.release_at:
            self.renew()
            return True
        if not self._lost:
            self.settle(self._verdict)
        return False

    def back_off(self, verdict: Verdict, seconds: float) -> None:
        """A verdict cannot ask for a delay, so the lease is kept, and made to outlast the worker."""
        self.release_at, self._verdict = time.monotonic() + seconds, verdict
        if self.ends_at < self.release_at + BACKOFF_MARGIN:
            self.renew()

    def renew(self) -> bool:
        """False if the lease is known to have ended."""
        began = time.monotonic()
        seconds = math.ceil(self.release_at - began) + BACKOFF_MARGIN if self._verdict else self._seconds
        try:
            self._lost = not self._broker.extend(self.delivery, seconds, self._failures)
        except BrokerError as error:
            self._failures += 1
            if self._failures == 1:
                log(f"cannot renew the lease of {self.job}, still trying: {error}")
            pause = rules.retry_pause(self._failures, error.retry_after, chance())
            self._not_before = time.monotonic() + min(pause, self._seconds / RENEWALS_PER_LEASE / 2)
            return True
        if not self._lost:
            self.ends_at, self._failures = max(self.ends_at, began + seconds), 0
        elif not self._settling:
            log(f"the lease of {self.job} has expired, so the job will be delivered again")
        return not self._lost

    def settle(self, verdict: Verdict) -> None:
        """Give the verdict, trying for as long as the lease lasts."""
        self._settling = True
        failures = 0
        while True:
            try:
                if refusal := self._broker.acknowledge(self.delivery, verdict, failures):
                    log(f"the broker refused the verdict on {self.job}, which may run again: {refusal}")
                return
            except BrokerError as error:
                failures += 1
                remaining = self.ends_at - time.monotonic()
                if error.permanent or remaining <= 0:
                    log(f"gave up acknowledging {self.job}, which will be delivered again: {error}")
                    return
                if failures == 1:
                    log(f"cannot acknowledge {self.job}, trying for {remaining:.0f} s more: {error}")
                pause = rules.retry_pause(failures, error.retry_after, chance())
                # Closer together near the end, so that a broker back at the last moment is not missed.
                time.sleep(min(pause, max(remaining / 2, rules.FIRST_RETRY_PAUSE)))
