"""The worker's decisions, free of I/O."""

from typing import Literal, NamedTuple

SHORTEST_POLL = 0.2
LONGEST_POLL = 1.0
LONGEST_POLL_AMONG_QUEUES = 0.4
POLL_SHARE_OF_IDLE_TIME = 1 / 30
FIRST_RETRY_PAUSE = 0.05
LONGEST_RETRY_PAUSE = 2.0
LONGEST_RETRY_AFTER = 30.0


class Verdict(NamedTuple):
    """What the broker is told about a job."""

    status: Literal["completed", "retry", "failed", "dlq"]
    error: str | None = None


def verdict_before_running(attempt: int | None, tries: int) -> Verdict | None:
    """Dead-letter a job that used up its tries without a verdict, by killing its workers."""
    if tries and attempt is not None and attempt > tries:
        return Verdict("dlq", f"delivered {attempt} times, and tries is {tries}")
    return None


def verdict_after_running(error: str | None, attempt: int | None, tries: int) -> Verdict:
    if error is None:
        return Verdict("completed")
    if tries and (attempt or 1) >= tries:
        return Verdict("dlq", error)
    if tries and attempt is None:
        # This broker does not count deliveries, so only its own retryLimit can end the retries.
        return Verdict("failed", error)
    # `failed` would spend the queue's retryLimit, and so overrule a higher `tries`.
    return Verdict("retry", error)


def polls(queues: tuple[str, ...], idle_for: float | None) -> list[tuple[str, float]]:
    """One round of pops, as (queue, seconds to wait). `idle_for` is None until a round has come up empty.

    A pop is never cancelled: the broker may be granting a lease at that moment, and neither it nor a
    proxy has to answer a closed or half-closed connection. So the wait bounds how long a stop takes.
    It is short when the queue has just gone quiet, which is when the scaler stops workers, and grows
    so that those who stay cost the broker little.
    """
    first, *others = queues
    if others and idle_for is None:
        return [(queue, 0) for queue in queues]
    # Waiting on several queues at once could lease several jobs, so only the most urgent is waited on.
    longest = LONGEST_POLL_AMONG_QUEUES if others else LONGEST_POLL
    wait = min(longest, max(SHORTEST_POLL, (idle_for or 0) * POLL_SHARE_OF_IDLE_TIME))
    return [(first, wait), *((queue, 0) for queue in others)]


def retry_pause(failures: int, retry_after: float | None, chance: float) -> float:
    """How long to leave a failing broker alone. `chance`, from 0 to 1, spreads a pool's workers out."""
    doubling = min(LONGEST_RETRY_PAUSE, FIRST_RETRY_PAUSE * 2.0 ** min(failures - 1, 16))
    return max(doubling * (1 + chance) / 2, min(retry_after or 0, LONGEST_RETRY_AFTER))


def lifetime(max_time: float, chance: float) -> float:
    """`max_time` plus up to a tenth, so that workers that started together do not leave together."""
    return max_time * (1 + chance / 10) if max_time else float("inf")


def timeout_error(timeout: float) -> str:
    return f"timed out after {timeout:g} s (timeout)"
