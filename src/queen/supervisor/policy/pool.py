"""The state of one pool: its lanes, and what it has decided lately."""

import math

from attrs import define

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.lane import Lane
from queen.supervisor.policy.observations import ALONE, Share


@define(eq=False)
class PoolState:
    config: Pool
    lanes: list[Lane]
    # The broker is watched for pushes to its queues.
    watched: bool
    began_at: float
    paused: bool = False
    share: Share = ALONE
    # The other masters of its fleet have been counted, or have been tried.
    counted: bool = False
    # The most workers that the container's memory has room for.
    memory_ceiling: int | None = None
    worker_bytes: int | None = None

    # Something has been observed that sizing has not yet seen.
    stale: bool = True
    sized_at: float = -math.inf
    read_at: float = -math.inf
    stepped_at: float = -math.inf

    @property
    def size(self) -> int:
        return sum(lane.size for lane in self.lanes)

    def begin_again(self, now: float) -> None:
        self.began_at, self.stepped_at, self.stale, self.counted = now, -math.inf, True, False


def is_elastic(pool: Pool) -> bool:
    """Whether a push can change the pool's size or, under `wait`, move a worker between its queues."""
    if pool.balance == "simple":
        return False
    movable = pool.strategy == "wait" and pool.balance == "auto" and len(pool.queues) > 1
    return pool.min_processes < pool.max_processes or movable
