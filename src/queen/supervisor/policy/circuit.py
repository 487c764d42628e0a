"""Which exits are crashes, and how a queue's starts are delayed after them.

Below five consecutive crashes each one doubles a delay, after which workers start as usual. From the fifth
the circuit is open: after the longest delay it admits one probe, and nothing more until that is stable.
"""

import math
import signal
from typing import Literal

from attrs import define

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.worker import Worker

FAILURES_TO_OPEN = 5
INSTANT_SECONDS = 1
MEMORY_STATUS = 12

# `unclear` is an instant exit 0 of a worker that does not say whether it did a job.
ExitCause = Literal["planned", "memory", "timeout", "worn", "unclear", "crash"]
CircuitState = Literal["closed", "backoff", "open", "probe"]


def classify(worker: Worker, exit: Exit, pool: Pool, now: float) -> ExitCause:
    uptime = now - worker.started_at
    if exit.code == 0:
        if uptime >= INSTANT_SECONDS or exit.marker == "restart" or exit.left_telemetry or worker.jobs:
            return "planned"
        return "crash" if worker.report else "unclear"
    if exit.code == MEMORY_STATUS and exit.marker == "memory":
        return "memory"
    if exit.code == -signal.SIGKILL and exit.marker == "timeout":
        return "timeout"
    return "worn" if uptime >= pool.stable_after else "crash"


@define
class Circuit:
    failures: int = 0
    crashed_at: float = -math.inf
    retry_at: float = -math.inf
    probe: Worker | None = None

    @property
    def open(self) -> bool:
        return self.failures >= FAILURES_TO_OPEN

    @property
    def state(self) -> CircuitState:
        if self.probe:
            return "probe"
        if self.open:
            return "open"
        return "backoff" if self.failures else "closed"

    def admits(self, now: float) -> bool:
        return self.probe is None and now >= self.retry_at

    def started(self, worker: Worker) -> None:
        if self.open:
            self.probe = worker

    def crashed(self, worker: Worker, pool: Pool, now: float) -> None:
        if self.probe not in (None, worker):
            return
        self.failures += 1
        doubled = pool.restart_backoff * 2 ** (min(self.failures, FAILURES_TO_OPEN) - 1)
        delay = pool.restart_backoff_max if self.open else min(doubled, pool.restart_backoff_max)
        self.probe, self.crashed_at, self.retry_at = None, now, now + delay

    def left_cleanly(self, worker: Worker) -> None:
        if self.probe in (None, worker):
            self.reset()

    def released(self, worker: Worker) -> None:
        """The worker left without showing whether the fault is gone."""
        if self.probe is worker:
            self.probe = None

    def vouched_for_by(self, worker: Worker, pool: Pool, now: float) -> bool:
        """Whether this worker shows that the fault is gone."""
        stable = worker.jobs > 0 or now - worker.started_at >= pool.stable_after
        return stable and worker.started_at >= self.crashed_at and self.probe in (None, worker)

    def reset(self) -> None:
        self.failures, self.retry_at, self.probe = 0, -math.inf, None
