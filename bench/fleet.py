"""Five masters on one development broker against one master, under the same steady load.

Run `python -m bench.fleet`. For each strategy one master, then the fleet, runs real queen-workers on evenly
spaced jobs that sleep. Then the master with the most workers is killed with its workers, as a lost host would
be, and the clock runs until the others have counted it out and run their new shares. Polls and the TTL have
their defaults. It takes about seven minutes, and exits 1 if a bound is missed.
"""

import argparse
import contextlib
import itertools
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.broker import DevBroker
from tests.support.master import Master, pool, write_config
from tests.support.waiting import wait_until

APPLICATION = "from time import sleep as handle\n"
JOBS_A_SECOND = 10
JOB_SECONDS = 1.5
PARTITIONS = 128
POLL_SECONDS = 3
TTL_SECONDS = 15
TOLERANCE = 0.2
# Step limits are each master's own: small ones would compare five steps a cooldown with one.
STEPS = {"balance_max_shift": 10}
STRATEGIES = {
    "size": {"target_jobs_per_process": 1, **STEPS},
    "time": {"target_clear_seconds": JOB_SECONDS, **STEPS},
    "wait": {},
}


@contextlib.contextmanager
def steady_load(broker):
    def push():
        began = time.monotonic()
        for number in itertools.count():
            if over.wait(began + number / JOBS_A_SECOND - time.monotonic()):
                return
            broker.push("default", [JOB_SECONDS], PARTITIONS)

    over, thread = threading.Event(), threading.Thread(target=push)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextlib.contextmanager
def running(strategy, count, coordinated):
    """The broker and the masters, under load."""
    command = ["queen-worker", "application:handle"]
    jobs = pool(command, strategy=strategy, max_processes=40, prefork=True, **STRATEGIES[strategy])
    top = {"poll_interval": POLL_SECONDS, "remote_status": {"key": "bench"}}
    if coordinated:
        top["coordination"] = {"ttl": TTL_SECONDS}
    with DevBroker() as broker, contextlib.ExitStack() as stack:
        masters = []
        for _ in range(count):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-", dir="/tmp")))
            (folder / "application.py").write_text(APPLICATION)
            write_config(folder, broker.url, {"jobs": jobs}, **top)
            masters.append(stack.enter_context(Master(folder)))
            masters[-1].until_started().until_ready(1)
        with steady_load(broker):
            yield broker, masters


def workers(masters):
    return sum(len(master.pids()) for master in masters)


def counters(broker, masters):
    stats = broker.stats()
    starts = sum(master.lane()["starts"] for master in masters)
    calls = {name: stats["requests"].get(name, 0) for name in ("depth", "fetch")}
    return Counter(starts=starts, **calls, **stats["kv"])


def measure(broker, masters, options):
    """Prints one line, and returns the mean number of workers."""
    time.sleep(options.warm_up)
    before, began, totals = counters(broker, masters), time.monotonic(), []
    while (seconds := time.monotonic() - began) < options.seconds:
        totals.append(workers(masters))
        time.sleep(0.25)
    made, mean = counters(broker, masters) - before, statistics.mean(totals)
    rates = {name: made[name] / seconds / len(masters) for name in ("write", "read", "depth", "fetch")}
    print(
        f"  {len(masters)} master(s): {mean:.1f} workers ({min(totals)} to {max(totals)}), "
        f"{made['starts']} starts; calls a second for each master: KV writes {rates['write']:.2f}, "
        f"KV reads {rates['read']:.2f}, depth {rates['depth']:.2f}, watch {rates['fetch']:.2f}",
        flush=True,
    )
    return mean


def seconds_to_cover(masters):
    *others, victim = sorted(masters, key=lambda master: len(master.pids()))
    before, lost = workers(masters), workers([victim])

    def covered():
        lanes = [master.lane() for master in others]
        counted = all(lane["replicas"] == len(others) for lane in lanes)
        return counted and all(lane["running"] >= lane["scaling"]["target"] for lane in lanes)

    began = time.monotonic()
    victim.close()
    wait_until(covered, "the others to cover", timeout=4 * TTL_SECONDS)
    seconds = time.monotonic() - began
    print(
        f"  killed a master with {lost} of {before} workers: after {seconds:.1f} s the others run "
        f"{workers(others)} (bound: {TTL_SECONDS + 2 * POLL_SECONDS} s)",
        flush=True,
    )
    return seconds


def compare(strategy, options):
    """Whether the fleet met both bounds."""
    print(f"{strategy}:", flush=True)
    with running(strategy, 1, options.coordination) as lone:
        alone = measure(*lone, options)
    with running(strategy, options.masters, options.coordination) as (broker, masters):
        ratio = measure(broker, masters, options) / alone
        print(f"  fleet to one master: {ratio:.2f} (bounds: {1 - TOLERANCE} to {1 + TOLERANCE})", flush=True)
        in_time = not options.coordination or seconds_to_cover(masters) <= TTL_SECONDS + 2 * POLL_SECONDS
    return in_time and abs(ratio - 1) <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategy", choices=STRATEGIES, action="append", help="default: each in turn")
    parser.add_argument("--masters", type=int, default=5)
    parser.add_argument("--warm-up", type=float, default=30, metavar="SECONDS")
    parser.add_argument("--seconds", type=float, default=30, help="how long to measure")
    parser.add_argument("--no-coordination", dest="coordination", action="store_false", help="as a control")
    options = parser.parse_args()
    print(f"{JOBS_A_SECOND} jobs a second of {JOB_SECONDS} s each, in {PARTITIONS} partitions")
    met = [compare(strategy, options) for strategy in options.strategy or STRATEGIES]
    print("every bound was met" if all(met) else "a bound was missed")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
