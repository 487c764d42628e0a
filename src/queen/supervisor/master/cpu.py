"""Tells the policy how many cores there are, and measures the workers that it asks about."""

import math

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import ReadCpu
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.processes.cpu import CpuMeter, available_cores

# A container's quota can be changed while it runs.
CORES_SECONDS = 30
# On a host with very many processes, readings are skipped to keep within this part of the master's time.
MOST_OF_THE_TIME = 0.02
LONGEST_REST_SECONDS = 1


class Cpu(Part):
    actions = (ReadCpu,)

    def __init__(self, clock: IReactorTime, policy: Supervision) -> None:
        self._clock, self._policy, self._meter = clock, policy, CpuMeter()
        self.next_tick = self._resting_until = -math.inf

    def on_tick(self, now: float) -> None:
        self.next_tick = now + CORES_SECONDS
        self._policy.cores_read(available_cores())

    def on_action(self, read: ReadCpu) -> None:
        began = self._clock.seconds()
        if began >= self._resting_until:
            times = self._meter.measure(list(read.pids.values()))
            by_worker = {worker: times[pid] for worker, pid in read.pids.items()}
            self._policy.cpu_read(by_worker, self._clock.seconds())
            first = self._resting_until == -math.inf
            cost = 0 if first else self._clock.seconds() - began
            self._resting_until = began + min(cost / MOST_OF_THE_TIME, LONGEST_REST_SECONDS)
