"""Us beside supervisord and circus, in one run. Run `make bench`, or `python -m bench.peers 20 500`.

Each runs N copies of `sleep` and is controlled over a UNIX socket. We also read a queue's depth throughout.
The contenders take turns, and each figure is the median of the rounds.
"""

import argparse
import os
import random
import resource
import signal
import statistics
import time
from collections import defaultdict
from typing import NamedTuple

from bench.support import (
    children,
    commands,
    idle_cpu,
    launch,
    median_of,
    moment_when,
    resident_mib,
    run,
    scratch,
)
from tests.support.broker import DevBroker
from tests.support.master import fixed, write_config

SUPERVISORD = """\
[supervisord]
nodaemon=true
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl=unix://%(here)s/socket
[program:jobs]
command=sleep 3600
process_name=%(process_num)d
numprocs={count}
startsecs=0
autorestart=true
redirect_stderr=true
stdout_logfile=NONE
"""
# An empty multicast_endpoint turns discovery off.
CIRCUS = """\
[circus]
endpoint=ipc://{folder}/socket
pubsub_endpoint=ipc://{folder}/events
multicast_endpoint=
check_delay=0.5
[watcher:jobs]
cmd=sleep
args=3600
numprocesses={count}
warmup_delay=0
copy_env=true
"""
IDLE_SECONDS = 9


class Contender(NamedTuple):
    start: tuple
    status: tuple
    pause: tuple
    resume: tuple
    # Children that are not workers.
    helpers: int = 0


def ours(folder, count, broker):
    write_config(folder, broker.url, {"jobs": fixed(count=count, stable_after=1)}, poll_interval=3)
    words = [
        ("queen-ctl", each, "--state-directory", folder / "state") for each in ("status", "pause", "continue")
    ]
    return Contender(("queen-supervisor",), *words, helpers=1)


def supervisord(folder, count, broker):
    (folder / "peer.conf").write_text(SUPERVISORD.format(count=count))
    ctl = ("supervisorctl", "-c", folder / "peer.conf")
    start = ("supervisord", "-c", folder / "peer.conf")
    return Contender(start, (*ctl, "status"), (*ctl, "stop", "all"), (*ctl, "start", "all"))


def circus(folder, count, broker):
    (folder / "peer.ini").write_text(CIRCUS.format(folder=folder, count=count))
    ctl = ("circusctl", "--timeout", "600", "--endpoint", f"ipc://{folder}/socket")
    return Contender(
        ("circusd", "peer.ini"), (*ctl, "status"), (*ctl, "stop", "--waiting"), (*ctl, "start", "--waiting")
    )


def one_round(contender, folder, count):
    began = time.monotonic()
    with launch(folder, *contender.start) as master:

        def until_workers(wanted):
            return moment_when(lambda: len(children(master.pid)) == wanted + contender.helpers)

        def replace():
            time.sleep(random.uniform(0.1, 0.6))
            before = children(master.pid)
            known, began = set(before), time.monotonic()
            os.kill(int(victims.pop()), signal.SIGTERM)
            return moment_when(lambda: children(master.pid)[-1] not in known, gap=0.0002) - began

        yield "start until all run, ms", 1000 * (until_workers(count) - began)
        time.sleep(5)
        yield "idle CPU, ms a second", idle_cpu(master.pid, IDLE_SECONDS)
        yield "master RSS, MiB", resident_mib(master.pid)
        yield "CLI status, ms", 1000 * median_of(lambda: run(*contender.status), 7)
        victims = children(master.pid)[contender.helpers :]
        yield "replace a worker, ms", 1000 * median_of(replace, 5)
        time.sleep(1)
        began = time.monotonic()
        run(*contender.pause)
        yield "pause until none runs, ms", 1000 * (until_workers(0) - began)
        run(*contender.resume)
        until_workers(count)
        time.sleep(2)
        began = time.monotonic()
        master.signal(signal.SIGTERM)
        yield "stop, ms", 1000 * (moment_when(lambda: master.process.poll() is not None) - began)


def compare(count, rounds, broker):
    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for prepare in (ours, supervisord, circus):
            with scratch() as folder:
                for name, value in one_round(prepare(folder, count, broker), folder, count):
                    samples[name][prepare.__name__].append(value)
    print(f"\n{f'{count} workers':28}{'ours':>10}{'supervisord':>13}{'circus':>10}   better peer / ours")
    for name, by_contender in samples.items():
        own, first, second = map(statistics.median, by_contender.values())
        print(f"{name:28}{own:10.1f}{first:13.1f}{second:10.1f}   {min(first, second) / own:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[20, 500, 2000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # supervisord needs pipes for each worker.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 6 * max(options.counts) + 1024), hard))
    commands()
    with DevBroker() as broker:
        for count in options.counts:
            compare(count, options.rounds, broker)


if __name__ == "__main__":
    main()
