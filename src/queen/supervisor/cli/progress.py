"""A progress bar on stderr: one line redrawn on a terminal, and a few lines in a log if the work is slow."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

WIDTH = 30
QUIET_SECONDS = 1


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the part that is done, from 0 to 1."""
    terminal, began, shown = sys.stderr.isatty(), time.monotonic(), -1
    step, end = (1, "\r") if terminal else (25, "\n")

    def show(done: float) -> None:
        nonlocal shown
        percent = int(100 * min(done, 1)) // step * step
        if percent > shown and (terminal or time.monotonic() - began >= QUIET_SECONDS):
            shown, bar = percent, "#" * (WIDTH * percent // 100)
            print(f"{label} [{bar:{WIDTH}}] {percent}%", end=end, file=sys.stderr, flush=True)

    show(0)
    try:
        yield show
    finally:
        if terminal:
            print("\033[K", end="", file=sys.stderr, flush=True)
