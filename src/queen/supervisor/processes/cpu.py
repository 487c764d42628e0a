"""The cores that workers may use, and the CPU time of a worker with all that it has started."""

import os
from collections import defaultdict
from contextlib import suppress
from typing import Any

from queen.supervisor.policy.observations import CpuTime
from queen.supervisor.processes.cgroup import cpu_quota

# A worker that has started more than this is measured by the first of them.
MOST_DESCENDANTS = 32
MOST_THREADS = 256


def available_cores() -> float:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, cpu_quota() or usable)


class CpuMeter:
    def __init__(self) -> None:
        # Every process of the host, with its parent. Only new ones have to be looked at.
        self._known: dict[int, tuple[Any, int]] = {}

    def measure(self, pids: list[int]) -> dict[int, CpuTime]:
        # Imported here to keep it off the way to the first worker.
        import psutil

        before, self._known, children = self._known, {}, defaultdict(list)
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                known = self._known[pid] = before.get(pid) or ((handle := psutil.Process(pid)), handle.ppid())
                children[known[1]].append(pid)
        found = {}
        for pid in pids:
            family, ran, waited = [pid], 0.0, 0.0
            for member in family:
                family += children[member][: max(0, MOST_DESCENDANTS - len(family))]
                with suppress(psutil.Error, OSError, KeyError):
                    # Its own times, and those of the children that it has reaped.
                    ran += sum(self._known[member][0].cpu_times()[:4])
                    waited += _seconds_waiting(member)
            found[pid] = CpuTime(ran, waited)
        return found


def _seconds_waiting(pid: int) -> float:
    """For a core, by all its threads. Only Linux says."""
    nanoseconds = 0
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task")[:MOST_THREADS]:
            path = f"/proc/{pid}/task/{thread}/schedstat"
            with suppress(OSError, IndexError, ValueError), open(path, "rb", buffering=0) as file:
                nanoseconds += int(file.read().split()[1])
    return nanoseconds / 1e9
