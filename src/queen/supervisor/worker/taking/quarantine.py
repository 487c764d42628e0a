"""Finds which of a dead worker's jobs killed it, while other jobs go on. There is no I/O.

This is group testing in two rounds. Slight suspects run beside sound jobs, a few at a time, so a second
death leaves only a few strong ones. Each of those runs alone, which idles the worker's other slots.
"""

import math

from queen.supervisor.worker.settling.record import Suspicion

# The worker is cleared for about this long at a time, and for a tenth of the time while there is other work.
SPELL_SECONDS = 3.0
REST_PER_SECOND = 9
# It is not cleared behind a job that has run for this long, unless the suspect has waited out a rest.
LONG_JOB_SECONDS = 5.0
LONGEST_REST = 60.0


class Quarantine:
    def __init__(self, concurrency: int) -> None:
        # The size of group that makes the two rounds shortest.
        self._group = math.isqrt(concurrency)
        self.running: dict[object, Suspicion] = {}
        self._spell_began: float | None = None
        self._has_run = False
        self._rest_until = -math.inf

    def is_clearing(
        self, now: float, waiting_since: float | None, running_since: float | None, queue_is_empty: bool
    ) -> bool:
        """Whether the worker is kept for strong suspects. The times are the oldest one's, and any job's."""
        if "strong" in self.running.values():
            return True
        if waiting_since is None:
            wanted = False
        elif running_since is None:
            wanted = queue_is_empty or self._has_time(now)
        else:
            is_in_reach = now - running_since < LONG_JOB_SECONDS or now - waiting_since > LONGEST_REST
            wanted = is_in_reach and self._has_time(now)
        if wanted and self._spell_began is None:
            self._spell_began, self._has_run = now, False
        elif not wanted and self._spell_began is not None:
            self._rest_until = now + min(LONGEST_REST, REST_PER_SECOND * (now - self._spell_began))
            self._spell_began = None
        return wanted

    def admits(self, suspicion: Suspicion, clearing: bool, running: int) -> bool:
        if clearing or suspicion == "strong":
            admitted = clearing and suspicion == "strong" and not running
            self._has_run |= admitted
            return admitted
        return suspicion == "none" or len(self.running) < self._group

    def _has_time(self, now: float) -> bool:
        if self._spell_began is None:
            return now >= self._rest_until
        return not self._has_run or now - self._spell_began < SPELL_SECONDS
