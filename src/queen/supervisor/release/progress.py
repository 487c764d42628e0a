"""Shows how far a download has come: one line redrawn on a terminal, a few lines in a log."""

from collections.abc import Iterable
from typing import TextIO

from queen.supervisor.release.local import Chunks


def with_progress(chunks: Iterable[bytes], name: str, size: int, output: TextIO) -> Chunks:
    terminal = output.isatty()
    step, end = (1, "\r") if terminal else (25, "\n")

    def show(percent: int) -> None:
        print(f"downloading {name}: {percent}% of {size / 2**20:.1f} MiB", end=end, file=output, flush=True)

    received = shown = 0
    show(0)
    try:
        for chunk in chunks:
            received += len(chunk)
            percent = min(100, 100 * received // size) // step * step
            if percent > shown:
                show(shown := percent)
            yield chunk
    finally:
        if terminal:
            print(file=output)
