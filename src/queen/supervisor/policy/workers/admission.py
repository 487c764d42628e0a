"""Notices a service that admits only so many calls a second, and keeps a held kind just below that.

The sign of it is that many tries are refused just after others have succeeded, which an outage does not give.
Bad jobs do, so failures count as refusals only once a job that had missed has gone on to succeed.
"""

import math
from collections import deque

from attrs import define, field

from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.observed.tries import Counts

# Most limits are counted by the second, so the window sees two whole periods. Fewer refusals are chance.
WINDOW_SECONDS = 2
FEWEST_REFUSALS = 8
# The pace is this part of the most that a window has admitted, which a window can overstate by half.
MARGIN = 0.65
# In case the limit rises, the pace doubles in this long: soon for tries to spare, and late for last tries.
DOUBLING_SECONDS = 20
LAST_DOUBLING_SECONDS = 180
# If more than this share of jobs miss in spite of the pace, the rate is not the cause.
USELESS_SHARE = 0.15
# It is over when no job has been refused or made to wait for this long.
SETTLING_SECONDS = 6


@define(eq=False)
class Admission:
    _counts: Counts
    # Many tries have been refused lately.
    is_crowding: bool = False
    _waited_at: float = -math.inf
    _refused_at: float = -math.inf
    _redeemed: bool = False
    _last_went_well: bool = False
    _window: deque[tuple[float, Counts]] = field(factory=deque)
    _most_admitted: int = 0
    # None until it has seen the sign; from then, what has happened under its pace.
    _paced: Counts | None = None
    _paced_from: float = math.inf

    @property
    def made_wait(self) -> bool:
        return self._waited_at > -math.inf

    @property
    def binds(self) -> bool:
        paced = self._paced
        return paced is not None and paced.missed < max(FEWEST_REFUSALS, USELESS_SHARE * paced.tries)

    def is_open(self, now: float) -> bool:
        """Whether a try would be admitted now, by the latest ones."""
        if not self.binds:
            return self._last_went_well
        period = now - WINDOW_SECONDS / 2
        used = sum(each.succeeded for at, each in self._window if at > period)
        return self._last_went_well and self._refused_at < period and 2 * used < self._most_admitted

    def gap(self, now: float, *, last_try: bool = False) -> float:
        """Tries to spare are not slowed until a last try has had to wait."""
        if not (self.binds and (self.made_wait or last_try)):
            return 0
        doublings = (now - self._refused_at) / (LAST_DOUBLING_SECONDS if last_try else DOUBLING_SECONDS)
        return math.exp2(-doublings) * WINDOW_SECONDS / (MARGIN * self._most_admitted)

    def is_needed(self, now: float) -> bool:
        return self.binds and now - max(self._waited_at, self._refused_at) < SETTLING_SECONDS

    def record(self, kind: Kind, *, waited: bool, now: float) -> None:
        new, self._counts = kind.counts.since(self._counts), kind.counts
        if self._paced is not None and self.made_wait and self.binds:
            # Workers take a moment to hear of the pace.
            self._paced_from = min(self._paced_from, now + WINDOW_SECONDS / 2)
            self._paced = self._paced.plus(new) if now > self._paced_from else self._paced
        self._waited_at = now if waited else self._waited_at
        self._redeemed = self._redeemed or new.redeemed > 0
        if not new.tries:
            return
        self._last_went_well = new.succeeded > new.put_back
        while self._window and self._window[0][0] <= now - WINDOW_SECONDS:
            self._window.popleft()
        self._window.append((now, new if self._redeemed else new._replace(failed=0)))
        admitted = sum(each.succeeded for _, each in self._window)
        if new.failed and not admitted:
            # What began like a limit is an outage.
            self._paced, self._paced_from, self._redeemed = None, math.inf, False
        refused = sum(each.failed + each.put_back for _, each in self._window)
        self._most_admitted = max(self._most_admitted, admitted)
        self.is_crowding = self.is_crowding or new.tries - new.succeeded >= FEWEST_REFUSALS
        after_a_success = admitted > 1 and kind.succeeded_at < kind.refused_at
        crowded = after_a_success and refused >= max(FEWEST_REFUSALS, admitted / 2)
        if crowded and self._paced is None:
            self._paced, self._refused_at = Counts(), now
        if new.put_back or (new.failed and (crowded or sum(each.missed for _, each in self._window) > 1)):
            self._refused_at = now
