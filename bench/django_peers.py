"""A Django task's CPU, from enqueue to acknowledgement, beside Celery's. Run `python -m bench.django_peers`.

It needs Django 6, the `bench` extra and `redis-server`. Both run one project, whose task does nothing. Celery
has its defaults, but for its cheapest pool and no gossip. The brokers differ, so their CPU is not counted.
One process enqueues, and then one works. Contenders take turns, and the median round counts.
"""

import argparse
import contextlib
import json
import statistics
import sys

from bench.support import scratch
from bench.worker_peers import SPARE, WARM_UP, WORK, commands, our_backlog, running
from tests.support.manual import output_of
from tests.support.programs import BIN
from tests.support.waiting import wait_until

SETTINGS = """
SECRET_KEY = "not-a-secret"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
TASKS = {"default": {"BACKEND": "queen.supervisor.django.Backend", "QUEUES": []}}
"""
TASKS = {
    "queen": """
import os, work
from django.tasks import task

@task(queue_name=os.environ["QUEEN_QUEUE"])
def ship(order):
    work.plain(order)

enqueue = ship.enqueue
""",
    "Celery": """
import celery, work

app = celery.Celery("shop", broker=f"redis+socket://{work.SOCKET}")

@app.task
def ship(order):
    work.plain(order)

enqueue = ship.delay
""",
}
ENQUEUE = """
import django, time, work
django.setup()
from shop.tasks import enqueue

def seconds(jobs):
    began = time.process_time()
    for number in range(jobs):
        enqueue({{"id": number}})
    return time.process_time() - began

seconds({unmeasured})
print(seconds(work.LAST - work.FIRST))
"""
WORKERS = {
    "queen": ["queen-worker", "queen.supervisor.django.worker:run"],
    "Celery": [word.replace("peer", "shop.tasks") for word in commands(None)["Celery"]],
}


def measure(name, jobs):
    """Microseconds of CPU a job: to enqueue it, to run it, and together."""
    with scratch() as folder, contextlib.ExitStack() as stack:
        (folder / "shop").mkdir()
        sources = {"work": WORK, "shop/__init__": "", "shop/settings": SETTINGS, "shop/tasks": TASKS[name]}
        for module, source in sources.items():
            (folder / f"{module}.py").write_text(source)
        bench = [WARM_UP, WARM_UP + jobs, 0, str(folder / "redis")]
        variables = {"BENCH": json.dumps(bench), "DJANGO_SETTINGS_MODULE": "shop.settings"}
        if name == "queen":
            variables |= our_backlog(stack, folder, 0)
        else:
            redis = ["redis-server", "--port", "0", "--unixsocket", folder / "redis", "--save", ""]
            stack.enter_context(running(redis, folder, {}))
            wait_until((folder / "redis").exists, "Redis")
        script = ENQUEUE.format(unmeasured=WARM_UP + SPARE)
        enqueue = float(output_of([sys.executable, "-c", script], folder, **variables))
        program, *arguments = WORKERS[name]
        stack.enter_context(running([BIN / program, *arguments], folder, variables))
        wait_until((folder / "result").exists, lambda: f"{name}:\n{(folder / 'log').read_text()}", 600)
        run = json.loads((folder / "result").read_text())[0]
    return [seconds / jobs * 1e6 for seconds in (enqueue, run, enqueue + run)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [{name: measure(name, options.jobs) for name in TASKS} for _ in range(options.rounds)]
    print(f"{'CPU, µs a job':14}{'enqueue':>10}{'run':>10}{'together':>10}")
    for name in TASKS:
        medians = map(statistics.median, zip(*(each[name] for each in rounds), strict=True))
        print(f"{name:14}" + "".join(f"{value:10.0f}" for value in medians))
    shares = sorted(each["queen"][-1] / each["Celery"][-1] for each in rounds)
    print(f"Ours is {statistics.median(shares):.2f} of Celery's ({shares[0]:.2f} to {shares[-1]:.2f}).")


if __name__ == "__main__":
    main()
