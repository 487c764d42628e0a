"""queen-ctl status --watch."""

import os
import shutil
import signal
import sys
import time

from queen.supervisor.cli.output import plain, say
from queen.supervisor.cli.status_table import render
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.reader import read_assessed

REFRESH_SECONDS = 0.5
ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
HOME, CLEAR_LINE, CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def watch(path: str) -> int:
    """On a terminal it redraws in place; into a pipe it prints each change."""
    terminal, shown = sys.stdout.isatty(), ""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if terminal:
            _draw(ENTER)
        while True:
            text = _snapshot(path)
            if terminal:
                _draw(HOME + f"{CLEAR_LINE}\n".join(_fitted(text)) + CLEAR_BELOW)
            elif text != shown:
                say(text + "\n")
            shown = text
            time.sleep(REFRESH_SECONDS)
    except KeyboardInterrupt:
        return 0
    finally:
        if terminal:
            _draw(LEAVE)


def _snapshot(path: str) -> str:
    """Opened afresh each time, since the master may be replaced while we watch."""
    try:
        directory = StateDirectory(path)
        try:
            return render(read_assessed(directory, time.time()), time.time())
        finally:
            os.close(directory.fd)
    except (OSError, StateError) as error:
        return plain(error)


def _fitted(text: str) -> list[str]:
    columns, rows = shutil.get_terminal_size()
    lines = text.split("\n")
    if len(lines) > rows:
        lines[rows - 1 :] = [f"... and {len(lines) - rows + 1} more lines"]
    return [line[: columns - 1] for line in lines]


def _draw(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
