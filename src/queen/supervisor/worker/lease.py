"""A leased job, from the pop until the broker has its verdict."""

import asyncio
import math
import random
import time
from contextlib import suppress

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker import Broker, BrokerError, Job
from queen.supervisor.worker.log import log
from queen.supervisor.worker.rules import Verdict

RENEWALS_PER_LEASE = 3


class Lease:
    def __init__(self, job: Job, seconds: int) -> None:
        self.job = job
        self._seconds = seconds
        self._renewed_at = time.monotonic()
        self._settling = False

    async def keep_alive(self, broker: Broker) -> None:
        """Renew until the lease is settled or lost."""
        failures = 0
        interval = self._seconds / RENEWALS_PER_LEASE
        await asyncio.sleep(self._renewed_at + interval - time.monotonic())
        while not self._settling:
            try:
                extended = await broker.extend(self.job, self._seconds)
            except BrokerError as error:
                failures += 1
                if failures == 1:
                    log(f"cannot renew the lease of {self.job}, still trying: {error}")
                await asyncio.sleep(min(interval / 2, _pause(failures, error)))
                continue
            if not extended:
                if not self._settling:
                    log(f"the lease of {self.job} has expired, so the job will be delivered again")
                return
            self._renewed_at, failures = time.monotonic(), 0
            await asyncio.sleep(interval)

    async def leave(self, broker: Broker, seconds: float) -> None:
        """Give no verdict. The job is delivered again when the lease ends, in `seconds` or more."""
        self._settling = True
        with suppress(BrokerError):
            await broker.extend(self.job, math.ceil(seconds))

    async def settle(self, broker: Broker, verdict: Verdict) -> None:
        """Give the verdict, trying for as long as the lease lasts."""
        self._settling = True
        failures = 0
        while True:
            try:
                if refusal := await broker.acknowledge(self.job, verdict):
                    log(f"the broker refused the verdict on {self.job}, which may run again: {refusal}")
                return
            except BrokerError as error:
                failures += 1
                remaining = self._renewed_at + self._seconds - time.monotonic()
                if error.permanent or remaining <= 0:
                    log(f"gave up acknowledging {self.job}, which will be delivered again: {error}")
                    return
                if failures == 1:
                    log(f"cannot acknowledge {self.job}, trying for {remaining:.0f} s more: {error}")
                # Closer together near the end, so that a broker back at the last moment is not missed.
                await asyncio.sleep(min(_pause(failures, error), max(remaining / 2, rules.FIRST_RETRY_PAUSE)))


def _pause(failures: int, error: BrokerError) -> float:
    return rules.retry_pause(failures, error.retry_after, random.random())
