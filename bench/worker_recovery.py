"""How soon a concurrent pool is back to its rate. Run `python -m bench.worker_recovery [stall] [killer]`.

A real master runs four workers of 50 slots on a backlog of jobs that sleep for about a second. The broker
is then frozen for longer than a lease, or one job kills its worker each time that it runs. The pool has
recovered when the jobs begun in each later two seconds are at least 90% of those before the fault.
"""

import argparse
import os
import signal
import time
from collections import Counter

from bench.support import scratch, show
from tests.support.broker import ChosenBroker
from tests.support.master import Master, fixed, write_config
from tests.support.programs import BIN

WORKERS, SLOTS, LEASE, WINDOW, WATCH = 4, 50, 8, 2, 30
APPLICATION = """
import os, random, signal, time
from queen.supervisor.worker import current_job

def handle(job):
    with open("journal", "a") as journal:
        journal.write(f"{time.monotonic()} {job} {current_job().attempt}\\n")
    time.sleep(random.uniform(0.5, 1.5))
    if job == "killer":
        os.kill(os.getpid(), signal.SIGKILL)
"""


def journal(folder):
    lines = (folder / "journal").read_text().splitlines() if (folder / "journal").exists() else []
    return [(float(at), job, int(attempt)) for at, job, attempt in map(str.split, lines)]


def stall(broker, folder):
    os.kill(broker.pid, signal.SIGSTOP)
    time.sleep(2 * LEASE)
    os.kill(broker.pid, signal.SIGCONT)
    return time.monotonic()


def killer(broker, folder):
    broker.push("work", ["killer"], partition="killer")
    while not (runs := [at for at, job, _ in journal(folder) if job == "killer"]):
        time.sleep(0.5)
    return runs[0]


def measure(fault):
    with scratch() as folder, ChosenBroker() as broker:
        (folder / "application.py").write_text(APPLICATION)
        broker.push("work", range(WORKERS * SLOTS * (WATCH + 25)), partitions=1000)
        keys = {"queues": ["work"], "concurrency": SLOTS, "timeout": 5, "retry_after": LEASE}
        pool = fixed([str(BIN / "queen-worker"), "application:handle"], WORKERS, **keys)
        write_config(folder, broker.url, {"pool": pool})
        with Master(folder) as master:
            master.until(lambda: len(journal(folder)) > 6 * WORKERS * SLOTS, "the full rate", 60)
            before = time.monotonic()
            began = fault(broker, folder)
            time.sleep(began + WATCH - time.monotonic())
            runs, dead = journal(folder), broker.dead_letters("work")

    def rate(start, seconds):
        return sum(start <= at < start + seconds for at, _, _ in runs) / seconds

    usual, name = rate(before - 3, 3), fault.__name__
    slow = [second for second in range(WATCH - WINDOW) if rate(began + second, WINDOW) < 0.9 * usual]
    show(f"{name}: the usual rate", usual, "jobs/s")
    show(f"{name}: back to 90% of it for good after", max(slow, default=-1) + 1, "s")
    show(f"{name}: the rate from 10 s on", 100 * rate(began + 10, WATCH - 10) / usual, "%")
    show(f"{name}: jobs that ran again", sum(n > 1 for n in Counter(job for _, job, _ in runs).values()), "")
    show(f"{name}: runs of the killer", sum(job == "killer" for _, job, _ in runs), "")
    show(f"{name}: dead letters", len(dead), "")


def main():
    faults = {fault.__name__: fault for fault in (stall, killer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", default=list(faults), metavar="FAULT")
    for name in parser.parse_args().faults:
        measure(faults[name])


if __name__ == "__main__":
    main()
