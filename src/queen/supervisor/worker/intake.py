"""Waits for the next job, through quiet times and outages."""

import asyncio
import random
import time
from contextlib import suppress

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker import Broker, BrokerError, Job
from queen.supervisor.worker.files import POP_FAILURES_REFRESH, PopFailures
from queen.supervisor.worker.log import Fatal, log
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.stop import Stop

SHORTEST_EMPTY_ROUND = 0.1


class Intake:
    def __init__(
        self, settings: Settings, broker: Broker, stop: Stop, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._queues = settings.queues
        self._broker = broker
        self._stop = stop
        # The application may seed the shared generator, and every worker would then draw alike.
        self._chance = random.SystemRandom().random
        self._retires_at = time.monotonic() + rules.lifetime(settings.max_time, self._chance())
        self._failures = PopFailures(settings)
        self._failures.clear()
        self._woken = asyncio.Event()
        stop.on_request = lambda: loop.call_soon_threadsafe(self._woken.set)

    async def next_job(self) -> Job | None:
        """A leased job, even if a stop came while it was on its way; None once it is time to leave."""
        idle_since = None
        while not self._leaving():
            began = time.monotonic()
            try:
                if job := await self._poll(None if idle_since is None else began - idle_since):
                    return job
            except BrokerError as error:
                await self._wait_out(error)
                continue
            if idle_since is None:
                idle_since = began
            else:  # Something that answers a long poll at once must not make us spin.
                await self.pause(began + SHORTEST_EMPTY_ROUND - time.monotonic())
        return None

    async def pause(self, seconds: float) -> None:
        """Sleep, but no longer than the worker is to stay."""
        if seconds > 0 and not self._leaving():
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, self._retires_at - time.monotonic())):
                    await self._woken.wait()

    def close(self) -> None:
        self._stop.on_request = lambda: None
        self._failures.clear()

    def _leaving(self) -> bool:
        return self._stop.requested or time.monotonic() >= self._retires_at

    async def _poll(self, idle_for: float | None) -> Job | None:
        job = None
        for queue, wait in rules.polls(self._queues, idle_for):
            job = await self._broker.pop(queue, wait, self._leaving)
            if job or self._leaving():
                break
        if self._failures.count:
            log(f"the broker answers again, after {self._failures.count} failed pops")
            self._failures.clear()
        return job

    async def _wait_out(self, error: BrokerError) -> None:
        if self._leaving():
            return
        if error.permanent:
            raise Fatal(f"cannot consume: {error}")
        self._failures.record(str(error), time.monotonic())
        if self._failures.count == 1:
            log(f"cannot pop, still trying: {error}")
        pause = rules.retry_pause(self._failures.count, error.retry_after, self._chance())
        while pause > 0 and not self._leaving():
            await self.pause(min(pause, POP_FAILURES_REFRESH))
            self._failures.refresh(time.monotonic())
            pause -= POP_FAILURES_REFRESH
