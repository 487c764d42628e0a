"""What recording costs, how true a replay is, and how long reading and advice take."""

import json
import math
import os
import random
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from bench.live import LaravelSite, PythonSite, running
from bench.support import launch, main_of, median_of, moment_when, resident_mib, run, scratch, show
from bench.traces import stream
from queen.supervisor.history import database, reader, store
from queen.supervisor.history.values import (
    ALL,
    KEPT_SECONDS,
    NAMED_COSTS,
    STEPS,
    Cost,
    Event,
    KindRecord,
    Step,
    Sums,
    Work,
)
from queen.supervisor.simulation.trace import Job
from queen.supervisor.state.directory import StateDirectory
from tests.support.broker import DevBroker
from tests.support.master import ctl, fixed, pool, write_config

POOL = {"queues": ["default"], "min_processes": 1, "max_processes": 20}
MASTER = """
import time
from queen.supervisor.master import main, tree, wiring
from queen.supervisor.history.writer import Writer

def timed(method):
    def call(*arguments):
        began = time.thread_time()
        result = method(*arguments)
        spent = time.thread_time() - began
        with open("spent", "a") as file:
            print(time.time(), spent, file=file)
        return result
    return call

{}
main.main()
"""
TIMED = MASTER.format(
    "wiring.Recorder.on_status, Writer._store = timed(wiring.Recorder.on_status), timed(Writer._store)"
)
VARIANTS = {
    "with": MASTER.format(""),
    "without": MASTER.format("wiring.Recorder = lambda *arguments: tree.Part()"),
}


