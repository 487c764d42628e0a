"""How long a job waits for an idle Laravel pool. Run `python -m bench.laravel_wait`.

Jobs go, at the same random moments, to a pool with the provider and default settings, and to as many plain
`queue:work` processes with the pool's `sleep`. Each has its own broker.
"""

import contextlib
import random
import statistics
import subprocess
import time

from bench.support import p95, scratch, show
from tests.support.broker import DevBroker
from tests.support.laravel import LaravelApp
from tests.support.master import Master
from tests.support.waiting import wait_until

WORKERS = 2
JOBS = 100
JOBS_A_SECOND = 2
SETTLING_SECONDS = 5
IDLE_SECONDS = 20


@contextlib.contextmanager
def supervised(folder, broker):
    app = LaravelApp(folder, broker.url, listener=True, pools={"jobs": {"min_processes": WORKERS}})
    with Master(folder) as master:
        master.until_ready(WORKERS)
        yield app


@contextlib.contextmanager
def plain(folder, broker):
    app = LaravelApp(folder, broker.url)
    command = [app.php, app.artisan, "queue:work", "--sleep=1", "--quiet"]
    with contextlib.ExitStack() as stack:
        for _ in range(WORKERS):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        yield app


def requests(broker):
    counts = broker.stats()["requests"]
    return {"polls": counts["pop"], "requests": sum(counts.values()) - counts["stats"]}


def main():
    chance = random.Random(1)
    with contextlib.ExitStack() as stack:
        pools = {}
        for name, start in {"supervised": supervised, "plain queue:work": plain}.items():
            broker = stack.enter_context(DevBroker())
            pools[name] = broker, stack.enter_context(start(stack.enter_context(scratch()), broker))
        time.sleep(SETTLING_SECONDS)
        for _ in range(JOBS):
            time.sleep(chance.expovariate(JOBS_A_SECOND))
            for _, app in pools.values():
                app.push("default", 1, hashed=True)
        wait_until(lambda: all(len(app.finished()) == JOBS for _, app in pools.values()), "the jobs")
        before = {name: requests(broker) for name, (broker, _) in pools.items()}
        time.sleep(IDLE_SECONDS)
        for name, (broker, app) in pools.items():
            waits = [1000 * (each.started - each.pushed) for each in app.started()]
            show(f"{name}: median wait", statistics.median(waits), "ms")
            show(f"{name}: p95 wait", p95(waits), "ms")
            for what, count in requests(broker).items():
                show(f"{name}: idle {what}", (count - before[name][what]) / IDLE_SECONDS, "a second")


if __name__ == "__main__":
    main()
