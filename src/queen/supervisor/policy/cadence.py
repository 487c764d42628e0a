"""When a queue's depth is read: every `poll_interval`, and sooner while that could change its size."""

import math
from collections import deque

from attrs import define, field

# Just over a quarter of a second, so that a read on every tick stays within the limit for one queue.
TICK = 0.26
QUEUE_READS_PER_SECOND = 4
CONNECTION_READS_PER_SECOND = 50
# Busy queues leave a little of the connection's allowance for an idle one that wakes.
CONNECTION_READS_PER_TICK = 12
# A queue that has just grown is left out of the watch this long; meanwhile reports and reads follow it.
WATCH_REST_SECONDS = 1


class RateLimit:
    """At most `count` uses in any one second."""

    def __init__(self, count: int) -> None:
        self._uses = deque([-math.inf] * count, maxlen=count)

    @property
    def last(self) -> float:
        return self._uses[-1]

    def allows(self, now: float) -> bool:
        return now - self._uses[0] > 1

    def use(self, now: float) -> None:
        self._uses.append(now)


@define
class Cadence:
    due: float = -math.inf
    in_flight: bool = False
    # The watch has seen a push since the last read began.
    woken: bool = False
    limit: RateLimit = field(factory=lambda: RateLimit(QUEUE_READS_PER_SECOND))

    def possible(self, now: float) -> bool:
        return not self.in_flight and self.limit.allows(now)

    def begin(self, poll_interval: int, now: float) -> None:
        # Ticks come a little late; counting from the due time keeps that from adding up.
        on_time = self.due <= now < self.due + 2 * TICK
        self.due = (self.due if on_time else now) + poll_interval
        self.in_flight, self.woken = True, False
        self.limit.use(now)