def ten_minutes(seed=2):
    """A rate that shifts, with a burst in every two and a half minutes."""
    chance = random.Random(seed)
    steady = stream(chance, "default", lambda t: (2, 6, 1, 9)[t // 75 % 4], 1, 600)
    return sorted([*steady, *(Job(at, "default", 1) for at in (43, 197, 336, 488) for _ in range(120))])


def replay():
    def compare(kind, keys):
        with running(kind, **POOL, **keys) as site:
            live = site.figures(site.play(ten_minutes()))
            site.master.do("terminate", "--wait")
            return live, json.loads(ctl("simulate", "--recorded", "--json", cwd=site.master.folder).stdout)

    sites = {
        "Python, wait": (PythonSite, {"strategy": "wait"}),
        "Python, size": (PythonSite, {"strategy": "size"}),
        "Laravel with no provider, size": (LaravelSite, {"strategy": "size", "listener": False}),
    }
    # Their jobs only sleep, so they can share a machine.
    with ThreadPoolExecutor(len(sites)) as threads:
        results = {name: threads.submit(compare, *site) for name, site in sites.items()}
    for name, result in results.items():
        live, replayed = result.result()
        for key in ("wait_mean", "worker_seconds"):
            error = replayed[key] / live[key] - 1
            show(f"{name}: {key}, live", live[key], f"replayed {replayed[key]:.2f} ({error:+.0%})")


def recording(seconds=40):
    """The CPU time inside the recorder and its thread, under a load that keeps 20 workers busy."""
    with scratch() as folder, DevBroker() as broker:
        site = PythonSite(folder, broker, min_processes=20, max_processes=20)
        with launch(folder, "python", "-c", TIMED) as site.master:
            site.master.until_started().until_ready(20)
            began = site.play(list(stream(random.Random(1), "default", lambda t: 18, 1, 12 + seconds))) + 12
            calls = [[float(each) for each in line.split()] for line in (folder / "spent").open()]
    spent = sum(cpu for at, cpu in calls if began <= at < began + seconds)
    show("recording, 20 busy workers", 1000 * spent / seconds, "ms of CPU a second")


def footprint(rounds=5):
    def measure(program, rest):
        with scratch() as folder:
            write_config(folder, broker.url, {"jobs": fixed()})
            began = time.monotonic()
            with launch(folder, "python", "-c", program) as master:
                start = moment_when(master.pids) - began
                time.sleep(rest)
                memory, began = resident_mib(master.pid), time.monotonic()
                master.signal(signal.SIGTERM)
                master.process.wait()
                return 1000 * start, 1000 * (time.monotonic() - began), memory

    with DevBroker() as broker:
        found = [{name: measure(each, 13) for name, each in VARIANTS.items()} for _ in range(rounds)]
    for index, (what, unit) in enumerate((("start", "ms"), ("stop", "ms"), ("idle memory", "MiB"))):
        for name in VARIANTS:
            show(
                f"the master's {what}, {name} history", statistics.median(e[name][index] for e in found), unit
            )


def reading():
    """A file that 256 busy queues and 600 kinds of job have filled, with as many events as are kept."""
    lanes, now = [ALL, *(("jobs", f"queue-{n}") for n in range(256))], int(time.time()) // 1200 * 1200
    per_second = Sums(1, 1, 5000, 10, 8, 1, 10, 50, 10, 10**5, 50, 1, 1, 50, 8, 50, 100, 8, 9)
    with scratch() as folder:
        directory = StateDirectory(str(folder))
        kinds = {(*lanes[1 + n % 256], f"Job{n}"): KindRecord(Work(1), "x" * 300, now) for n in range(600)}
        costs = tuple(Cost(*key, 9, 9, 9, "x" * 300) for key in list(kinds)[:NAMED_COSTS])
        incident = Event("incident", "jobs_failing", now, now, "x" * 500, tuple(lanes[1:9]), costs=costs)
        events = [incident._replace(began=now - 300 * n) for n in range(store.MOST_EVENTS)]
        store.write(directory, [Step(now, dict.fromkeys(lanes, per_second), kinds)], events, now)
        with database.opened(directory, create=True) as file:
            for step, most in zip(STEPS, store.MOST_POINTS, strict=True):
                row = database.packed(
                    Sums(*(step * each for each in per_second[:19]), 9000, 100, 1.2, 2, 3, 64, 100, 10 * step)
                )
                # Pruning comes once in the longest step, so as much again may be there.
                ages = range(most // len(lanes) + STEPS[-1] // step, 0, -1)
                rows = ((step, now - age * step, id + 1, *row) for age in ages for id in range(len(lanes)))
                file.executemany(store.ADD_POINT, rows)
            for step, most in zip(STEPS, store.MOST_WORK, strict=True):
                row = database.packed(Work(*(step * each for each in (20, 1, 1, 1, 3, 20, 40))))
                ages = range(most // len(kinds) + STEPS[-1] // step, 0, -1)
                rows = ((step, now - age * step, id + 1, *row) for age in ages for id in range(len(kinds)))
                file.executemany(f"INSERT INTO work VALUES ({', '.join('?' * 10)})", rows)
        show("a full history of 256 queues", (folder / database.NAME).stat().st_size / 2**20, "MiB")

        jobs = pool(["work"], queues=[queue for _, queue in lanes[1:]], max_processes=1000)
        config, before = write_config(folder, "http://queen.test", {"jobs": jobs}), os.times().children_user
        ctl("advise", "--state-directory", folder, "--config", config, timeout=600).check_returncode()
        show("advice on that week", os.times().children_user - before, "s of CPU")

        def week(lane):
            began = time.monotonic()
            [point.figures() for point in reader.read(directory, now - KEPT_SECONDS, now, 1200, lane).points]
            return 1000 * (time.monotonic() - began)

        show("reading a week of the total", median_of(lambda: week(ALL), 5), "ms")
        show("reading a week of one queue", median_of(lambda: week(lanes[9]), 5), "ms")
        for command in ("history", "jobs"):
            words = ("queen-ctl", command, "--since", "7d", "--state-directory", folder)
            show(f"queen-ctl {command} --since 7d", median_of(lambda words=words: run(*words), 3), "s")


def record_a_day(folder, strategy, jobs=1_000_000):
    """A tide of jobs of a second each, with a burst every hour."""
    keys = pool(strategy=strategy, queues=["default"], min_processes=1, max_processes=20)
    write_config(folder, "http://127.0.0.1:1", {"jobs": keys}, poll_interval=3)
    now, points = int(time.time()) // 10 * 10, []
    for step in range(8640):
        burst = 200 * (step % 360 == 0)
        count = round((jobs - 24 * 200) / 8640 * (1 - 0.8 * math.cos(step * math.tau / 8640))) + burst
        work = {"jobs": count, "timed": count, "worked": count, "running": 1.3 * count, "boot": 0.3}
        sums = Sums(seconds=10, arrivals=count, burst=burst, burst_squares=burst**2, **work)
        points.append(Step(now - 86400 + 10 * step, {ALL: sums, ("jobs", "default"): sums}))
    store.write(StateDirectory(str(folder / "state"), create=True), points, [], now)


def advice():
    for strategy in ("wait", "size"):
        with scratch() as folder:
            record_a_day(folder, strategy)
            show(
                f"queen-ctl advise: a day of a million jobs under {strategy}",
                run("queen-ctl", "advise", cwd=folder),
                "s",
            )
            before = json.loads(ctl("advise", "--json", cwd=folder).stdout)[0]["before"]
            whole = json.loads(ctl("simulate", "--recorded", "2d", "--json", cwd=folder, timeout=600).stdout)
            whole["worker_hours"] = whole["worker_seconds"] / 3600
            for key in ("wait_mean", "worker_hours"):
                error = before[key] / whole[key] - 1
                show(
                    f"  {key} of the whole day",
                    whole[key],
                    f"from its stretches {before[key]:.2f} ({error:+.0%})",
                )


if __name__ == "__main__":
    main_of(__doc__, recording, footprint, reading, advice, replay)
