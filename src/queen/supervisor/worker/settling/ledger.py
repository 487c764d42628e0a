"""Notes on a job's tries, kept in the broker's key/value store for whichever worker gets it next.

The broker only counts deliveries. It cannot tell a job that raised from one that was lost with its
worker, nor either from one that was lost before it began. With concurrency, where one job can cost
another a delivery, the first delivery is a try, and a later one is a try only if a note says it began.
Without the store, every delivery is a try.
"""

import hashlib
import json
import math
from typing import NamedTuple

from queen.supervisor.worker.broker.client import Broker, BrokerError
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.lease import Lease

NAMESPACE = "queen-worker"
KEEP_SECONDS = 6 * 3600


class Review(NamedTuple):
    # It may be what killed a worker, and should have no other job beside it.
    suspect: bool = False
    # Set if this delivery is no try until `note_start`: which try it is if that note cannot be written.
    unnoted_attempt: int | None = None


NOTHING_TO_NOTE = Review()


class Ledger:
    def __init__(self, settings: Settings, broker: Broker) -> None:
        self._settings, self._broker = settings, broker

    def review(self, lease: Lease) -> Review:
        """Also corrects the job's `attempt`."""
        number, concurrent = lease.job.attempt, self._settings.concurrency > 1
        # With one job at a time, only a last try hangs on the answer.
        if number == 1 or not (concurrent or 0 < self._settings.tries <= number):
            return NOTHING_TO_NOTE
        try:
            rows = self._broker.key_value(op="getPrefix", ns=NAMESPACE, prefix=self._key(lease), limit=1)[
                "rows"
            ]
            noted, spent, suspect = map(int, rows[0]["value"] if rows else (1, 1, True))
            if not 0 <= spent <= noted < number:
                raise ValueError("a note on some other job")
        except (BrokerError, LookupError, TypeError, ValueError):
            return Review(suspect=concurrent)
        by_deliveries = spent + number - noted
        lease.job = lease.job._replace(attempt=spent + 1 if concurrent else by_deliveries)
        return Review(bool(suspect), by_deliveries) if concurrent else NOTHING_TO_NOTE

    def note_start(self, lease: Lease, review: Review) -> None:
        if review.unnoted_attempt and not self._note(lease, lease.job.attempt, suspect=True):
            lease.job = lease.job._replace(attempt=review.unnoted_attempt)

    def note_failure(self, lease: Lease, delay: float) -> None:
        """It harmed no other job, so its next try need not run alone."""
        if self._settings.concurrency > 1:
            self._note(lease, lease.job.attempt, suspect=False, delay=delay)

    def note_unspent(self, lease: Lease) -> None:
        """Something else kept it from having its try."""
        self._note(lease, lease.job.attempt - 1, suspect=False)

    def _note(self, lease: Lease, spent: int, suspect: bool, delay: float = 0) -> bool:
        value = [lease.delivery.number, spent, suspect]
        seconds = math.ceil(self._settings.timeout + delay) + KEEP_SECONDS
        try:
            self._broker.key_value(
                op="put", ns=NAMESPACE, key=self._key(lease), value=value, ttlSeconds=seconds
            )
        except BrokerError:
            return False
        return True

    def _key(self, lease: Lease) -> str:
        job = lease.job
        identity = [self._settings.consumer_group, job.queue, job.partition, job.id, job.pushed_at]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
