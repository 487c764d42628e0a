"""The broker's queues, as far as waiting times depend on them."""

import random
from collections import deque
from collections.abc import Callable

from attrs import define

from queen.supervisor.policy.observations import Depth
from queen.supervisor.simulation.trace import Job


@define(eq=False)
class Message:
    """A job on its way through one queue."""

    job: Job
    # In order of arrival.
    number: int
    queue: "Queue"
    partition: str | int | None
    # When it could first have begun its coming try.
    due: float
    # The tries that it has spent, and how many of them failed.
    attempts: int = 0
    failures: int = 0
    has_begun: bool = False


class Queue:
    """Each partition gives out one job at a time, and they take turns.

    A job that names no partition falls on one at random or, with no number of `partitions`, has its own.
    """

    def __init__(self, name: str, partitions: int | None) -> None:
        self.name, self.waiting, self.leased = name, 0, 0
        # Each is told of every push.
        self.watchers: list[Callable[[Queue], None]] = []
        # Those who wait for a job, the longest first. Each is taken out and called when one becomes free.
        self.takers: dict[Callable[[], None], None] = {}
        self._partitions, self._random = partitions, random.Random(0)
        self._free: deque[Message] = deque()
        # For each partition with an unfinished job, the jobs behind that one.
        self._behind: dict[str | int, deque[Message]] = {}
        self._blocked = 0
        self._created: set[str | int] = set()

    def message(self, job: Job, number: int) -> Message:
        if job.partition is None and self._partitions:
            return Message(job, number, self, self._random.randrange(self._partitions), job.arrival)
        return Message(job, number, self, job.partition, job.arrival)

    def push(self, message: Message) -> None:
        self.waiting += 1
        if (partition := message.partition) is None:
            self._set_free(message)
        elif partition in self._behind:
            self._behind[partition].append(message)
            self._blocked += 1
        else:
            self._behind[partition] = deque()
            self._created.add(partition)
            self._set_free(message)
        for watcher in self.watchers:
            watcher(self)

    def lease(self) -> Message | None:
        if not self._free:
            return None
        self.waiting, self.leased = self.waiting - 1, self.leased + 1
        return self._free.popleft()

    def acknowledge(self, message: Message) -> None:
        """Follow it with `offer`, once the worker that was busy with it has had its chance."""
        self.leased -= 1
        if message.partition is not None:
            if behind := self._behind[message.partition]:
                self._free.append(behind.popleft())
                self._blocked -= 1
            else:
                del self._behind[message.partition]

    def hand_back(self, message: Message) -> None:
        """It keeps its place in its partition."""
        self.waiting, self.leased = self.waiting + 1, self.leased - 1
        self._set_free(message)

    def offer(self) -> None:
        if self.takers and self._free:
            taker = next(iter(self.takers))
            del self.takers[taker]
            taker()

    def depth(self) -> Depth:
        pending = self.waiting + self.leased
        partitions = len(self._created) if self._partitions else None
        return Depth(pending, self.waiting, self.leased, pending - self._blocked, partitions)

    def _set_free(self, message: Message) -> None:
        self._free.append(message)
        self.offer()
