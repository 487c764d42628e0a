"""Leases that a broker gave to nobody.

A broker that wakes from a stall serves requests whose workers have given up on them. Each such lease blocks
its partition until it expires. Depth cannot tell it from another host's, so it is believed only after an
outage, and only where this master's workers accounted for the leases before.
"""

import math

from attrs import define

# A lease that is only on its way to a worker, or back, is not missed for this long.
SURE_SECONDS = 4
# Once they are missed, a worker that is taking a job can hide them for about this long.
HIDDEN_SECONDS = 2


@define(eq=False)
class LostLeases:
    # When the last of them expires.
    until: float = -math.inf
    _unheld: int = 0
    _since: float = math.inf
    _counted_at: float = -math.inf
    _others_consume: bool = False

    def record(self, unheld: int, until: float, now: float) -> None:
        """`until` is when the leases of the broker's last outage expire."""
        if not unheld and self.count(now) and now - self._counted_at < HIDDEN_SECONDS:
            return
        if until != self.until or not unheld:
            self._since = math.inf
        if unheld:
            self._since = min(self._since, now)
        self.until, self._unheld, self._counted_at = until, unheld, now
        if now >= until + SURE_SECONDS:
            self._others_consume = self._is_sure

    def count(self, now: float) -> int:
        return self._unheld if self._is_sure and now < self.until and not self._others_consume else 0

    @property
    def _is_sure(self) -> bool:
        return self._counted_at - self._since >= SURE_SECONDS
