"""The limit on open files: raised for the master, and as it was inherited for its children.

macOS starts a process with 256, and each tagged worker takes one of the master's.
"""

import fcntl
import resource
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import Popen
from typing import Any

# Enough for the most workers, and the most that every macOS grants.
WANTED = 10_240
# What `Popen`, and other threads meanwhile, may need to open.
SPARE = 32


def raise_limit() -> int | None:
    """Returns the old limit, if it was raised."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return soft
    return None


def popen_with_limit(limit: int | None, argv: Sequence[str], **options: Any) -> Popen[bytes]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit is None or soft <= limit:
        return Popen(argv, **options)
    if _has_room_below(limit):
        # Lowering our own for a moment keeps `Popen` on its quick path, which any `preexec_fn` rules out.
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        try:
            return Popen(argv, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    first: Callable[[], object] = options.pop("preexec_fn", lambda: None)

    def prepare() -> None:
        first()
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))

    return Popen(argv, preexec_fn=prepare, **options)


def _has_room_below(limit: int) -> bool:
    """Whether the last few numbers under the limit are all free."""
    for number in range(max(0, limit - SPARE), limit):
        with suppress(OSError):
            fcntl.fcntl(number, fcntl.F_GETFD)
            return False
    return True
