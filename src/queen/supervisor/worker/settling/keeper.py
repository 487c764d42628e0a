"""Keeps the worker's leases alive, and ends backoffs, whatever its jobs are doing.

Those who run jobs only write down what they hold. The keeper is called often enough to find each lease
before anything is due, so a short job costs no thread switch.
"""

import math
import threading
import time
from collections import deque
from contextlib import suppress

from queen.supervisor.worker.reporting.files import LeasesFile
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.settling.lease import Lease

MOST_ERRANDS = 32
# How long a worker that is leaving stays for a backoff to end. It covers the default ones of three tries.
LONGEST_STAY = 10
# It does not stay if the lease will end this soon after the backoff.
TOLERATED_DELAY = 2.5


class Keeper:
    def __init__(self, file: LeasesFile) -> None:
        self._file = file
        self._in_hand: set[Lease] = set()
        self.backing_off: set[Lease] = set()
        # Set when something may be due sooner than `tend` last said.
        self.changed = threading.Event()
        self._waiting: deque[Lease] = deque()
        self._in_care: set[Lease] = set()
        self._errands: list[threading.Thread] = []

    def hold(self, lease: Lease) -> None:
        self._in_hand.add(lease)
        self._file.add(lease.delivery.names)

    def settle(self, lease: Lease, verdict: Verdict, delay: float = 0) -> None:
        self._in_hand.discard(lease)
        if delay:
            self._file.remove(lease.delivery.names, erase=True)
            lease.back_off(verdict, delay)
            self.backing_off.add(lease)
            self.changed.set()
        else:
            lease.settle(verdict)
            self._file.remove(lease.delivery.names, erase=False)

    def tend(self, now: float) -> float:
        """Start what is due, on other threads since the broker may be slow. Returns when more will be."""
        soonest = math.inf
        for lease in (self._in_hand.copy() | self.backing_off.copy()) - self._in_care.copy():
            if (due_at := lease.due_at) > now:
                soonest = min(soonest, due_at)
            else:
                self._in_care.add(lease)
                self._waiting.append(lease)
        self._errands = [errand for errand in self._errands if errand.is_alive()]
        for _ in range(min(len(self._waiting), MOST_ERRANDS - len(self._errands))):
            errand = threading.Thread(target=self._run_errands, name="queen-leases", daemon=True)
            try:
                errand.start()
                self._errands.append(errand)
            except RuntimeError:  # The host has no thread to spare.
                self._run_errands()
        return soonest

    def see_backoffs_out(self) -> None:
        """Before the process ends. Long ones are left to end with their leases."""
        leave_at = time.monotonic() + LONGEST_STAY
        for lease in self.backing_off.copy():
            if lease.release_at <= min(leave_at, lease.ends_at - TOLERATED_DELAY):
                while lease in self.backing_off and time.monotonic() < leave_at + TOLERATED_DELAY:
                    time.sleep(0.02)

    def _run_errands(self) -> None:
        with suppress(IndexError):
            while lease := self._waiting.popleft():
                if (lease in self._in_hand or lease in self.backing_off) and not lease.tend():
                    self.backing_off.discard(lease)
                self._in_care.discard(lease)
                self.changed.set()
