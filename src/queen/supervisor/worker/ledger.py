"""Notes on why a job came back, kept in the broker's key/value store for whichever worker gets it next.

The broker only counts deliveries. It cannot tell a job that raised from one that was lost with its
worker, nor either from one that was handed back without a fair try.
"""

import hashlib
import json
import math

from queen.supervisor.worker.broker import Broker, BrokerError
from queen.supervisor.worker.lease import Lease
from queen.supervisor.worker.settings import Settings

NAMESPACE = "queen-worker"
KEEP_SECONDS = 6 * 3600


class Ledger:
    def __init__(self, settings: Settings, broker: Broker) -> None:
        self._settings, self._broker = settings, broker

    def review(self, lease: Lease) -> bool:
        """Correct the try of a job that came back. True if it may be what killed a worker with other jobs."""
        number, concurrent = lease.job.attempt, self._settings.concurrency > 1
        if not concurrent and not 0 < self._settings.tries <= number:
            return False  # Nothing hangs on the answer yet.
        try:
            found = self._broker.key_value(op="getPrefix", ns=NAMESPACE, prefix=self._key(lease), limit=1)
            noted, spent, suspect = map(int, found["rows"][0]["value"])
        except (BrokerError, LookupError, TypeError, ValueError):
            return concurrent
        if 0 <= spent <= noted < number:
            lease.job = lease.job._replace(attempt=spent + number - noted)
        return concurrent and (bool(suspect) or noted != number - 1)

    def note_failure(self, lease: Lease, delay: float) -> None:
        """It harmed no other job, so its next try need not run alone."""
        if self._settings.concurrency > 1:
            self._note(lease, lease.job.attempt, False, delay)

    def note_unspent(self, lease: Lease, suspect: bool) -> bool:
        """This delivery was no try. False if that could not be noted."""
        return self._note(lease, lease.job.attempt - 1, suspect, 0)

    def _note(self, lease: Lease, spent: int, suspect: bool, delay: float) -> bool:
        value, seconds = [lease.delivery.number, spent, suspect], math.ceil(delay) + KEEP_SECONDS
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
