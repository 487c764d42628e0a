"""queen-worker beside Celery, Dramatiq and arq. Run `python -m bench.worker_peers`.

It needs the `bench` extra and `redis-server`. The peers use Redis and queen-worker uses `queen-dev broker`,
so only the worker's own CPU and memory compare. Each contender works off a backlog in one process, and
acknowledges a job after running it. The job reads the process's clocks when warm and near the end.
queen-worker writes every file that a master asks for. Contenders take turns, and the median round counts.
"""

import argparse
import contextlib
import fcntl
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import uuid

from bench.support import scratch
from tests.support.broker import DevBroker
from tests.support.programs import BIN, environment
from tests.support.waiting import wait_until

WARM_UP = 500
# Keeps every contender busy until the last reading.
SPARE = 200
WORK = """
import asyncio, itertools, json, os, time

FIRST, LAST, SECONDS, SOCKET = json.loads(os.environ["BENCH"])
counter, clocks = itertools.count(1), []

def count():
    number = next(counter)
    if number == FIRST or number == LAST:
        clocks.append((time.process_time(), time.perf_counter(), os.times().system))
    if number == LAST:
        resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        with open("result.tmp", "w") as result:
            json.dump([*(end - start for start, end in zip(*clocks)), resident], result)
        os.rename("result.tmp", "result")

def plain(payload):
    if SECONDS:
        time.sleep(SECONDS)
    count()

async def awaiting(payload):
    if SECONDS:
        await asyncio.sleep(SECONDS)
    count()
"""
PEERS = {
    "Celery": """
import celery, work
app = celery.Celery("peer", broker=f"redis+socket://{work.SOCKET}")
app.conf.update(task_acks_late=True, task_ignore_result=True)
job = app.task(name="job")(work.plain)

def push(jobs):
    for number in range(jobs):
        job.delay({"id": number})
""",
    "Dramatiq": """
import dramatiq, work
from dramatiq.brokers.redis import RedisBroker
dramatiq.set_broker(RedisBroker(url=f"unix://{work.SOCKET}"))
job = dramatiq.actor(work.plain)

def push(jobs):
    for number in range(jobs):
        job.send({"id": number})
""",
    "Dramatiq, async": """
import dramatiq, work
from dramatiq.brokers.redis import RedisBroker
dramatiq.set_broker(RedisBroker(url=f"unix://{work.SOCKET}"))
dramatiq.get_broker().add_middleware(dramatiq.middleware.AsyncIO())
job = dramatiq.actor(work.awaiting)

def push(jobs):
    for number in range(jobs):
        job.send({"id": number})
""",
    "arq": """
import arq, asyncio, os, work

async def job(context, payload):
    await work.awaiting(payload)

class Settings:
    functions, keep_result, poll_delay = [job], 0, 0.01
    max_jobs = int(os.environ["AT_ONCE"])
    redis_settings = arq.connections.RedisSettings(unix_socket_path=work.SOCKET)

def push(jobs):
    async def enqueue():
        pool = await arq.create_pool(Settings.redis_settings)
        for number in range(jobs):
            await pool.enqueue_job("job", {"id": number})

    asyncio.run(enqueue())
""",
}


def commands(at_once):
    """Without `at_once`, Dramatiq and arq keep their default concurrency, at which they are cheaper."""
    pool = ["--pool=threads", f"--concurrency={at_once}"] if at_once else ["--pool=solo"]
    dramatiq = ["dramatiq", "peer", "--processes=1", f"--threads={at_once or 8}"]
    ours = f"--concurrency={at_once or 1}"
    return {
        "queen-worker, plain": ["queen-worker", "work:plain", ours],
        "queen-worker, async": ["queen-worker", "work:awaiting", ours],
        "Dramatiq": dramatiq,
        "Dramatiq, async": dramatiq,
        "arq": ["arq", "peer.Settings", "--custom-log-dict=peer.QUIET"],
        "Celery": ["celery", "-A", "peer", "worker", "--without-gossip", "--without-mingle", *pool],
    }


