"""The master's own costs, small and large, through each interface. Run `python -m bench.master [PART...]`."""

import contextlib
import http.client
import json
import os
import random
import resource
import socket
import statistics
import threading
import time
from unittest import SkipTest
from urllib.parse import urlsplit

from bench.support import (
    children,
    idle_cpu,
    launch,
    main_of,
    median_of,
    moment_when,
    resident_mib,
    run,
    scratch,
    show,
)
from queen.supervisor.control.client import encode_box
from tests.support.broker import DevBroker
from tests.support.browser import Browser
from tests.support.master import fixed, pool, write_config

# An idle worker that reports, and costs the machine next to nothing.
REPORTER = ["sh", "-c", 'echo idle 0 0 0 > "$QUEEN_SUPERVISOR_REPORT_FILE"; exec sleep 3600']


def waiting_pool(workers, queues):
    names = [f"queue-{number}" for number in range(queues)]
    return pool(REPORTER, queues=names, min_processes=workers, max_processes=workers + 40)


@contextlib.contextmanager
def settled(settings, *flags):
    with scratch() as folder:
        write_config(folder, broker.url, {"jobs": settings}, poll_interval=3)
        with launch(folder, "queen-supervisor", *flags) as master:
            master.until_running(settings["min_processes"])
            # Under `wait`, a queue is followed closely for ten seconds after a job.
            time.sleep(12)
            yield master


@contextlib.contextmanager
def stalls(master):
    """Asks the master something trivial every 5 ms, and collects how long each answer took."""
    found, done = [], threading.Event()

    def ask():
        while not done.is_set():
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(master.state / "control.sock"))
                done.wait(0.005)
                began = time.monotonic()
                client.sendall(encode_box({"_ask": "1", "_command": "Status", "instance": "none"}))
                client.recv(4096)
                found.append(1000 * (time.monotonic() - began))

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield found
    finally:
        done.set()
        thread.join()


def fetch(master, path):
    url = urlsplit(master.dashboard)
    with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
        time.sleep(random.uniform(0, 0.6))
        began = time.monotonic()
        connection.request("GET", path, headers={"Authorization": f"Bearer {url.fragment.partition('=')[2]}"})
        response = connection.getresponse()
        if response.status != 200 or not response.read():
            raise RuntimeError(f"{path} gave {response.status}")
        return time.monotonic() - began


def visit(master, browser):
    browser.driver.get("about:blank")
    began = time.monotonic()
    browser.driver.get(master.dashboard)
    return moment_when(lambda: browser.run("return document.querySelector('#queues .succeeded')")) - began


def starting():
    def first_worker(*program, **options):
        with scratch() as folder:
            write_config(folder, broker.url, {"jobs": fixed()})
            began = time.monotonic()
            with launch(folder, *program, **options) as master:
                return 1000 * (moment_when(lambda: len(children(master.pid)) == 2) - began)

    def lift_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    show("queen-supervisor to the first worker", median_of(first_worker, 9), "ms")
    show(
        "twistd -n queen to the first worker",
        median_of(lambda: first_worker("twistd", "-n", "queen"), 9),
        "ms",
    )
    lifted = median_of(lambda: first_worker(preexec_fn=lift_limit), 9)
    show(f"queen-supervisor to the first worker, with {most} descriptors allowed", lifted, "ms")


def sizes():
    for workers, queues in ((20, 1), (500, 64), (2000, 256)):
        settings = waiting_pool(workers, queues)
        for queue in settings["queues"]:
            broker.push(queue, range(4))
            for _ in range(4):
                broker.request(
                    "GET", f"/api/v1/pop/queue/{queue}?consumerGroup=test&autoAck=true&subscriptionMode=all"
                )
        print(f"\n{workers} idle workers on {queues} queues, under wait")
        with settled(settings) as master:
            show("idle CPU", idle_cpu(master.pid, 21), "ms a second")
            show("RSS", resident_mib(master.pid), "MiB")
        with settled(settings, "--http", "127.0.0.1:0") as master:
            interfaces(master)


