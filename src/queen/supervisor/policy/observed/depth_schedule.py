"""When a queue's depth is read: every `poll_interval`, and sooner while that could change its size.

A slow answer puts off the next read, unless a push ends a quiet spell.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable

from attrs import define, field

from queen.supervisor.policy.observations import QueueId
from queen.supervisor.policy.timing import TICK

QUEUE_READS_PER_SECOND = 4
CONNECTION_READS_PER_SECOND = 50
# Busy queues leave a little of the connection's allowance for an idle one that wakes.
CONNECTION_READS_PER_TICK = 12
# After a slow read the queue rests for a multiple of its time, and so leaves the broker's places to others.
SLOW_READ_SECONDS = 0.2
REST_PER_SECOND_READ = 3
LONGEST_REST_SECONDS = 10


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
class _Poll:
    due: float = -math.inf
    began: float = math.inf
    rests_until: float = -math.inf
    was_early: bool = False
    limit: RateLimit = field(factory=lambda: RateLimit(QUEUE_READS_PER_SECOND))


class DepthSchedule:
    """Its methods that return queues take them to be read from that moment."""

    def __init__(self) -> None:
        self.in_flight: set[QueueId] = set()
        # The watch has seen a push to these since their last read began.
        self.pushed_to: set[QueueId] = set()
        self._polls: defaultdict[QueueId, _Poll] = defaultdict(_Poll)
        self._connections: defaultdict[str, RateLimit] = defaultdict(
            lambda: RateLimit(CONNECTION_READS_PER_SECOND)
        )

    def regular(self, queues: Iterable[QueueId], poll_interval: int, now: float) -> list[QueueId]:
        """To be called on every tick, which is also how it times the reads that are out."""
        for poll in (self._polls[queue] for queue in self.in_flight if queue in self._polls):
            if (taken := now - poll.began) > SLOW_READ_SECONDS:
                poll.rests_until = now + min(REST_PER_SECOND_READ * taken, LONGEST_REST_SECONDS)
        due = [
            queue
            for queue in queues
            if now >= max(self._polls[queue].due, self._polls[queue].rests_until)
            and self._is_free(queue, now)
        ]
        for queue in due:
            self._begin(queue, poll_interval, now, early=False)
        return due

    def early(self, queues: Iterable[QueueId], poll_interval: int, now: float) -> list[QueueId]:
        """As many as the broker should be asked for, those that have waited longest first."""
        chosen, taken = [], defaultdict[str, int](int)
        for queue in sorted(queues, key=lambda queue: self._polls[queue].limit.last):
            limit = self._connections[queue.connection]
            if (
                taken[queue.connection] < CONNECTION_READS_PER_TICK
                and self._is_free(queue, now)
                and limit.allows(now)
            ):
                taken[queue.connection] += 1
                limit.use(now)
                self._begin(queue, poll_interval, now, early=True)
                chosen.append(queue)
        return chosen

    def record_push(self, queue: QueueId) -> None:
        self.pushed_to.add(queue)

    def record_answer(self, queue: QueueId) -> None:
        self.in_flight.discard(queue)

    def keep_only(self, queues: Collection[QueueId]) -> None:
        """Any other queue is read at once if it comes back."""
        for queue in self._polls.keys() - queues:
            del self._polls[queue]

    def _is_free(self, queue: QueueId, now: float) -> bool:
        poll = self._polls[queue]
        rested = now >= poll.rests_until or (queue in self.pushed_to and not poll.was_early)
        return queue not in self.in_flight and rested and poll.limit.allows(now)

    def _begin(self, queue: QueueId, poll_interval: int, now: float, *, early: bool) -> None:
        poll = self._polls[queue]
        # Ticks come a little late; counting from the due time keeps that from adding up.
        on_time = poll.due <= now < poll.due + 2 * TICK
        poll.due = (poll.due if on_time else now) + poll_interval
        poll.began, poll.was_early = now, early
        poll.limit.use(now)
        self.in_flight.add(queue)
        self.pushed_to.discard(queue)
