"""Notices a service that admits only so many calls a second, and keeps a held kind just below that.

The sign of it is that many tries are refused, while others succeed, among them jobs that had missed before.
Bad jobs give the first two, but never the third.
"""

import math
from collections import deque

from attrs import define, field

from queen.supervisor.policy.observed.tries import Counts

# Most limits are counted by the second, so this sees two whole periods.
WINDOW_SECONDS = 2
# The pace is this part of the rate that was admitted. It doubles in the second figure, as that may rise.
MARGIN = 0.7
DOUBLING_SECONDS = 180
# It ends when no job has been refused or made to wait for this long, or if refusals go on for that long in
# spite of it, since then the rate is not their cause.
SETTLING_SECONDS = 6


@define(eq=False)
class Admission:
    # The latest tries included a success.
    is_open: bool = False
    _waited_at: float = -math.inf
    _refused_at: float = -math.inf
    _redeemed: bool = False
    _window: deque[tuple[float, Counts]] = field(factory=deque)
    _first_at: float = math.inf
    _per_second: float = math.inf
    _crowded_since: float = math.inf
    _useless: bool = False

    @property
    def made_wait(self) -> bool:
        return self._waited_at > -math.inf

    def gap(self, now: float) -> float:
        if self._useless or not self.made_wait:
            return 0
        return 2 ** -((now - self._refused_at) / DOUBLING_SECONDS) / self._per_second

    def is_needed(self, now: float) -> bool:
        known = self._per_second < math.inf and not self._useless
        return known and now - max(self._waited_at, self._refused_at) < SETTLING_SECONDS

    def record(self, new: Counts, *, waited: bool, now: float) -> None:
        self._waited_at = now if waited else self._waited_at
        self._redeemed = self._redeemed or new.redeemed > 0
        if new.tries:
            self.is_open, self._first_at = new.succeeded > 0, min(self._first_at, now)
            self._window.append((now, new))
        while self._window and self._window[0][0] <= now - WINDOW_SECONDS:
            self._window.popleft()
        admitted = sum(counts.succeeded for _, counts in self._window)
        refused = sum(counts.tries for _, counts in self._window) - admitted
        crowded = self._redeemed and admitted > 1 and 2 * refused > admitted
        self._crowded_since = min(self._crowded_since, now) if crowded and self.gap(now) else math.inf
        self._useless = self._useless or now - self._crowded_since >= SETTLING_SECONDS
        if new.tries > new.succeeded and (crowded or new.put_back):
            self._refused_at = now
        if crowded and self._per_second == math.inf:
            self._per_second = MARGIN * admitted / min(max(1, now - self._first_at), WINDOW_SECONDS)
