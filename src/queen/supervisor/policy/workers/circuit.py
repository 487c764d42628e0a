"""How a crew's starts are delayed after crashes.

Below five consecutive crashes each one doubles a delay, after which workers start as usual. From the fifth
the circuit is open: after the longest delay it admits one probe, and nothing more until that is stable.
"""

import math
from typing import Literal

from attrs import define

from queen.supervisor.config.model import Pool

FAILURES_TO_OPEN = 5

CircuitState = Literal["closed", "backoff", "open", "probe"]


@define
class Circuit:
    failures: int = 0
    crashed_at: float = -math.inf
    retry_at: float = -math.inf
    # A worker's id.
    probe: int | None = None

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

    def heeds(self, worker: int) -> bool:
        """While a probe runs, no other worker's fate counts."""
        return self.probe in (None, worker)

    def started(self, worker: int) -> None:
        if self.open:
            self.probe = worker

    def crashed(self, pool: Pool, now: float) -> None:
        self.failures += 1
        doubled = pool.restart_backoff * 2 ** (min(self.failures, FAILURES_TO_OPEN) - 1)
        delay = pool.restart_backoff_max if self.open else min(doubled, pool.restart_backoff_max)
        self.probe, self.crashed_at, self.retry_at = None, now, now + delay

    def released(self, worker: int) -> None:
        """The worker left without showing whether the fault is gone."""
        if self.probe == worker:
            self.probe = None

    def reset(self) -> None:
        self.failures, self.retry_at, self.probe = 0, -math.inf, None
