"""What the worker tells the operator. It leaves `logging` to the application."""

import os
from contextlib import suppress


class Fatal(Exception):
    """The worker can never consume: it logs the message and exits 1."""


def log(message: str) -> None:
    # One write keeps the lines of several workers whole, and takes no lock that a stuck job could hold.
    with suppress(OSError):
        os.write(2, f"queen-worker[{os.getpid()}]: {message}\n".encode(errors="backslashreplace"))
