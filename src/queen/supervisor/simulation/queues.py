"""The broker's queues, as far as waiting times depend on them."""

import random
from collections import deque

from queen.supervisor.policy.observations import Depth
from queen.supervisor.simulation.trace import Job

# Without partitions every job can run beside every other.
NO_PARTITION = -1


class OpenQueue:
    """Unlimited partitions: first in, first out."""

    def __init__(self) -> None:
        self.waiting = self.leased = 0
        self._jobs: deque[Job] = deque()

    def push(self, job: Job) -> None:
        self._jobs.append(job)
        self.waiting += 1

    def lease(self) -> tuple[Job, int] | None:
        if not self._jobs:
            return None
        self.waiting -= 1
        self.leased += 1
        return self._jobs.popleft(), NO_PARTITION

    def acknowledge(self, partition: int) -> None:
        self.leased -= 1

    def depth(self) -> Depth:
        pending = self.waiting + self.leased
        return Depth(pending, self.waiting, self.leased, pending)


class PartitionedQueue:
    """Jobs fall on partitions at random; each partition gives out one at a time, and they take turns."""

    def __init__(self, partitions: int) -> None:
        self.waiting = self.leased = 0
        self._partitions = partitions
        self._random = random.Random(0)
        # A partition is here while it has an unfinished job.
        self._holding: dict[int, deque[Job]] = {}
        self._free: deque[int] = deque()
        self._created: set[int] = set()

    def push(self, job: Job) -> None:
        partition = self._random.randrange(self._partitions)
        if partition not in self._holding:
            self._holding[partition] = deque()
            self._free.append(partition)
            self._created.add(partition)
        self._holding[partition].append(job)
        self.waiting += 1

    def lease(self) -> tuple[Job, int] | None:
        if not self._free:
            return None
        partition = self._free.popleft()
        self.waiting -= 1
        self.leased += 1
        return self._holding[partition].popleft(), partition

    def acknowledge(self, partition: int) -> None:
        self.leased -= 1
        if self._holding[partition]:
            self._free.append(partition)
        else:
            del self._holding[partition]

    def depth(self) -> Depth:
        return Depth(
            self.waiting + self.leased, self.waiting, self.leased, len(self._holding), len(self._created)
        )
