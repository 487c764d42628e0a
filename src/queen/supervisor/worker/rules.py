"""The worker's decisions, free of I/O."""

import random
from functools import lru_cache
from typing import Literal, NamedTuple

# An endpoint that is silent for this long gives way to the next.
ANSWER_SECONDS = 5.0
SHORTEST_ANSWER_SECONDS = 1.0
LONGEST_ANSWER_SECONDS = 30.0
IMMEDIATE_POP_DEADLINE = 20.0
QUICK_GRANT = 0.04
SLOW_GRANT = 0.2
SHORTEST_POLL = 0.2
# The shortest wait for which the broker keeps its whole reserve.
ROOMY_POLL = 0.7
LONGEST_POLL = 1.0
LONGEST_POLL_AMONG_QUEUES = 0.4
POLL_SHARE_OF_IDLE_TIME = 1 / 30
FIRST_RETRY_PAUSE = 0.05
LONGEST_RETRY_PAUSE = 2.0
LONGEST_RETRY_AFTER = 30.0
# Three tries then span at least 12 s.
FIRST_BACKOFF = 4.0
LONGEST_BACKOFF = 300.0

# The application may seed the shared generator, and every worker would then draw alike.
chance = random.SystemRandom().random


class Verdict(NamedTuple):
    """What the broker is told about a job."""

    # Never `failed`, which would spend the queue's retryLimit, and so overrule a higher `tries`.
    status: Literal["completed", "retry", "dlq"]
    error: str | None = None


COMPLETED = Verdict("completed")


def dead_letter(name: str, error: str) -> Verdict:
    """The broker keeps nothing else of ours with a dead letter, so the job's name leads the error."""
    return Verdict("dlq", f"job: {name}\n{error}" if name else error)


def exhausted_error(died: bool, tries: int) -> str:
    return f"{'its worker died on the last try' if died else 'it has no try left'} (tries = {tries})"


def backoff(delays: tuple[float, ...] | None, attempt: int, chance: float) -> float:
    """The delay after that try. `chance`, from 0 to 1, parts jobs that failed together."""
    if delays:
        return delays[min(attempt, len(delays)) - 1]
    return min(LONGEST_BACKOFF, FIRST_BACKOFF * 2.0 ** min(attempt - 1, 16)) * (1 + chance / 4)


@lru_cache
def polls(queues: tuple[str, ...], idle_for: float | None, grant: float | None) -> list[tuple[str, float]]:
    """One round of pops, as (queue, seconds to wait). `idle_for` is None until a round has come up empty.

    A pop is never cancelled: the broker may be granting a lease at that moment, and neither it nor a
    proxy has to answer a closed or half-closed connection. So the wait bounds how long a stop takes.
    It is short when the queue has just gone quiet, which is when the scaler stops workers, and grows
    so that those who stay cost the broker little.

    A job that arrives as a wait ends leaves the broker little time to grant its lease. `grant` is how long
    that last took, if known: only a quick broker gets short waits, and a slow one gets none.
    """
    if idle_for is None or (grant or 0) > SLOW_GRANT:
        return [(queue, 0) for queue in queues]
    # Waiting on several queues at once could lease several jobs, so only the most urgent is waited on.
    first, *others = queues
    shortest = SHORTEST_POLL if grant is not None and grant <= QUICK_GRANT else ROOMY_POLL
    longest = LONGEST_POLL_AMONG_QUEUES if others else LONGEST_POLL
    wait = min(longest, max(shortest, round(idle_for * POLL_SHARE_OF_IDLE_TIME, 1)))
    return [(first, wait), *((queue, 0) for queue in others)]


def pop_deadline(wait: float) -> float:
    """A pop's `timeout` covers the whole request. The broker reserves 50 ms and a quarter, up to 250 ms."""
    return min((wait + 0.05) * 4 / 3, wait + 0.3) if wait else IMMEDIATE_POP_DEADLINE


@lru_cache
def patience(lease: int, failures: int) -> float:
    """For an answer about a lease. At first it leaves time to reach another endpoint before that ends."""
    first = min(ANSWER_SECONDS, max(SHORTEST_ANSWER_SECONDS, lease / 4))
    return min(LONGEST_ANSWER_SECONDS, first * (1 + failures)) if failures else first


def retry_pause(failures: int, retry_after: float | None, chance: float) -> float:
    """How long to leave a failing broker alone. `chance`, from 0 to 1, spreads a pool's workers out."""
    doubling = min(LONGEST_RETRY_PAUSE, FIRST_RETRY_PAUSE * 2.0 ** min(failures - 1, 16))
    return max(doubling * (1 + chance) / 2, min(retry_after or 0, LONGEST_RETRY_AFTER))


def lifetime(max_time: float, chance: float) -> float:
    """`max_time` plus up to a tenth, so that workers that started together do not leave together."""
    return max_time * (1 + chance / 10) if max_time else float("inf")


def timeout_error(timeout: float) -> str:
    return f"timed out after {timeout:g} s (timeout)"
