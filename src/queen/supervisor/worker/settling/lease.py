"""A job that this worker holds."""

import math
from typing import Literal

from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.settling.record import BLANK, Record

State = Literal["delivered", "waiting", "running", "settling", "leaving", "gone"]


class Lease:
    """Only `Leases` changes its state."""

    state: State = "delivered"
    # The broker has said that it has ended.
    is_lost = False
    # No other job runs beside it, so a death is its own doing.
    is_alone = False
    # When it was last renewed or failed to be, and how often in a row it has failed.
    renewed_at = next_renewal_at = -math.inf
    renewal_failures = 0
    # What the broker's store holds for it, and since when.
    saved: Record | None = None
    saved_at = -math.inf
    # False if an earlier delivery ended, and nobody said how: in a stall, or in the death of a whole host.
    is_explained = True

    def __init__(self, delivery: Delivery, kind: str, record: Record, due_at: float) -> None:
        self.delivery, self.kind, self.record, self.due_at = delivery, kind, record, due_at
        self.ends_at = delivery.ends_at

    @property
    def is_unsaved(self) -> bool:
        return self.record != (self.saved or BLANK)
