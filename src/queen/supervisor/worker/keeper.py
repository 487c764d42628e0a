"""The thread that does what cannot wait for a blocked main thread.

It renews leases, releases failed jobs when their backoff is over, and ends a job that outruns its
timeout. The main thread only writes down what it holds, and the keeper looks often enough to find each
entry before anything is due, so a short job costs no thread switch.
"""

import asyncio
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker import Broker
from queen.supervisor.worker.lease import RENEWALS_PER_LEASE, Lease
from queen.supervisor.worker.log import log
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.settings import Settings

LONGEST_PATROL = 1.0
SHORTEST_PATROL = 0.05
# How long a worker that is leaving stays for a backoff to end.
LONGEST_STAY = 5


@dataclass(eq=False)
class Run:
    """A job in progress. Whichever thread takes `ending` first gives its verdict."""

    lease: Lease
    started: float
    deadline: float
    ending: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class _Backoff:
    lease: Lease
    verdict: Verdict
    until: float


class Keeper:
    def __init__(
        self, settings: Settings, on_overrun: Callable[[Run], None], on_kill: Callable[[], None]
    ) -> None:
        self._settings = settings
        self._on_kill = on_kill
        self._on_overrun = on_overrun
        self._held: set[Run | _Backoff] = set()
        soonest = (
            LONGEST_PATROL,
            settings.retry_after / RENEWALS_PER_LEASE,
            settings.timeout,
            settings.backoff,
        )
        self._period = max(SHORTEST_PATROL, min(filter(None, soonest)))

    def start(self) -> None:
        threading.Thread(target=self._run, name="queen-lease-keeper", daemon=True).start()

    def begin(self, lease: Lease) -> Run:
        now = time.monotonic()
        run = Run(lease, now, now + (self._settings.timeout or float("inf")))
        self._held.add(run)
        return run

    def end(self, run: Run) -> None:
        """Never returns if the keeper has declared a timeout: the process is about to be killed."""
        run.ending.acquire()
        self._held.discard(run)

    def back_off(self, lease: Lease, verdict: Verdict) -> None:
        """Hold a failed job's lease for `backoff`: an acknowledgement cannot ask for a delay."""
        self._held.add(_Backoff(lease, verdict, time.monotonic() + self._settings.backoff))

    @property
    def is_backing_off(self) -> bool:
        return any(isinstance(entry, _Backoff) for entry in self._held.copy())

    async def hand_back(self, broker: Broker) -> None:
        """Before the process ends: see short backoffs out, and leave long ones to end with their lease."""
        backoffs = [entry for entry in self._held.copy() if isinstance(entry, _Backoff)]
        self._held.difference_update(backoffs)
        leave_at = time.monotonic() + min(LONGEST_STAY, self._settings.retry_after / 2)
        for backoff in sorted(backoffs, key=lambda each: each.until):
            if backoff.until <= leave_at:
                await asyncio.sleep(backoff.until - time.monotonic())
                await backoff.lease.settle(broker, backoff.verdict)
            else:
                await backoff.lease.leave(broker, backoff.until - time.monotonic())

    def _run(self) -> None:
        time.sleep(self._period)  # Nothing is due sooner, and the first pop should not share the CPU.
        asyncio.run(self._patrol())

    async def _patrol(self) -> None:
        broker = Broker(self._settings)
        tasks: dict[Run | _Backoff, asyncio.Task[None]] = {}
        while True:
            held = self._held.copy()
            for entry in tasks.keys() - held:
                tasks.pop(entry).cancel()
            for entry in held - tasks.keys():
                tasks[entry] = asyncio.create_task(self._tend(entry, broker))
            await asyncio.sleep(self._period)

    async def _tend(self, entry: Run | _Backoff, broker: Broker) -> None:
        renewal = asyncio.create_task(entry.lease.keep_alive(broker))
        try:
            if isinstance(entry, Run):
                await self._enforce_timeout(entry, broker)
            else:
                await asyncio.sleep(entry.until - time.monotonic())
                if entry in self._held:
                    await entry.lease.settle(broker, entry.verdict)
                    self._held.discard(entry)
        finally:
            renewal.cancel()

    async def _enforce_timeout(self, run: Run, broker: Broker) -> None:
        while (remaining := run.deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(remaining, 3600))
        if not run.ending.acquire(blocking=False):
            return
        job, error = run.lease.job, rules.timeout_error(self._settings.timeout)
        try:
            self._on_overrun(run)
            await self.hand_back(broker)
            await run.lease.settle(
                broker, rules.verdict_after_running(error, job.attempt, self._settings.tries)
            )
            log(f"{job} {error} and cannot be cancelled, so this worker ends. It was at:\n{_main_stack()}")
            self._on_kill()
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
            os._exit(128 + signal.SIGKILL)  # PID 1 cannot kill itself.


def _main_stack() -> str:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return "".join(traceback.format_stack(frame, limit=8)).rstrip()