def interfaces(master):
    master.dashboard = master.do("dashboard").strip()
    state = ("--state-directory", master.state)
    show("python -c pass", 1000 * median_of(lambda: run("python", "-c", "pass"), 15), "ms")
    with stalls(master) as delays:
        time.sleep(7)
    show("longest stall of the reactor, idle", max(delays), "ms")
    for words in (("status", *state), ("status", "--json", *state), ("status",), ("continue", *state),
                  ("explain", *state), ("config",), ("reload", *state)):  # fmt: skip
        seconds = median_of(lambda words=words: run("queen-ctl", *words, cwd=master.folder), 15)
        where = "" if master.state in words else ", from queen.toml"
        show(f"queen-ctl {' '.join(map(str, words)).partition(' --state')[0]}{where}", 1000 * seconds, "ms")
    for path in ("/livez", "/metrics", "/api/status"):
        taken = sorted(1000 * fetch(master, path) for _ in range(15))
        show(f"GET {path}", statistics.median(taken), f"ms; slowest {taken[-1]:.0f}")
    with contextlib.suppress(SkipTest), Browser() as browser:
        show(
            "the dashboard, until its queues show", 1000 * median_of(lambda: visit(master, browser), 5), "ms"
        )
    show("RSS with HTTP in use", resident_mib(master.pid), "MiB")
    with stalls(master) as delays:
        for path in ("/metrics", "/api/status"):
            fetch(master, path)
        for command in ("explain", "reload", "pause", "continue"):
            run("queen-ctl", command, *state)
            time.sleep(2)
    show("longest stall of the reactor, through all commands", max(delays), "ms")


def answers():
    for partitions in (10, 20_000):
        queue = f"wide-{partitions}"
        broker.push(queue, range(partitions), partitions=partitions)
        settings = pool(REPORTER, queues=[queue], strategy="size", min_processes=1, max_processes=1)
        with settled(settings) as master:
            show(f"depth answers of {partitions} partitions: CPU", idle_cpu(master.pid, 12), "ms a second")
            with stalls(master) as delays:
                time.sleep(7)
            show(f"depth answers of {partitions} partitions: longest stall", max(delays), "ms")


def telemetry():
    entry = {"queue-0": {"samples": 50, "runtime_ewma_seconds": 2.5, "failures": 0}}
    content = json.dumps(
        {"supervisor": "jobs", "connection": "queen", "consumer_group": "test", "queues": entry}
    )
    with settled(waiting_pool(1, 1)) as master:
        for number in range(4096):
            path = master.state / "telemetry" / f"{number}.json"
            os.close(os.open(path, os.O_CREAT, 0o600))
            path.write_text(content)
        with stalls(master) as delays:
            master.until(lambda: master.lane()["runtime_seconds"] == 2.5, "the runtime")
        show("4096 telemetry files: longest stall", max(delays), "ms")
        show("4096 telemetry files: CPU", idle_cpu(master.pid, 12), "ms a second")


def simulation():
    chance = random.Random()
    for jobs, seconds, workers in ((7200, 1200, 20), (1_000_000, 7200, 200)):
        with scratch() as folder:
            write_config(folder, broker.url, {"jobs": pool(max_processes=workers)}, poll_interval=3)
            arrivals = sorted(chance.uniform(0, seconds) for _ in range(jobs))
            rows = "".join(f"{at:.4f},default,{chance.expovariate(1):.4f}\n" for at in arrivals)
            (folder / "trace.csv").write_text("arrival,queue,runtime\n" + rows)
            taken = median_of(
                lambda folder=folder: run("queen-ctl", "simulate", "--trace", "trace.csv", cwd=folder), 3
            )
            show(f"queen-ctl simulate: {jobs} jobs over {seconds // 60} minutes", taken, "s")


if __name__ == "__main__":
    with DevBroker() as broker:
        main_of(__doc__, starting, answers, telemetry, simulation, sizes)
