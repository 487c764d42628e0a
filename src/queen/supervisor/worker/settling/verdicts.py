"""Tells the broker what became of a job, for as long as its lease may last."""

import math
import time

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker.client import Broker, BrokerError
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.log import log
from queen.supervisor.worker.rules import Verdict

MOST_REFUSALS = 6


def give_verdict(broker: Broker, delivery: Delivery, verdict: Verdict, ends_at: float) -> bool:
    """False if the broker did not take it."""
    failures = refusals = 0
    while True:
        try:
            if not (refusal := broker.acknowledge(delivery, verdict, failures)):
                return True
            # A broker whose database is down refuses too. Only the lease itself can say that it is over.
            left = math.ceil(max(1, ends_at - time.monotonic()))
            if not broker.extend(delivery, left, failures):
                log(f"the broker refused the verdict on {delivery.job}, which may run again: {refusal}")
                return False
            # One that can extend a lease, and still refuses, has something against this job.
            refusals += 1
            raise BrokerError(refusal, permanent=refusals > MOST_REFUSALS)
        except BrokerError as error:
            failures += 1
            remaining = ends_at - time.monotonic()
            if error.permanent or remaining <= 0:
                log(f"gave up acknowledging {delivery.job}, which will be delivered again: {error}")
                return False
            if failures == 1:
                log(f"cannot acknowledge {delivery.job}, trying for {remaining:.0f} s more: {error}")
            pause = rules.retry_pause(failures, error.retry_after, rules.chance())
            # Closer together near the end, so that a broker back at the last moment is not missed.
            time.sleep(min(pause, max(remaining / 2, rules.FIRST_RETRY_PAUSE)))
