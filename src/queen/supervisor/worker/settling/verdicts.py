"""Tells the broker what became of a job, for as long as its lease may last."""

import math
import time
from collections.abc import Callable

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker import wire
from queen.supervisor.worker.broker.client import Broker, BrokerError, persist
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.log import log
from queen.supervisor.worker.rules import Verdict

MOST_REFUSALS = 6
# Queen 1.3.0 takes a push that holds \u0000, but can never file it as a dead letter.
DEAD_LETTER_REFUSALS = 3


def give_verdict(
    broker: Broker,
    delivery: Delivery,
    verdict: Verdict,
    ends_at: float,
    complain: Callable[[str], None] = log,
) -> bool:
    """False if the broker did not take it."""
    refusals = 0

    def tell(failures: int) -> bool:
        nonlocal refusals, verdict
        while refusal := broker.acknowledge(delivery, verdict, failures):
            # A broker whose database is down refuses too. Only the lease itself can say that it is over.
            left = math.ceil(max(1, ends_at - time.monotonic()))
            if not broker.extend(delivery, left, failures):
                log(f"the broker refused the verdict on {delivery.job}, which may run again: {refusal}")
                return False
            # One that can extend a lease, and still refuses, has something against this job.
            refusals += 1
            if verdict.status != "dlq" or refusals < DEAD_LETTER_REFUSALS:
                raise BrokerError(refusal, permanent=refusals > MOST_REFUSALS)
            queue = f"{delivery.job.queue}.dead"
            broker.push(wire.copy_to(queue, delivery), ends_at)
            log(f"{delivery.job} is kept in {queue!r}, as the broker refuses its dead letter: {refusal}")
            complain(f"dead jobs that the broker cannot file are kept in the queue {queue!r}")
            verdict = rules.COMPLETED
        return True

    def warn(error: BrokerError) -> None:
        log(f"cannot acknowledge {delivery.job}, trying for {ends_at - time.monotonic():.0f} s more: {error}")

    try:
        return persist(tell, ends_at, warn)
    except BrokerError as error:
        log(f"gave up acknowledging {delivery.job}, which will be delivered again: {error}")
        return False
