"""A running command still imports from its bundle, so it keeps a shared lock there that pruning honours."""

import fcntl
import os


def mark_in_use(bundle: str) -> None:
    """Until this process ends. Children do not inherit the descriptor."""
    try:
        fcntl.flock(os.open(bundle, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        # On a file system without locks, is_in_use fails as well, and so nothing is pruned.
        return


def is_in_use(bundle: str) -> bool:
    try:
        descriptor = os.open(bundle, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False
