"""How often each job has been lost with its worker on this host, for a broker that counts no deliveries.

A job's tally is a file with a byte for each time, so a worker reads it with one `stat`.
"""

import itertools
import os
import time
from contextlib import suppress

from queen.supervisor.state.directory import StateDirectory, StateError

TALLIES = "tallies"
# Workers remove a tally when its job ends. This is for the jobs that end on another host.
KEEP_SECONDS = 86400
MOST_PRUNED = 256


class Tallies:
    def __init__(self, directory: StateDirectory) -> None:
        self._directory = directory

    def count(self, names: list[str]) -> None:
        if not (names and self._directory.make_private(TALLIES)):
            return
        for name in names:
            with suppress(OSError, StateError):
                fd = self._directory.open(f"{TALLIES}/{name}", os.O_WRONLY | os.O_CREAT)
                with open(fd, "wb") as file:
                    # A hole needs no block, so this works on a full disk too.
                    file.truncate(os.fstat(fd).st_size + 1)
        with suppress(OSError), os.scandir(f"{self._directory.path}/{TALLIES}") as entries:
            for entry in itertools.islice(entries, MOST_PRUNED):
                if entry.stat().st_mtime < time.time() - KEEP_SECONDS:
                    self._directory.remove(f"{TALLIES}/{entry.name}")
