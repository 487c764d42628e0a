"""Ends a worker whose jobs cannot be stopped, and gives their verdicts only once they have.

No thread can be killed, but `exec` ends them all. So the worker turns into a small program, under the
same pid, which kills what the jobs started, tells the broker, and then kills itself.
"""

import os
import pickle
import signal
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from queen.supervisor.worker.broker.client import Broker
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.verdicts import give_verdict
from queen.supervisor.worker.stop import STOP_SIGNALS

_PROGRAM = """import pickle, sys
with open(int(sys.argv[1]), "rb") as file:
    sys.path[:] = pickle.load(file)
    finish = pickle.load(file)
finish()"""
# As they were before the application could change them.
_ENVIRONMENT, _PATH = dict(os.environ), [os.path.abspath(folder) for folder in sys.path]


class Unsettled(NamedTuple):
    delivery: Delivery
    verdict: Verdict
    ends_at: float


def end_worker(settings: Settings, jobs: list[Unsettled], not_before: float, leases_file: str | None) -> None:
    """It returns only on a fault. The master can then hand the jobs back, or else their leases end."""
    child_processes.suspend()
    finish = partial(_finish, settings, jobs, not_before, leases_file, child_processes.elders)
    # In memory where that can be done, since the settings hold the token and the disk may be full.
    create = getattr(os, "memfd_create", None)
    with open(create("verdicts"), "w+b") if create else tempfile.TemporaryFile() as file:
        pickle.dump(_PATH, file)
        pickle.dump(finish, file)
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        trust = {name: value for name, value in os.environ.items() if name.startswith("SSL_CERT_")}
        os.execve(sys.executable, [sys.executable, "-Pc", _PROGRAM, str(file.fileno())], _ENVIRONMENT | trust)


def _finish(
    settings: Settings, jobs: list[Unsettled], not_before: float, leases_file: str | None, elders: set[int]
) -> None:
    try:
        child_processes.elders.update(elders)
        child_processes.kill()
        time.sleep(max(0, not_before - time.monotonic()))
        broker = Broker(settings)
        for job in jobs:
            give_verdict(broker, *job)
        with suppress(OSError):
            os.truncate(leases_file or "", 0)
    finally:
        child_processes.kill_with_worker()