@contextlib.contextmanager
def running(command, folder, variables):
    with open(folder / "log", "a") as log:
        options = {"stdout": log, "stderr": log, "cwd": folder, "start_new_session": True}
        with subprocess.Popen(command, env=environment(**variables), **options) as process:
            try:
                yield
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def our_backlog(stack, folder, jobs):
    broker, queue = stack.enter_context(DevBroker()), uuid.uuid4().hex
    broker.push(queue, [{"id": number} for number in range(jobs)], partitions=256)
    fcntl.flock(stack.enter_context((folder / "master").open("w")), fcntl.LOCK_EX)
    (folder / "turns").write_text('{"bell": "1-0", "heard_at": 0}\n')
    files = {
        "REPORT_FILE": "report",
        "TELEMETRY_DIR": "telemetry",
        "TURNS_FILE": "turns",
        "MASTER_FILE": "master",
    }
    return {
        "QUEEN_URLS": broker.url,
        "QUEEN_QUEUE": queue,
        "QUEEN_CONSUMER_GROUP": "bench",
        "QUEEN_WORKER_MEMORY": "128",
        **{f"QUEEN_SUPERVISOR_{name}": str(folder / file) for name, file in files.items()},
    }


def peer_backlog(stack, folder, jobs, source, variables):
    (folder / "peer.py").write_text(source + "\nQUIET = {'version': 1}\n")
    redis = ["redis-server", "--port", "0", "--unixsocket", folder / "redis", "--save", ""]
    stack.enter_context(running(redis, folder, {}))
    wait_until((folder / "redis").exists, "Redis")
    push = [sys.executable, "-c", f"import peer; peer.push({jobs})"]
    subprocess.run(push, cwd=folder, env=environment(**variables), check=True)


def measure(name, jobs, seconds, at_once):
    """Microseconds of CPU a job, the kernel's part of them, jobs a second, and MiB resident."""
    with scratch() as folder, contextlib.ExitStack() as stack:
        (folder / "work.py").write_text(WORK)
        bench = [WARM_UP, WARM_UP + jobs, seconds, str(folder / "redis")]
        variables = {"BENCH": json.dumps(bench), "AT_ONCE": str(at_once or 10)}
        if name in PEERS:
            peer_backlog(stack, folder, WARM_UP + jobs + SPARE, PEERS[name], variables)
        else:
            variables |= our_backlog(stack, folder, WARM_UP + jobs + SPARE)
        program, *arguments = commands(at_once)[name]
        stack.enter_context(running([BIN / program, *arguments], folder, variables))
        wait_until((folder / "result").exists, lambda: f"{name}:\n{(folder / 'log').read_text()}", 600)
        cpu, elapsed, kernel, resident = json.loads((folder / "result").read_text())
    return cpu / jobs * 1e6, kernel / jobs * 1e6, jobs / elapsed, resident / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the contenders whose names hold this")
    parser.add_argument("--part", choices=("nothing", "waiting"))
    options = parser.parse_args()
    names = [name for name in commands(None) if options.only in name]
    if PEERS.keys() & names and not (shutil.which("redis-server") and (BIN / "dramatiq").exists()):
        parser.error("the peers need: apt-get install redis-server; pip install '.[bench]'")
    for part, title, seconds, at_once in [
        ("nothing", "Jobs that do nothing", 0, None),
        ("waiting", "Jobs of 0.2 s, 110 at once", 0.2, 110),
    ]:
        if options.part in (None, part):
            rounds = [
                [measure(name, options.jobs, seconds, at_once) for name in names]
                for _ in range(options.rounds)
            ]
            print(f"{title:28} CPU, µs a job  in the kernel  jobs a second    MiB")
            for name, results in zip(names, zip(*rounds, strict=True), strict=True):
                cpu, kernel, rate, mib = map(statistics.median, zip(*results, strict=True))
                print(f"{name:28}{cpu:14.0f}{kernel:15.0f}{rate:15.0f}{mib:7.1f}", flush=True)


if __name__ == "__main__":
    main()
