"""Tells the broker what became of a job, for as long as its lease may last."""

import math
import time
from collections.abc import Callable

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker import wire
from queen.supervisor.worker.broker.client import Broker, BrokerError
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
            if verdict.status == "dlq" and refusals >= DEAD_LETTER_REFUSALS:
                queue = f"{delivery.job.queue}.dead"
                broker.post(b"/api/v1/push", wire.copy_to(queue, delivery), wire.confirm_push)
                log(f"{delivery.job} is kept in {queue!r}, as the broker refuses its dead letter: {refusal}")
                complain(f"dead jobs that the broker cannot file are kept in the queue {queue!r}")
                verdict = rules.COMPLETED
                continue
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
