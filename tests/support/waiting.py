"""Waiting on conditions, for tests that drive real processes."""

import time


def wait_until(condition, what, timeout=30):
    """Return the first true value of `condition()`, or fail the test saying `what` never happened."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value
