"""How quickly queen-worker starts, forks, wakes and stops. Run `python -m bench.worker_latency`."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from tests.support.broker import DevBroker
from tests.support.programs import BIN, environment

ROUNDS = 15
APPLICATION = """
import asyncio, os, time
from queen import Queen

def handle(payload):
    os.write(1, f"{time.monotonic()}\\n".encode())

async def bare():
    async def on_message(message):
        handle(message["data"])

    queue = Queen(os.environ["QUEEN_URLS"]).queue(os.environ["QUEEN_QUEUE"]).group("bench")
    await queue.subscription_mode("all").batch(1).limit(1).each().consume(on_message)

if __name__ == "__main__":
    asyncio.run(bare())
"""
WORKER = [BIN / "queen-worker", "application:handle"]


def queue_with_a_job(broker):
    queue = uuid.uuid4().hex
    broker.push(queue, [None])
    return {"QUEEN_URLS": broker.url, "QUEEN_QUEUE": queue, "QUEEN_CONSUMER_GROUP": "bench"}


def start(command, folder, variables, **options):
    return subprocess.Popen(
        command, cwd=folder, env=environment(**variables), stdout=subprocess.PIPE, **options
    )


def next_job(process):
    return float(process.stdout.readline())


def bare(broker, folder):
    variables, began = queue_with_a_job(broker), time.monotonic()
    with start([sys.executable, "application.py"], folder, variables) as process:
        yield "bare SDK loop: start to first job", next_job(process) - began


def spawned(broker, folder):
    variables, began = queue_with_a_job(broker), time.monotonic()
    with start(WORKER, folder, variables) as process:
        yield "start to first job", next_job(process) - began
        time.sleep(random.uniform(0.2, 0.4))
        began = time.monotonic()
        broker.push(variables["QUEEN_QUEUE"], [None])
        yield "push to job, when idle", next_job(process) - began
        time.sleep(random.uniform(0.2, 0.4))
        began = time.monotonic()
        process.terminate()
        process.wait()
        yield "SIGTERM to exit, when idle", time.monotonic() - began


def forked(broker, folder):
    # The server's answers, on descriptor 3, come to us in place of its stderr.
    command = ["sh", "-c", 'exec "$@" 3>&2 2>/dev/null', "sh", *WORKER]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with start(command, folder, {"QUEEN_FORK_SERVER": "queen.fork-server/v2"}, **pipes) as server:
        server.stderr.readline()
        variables = {**queue_with_a_job(broker), "QUEEN_WORKER_MAX_JOBS": "1"}
        began = time.monotonic()
        request = {"fork": {"id": 1, "argv": WORKER[1:], "env": variables}}
        server.stdin.write(json.dumps(request).encode() + b"\n")
        yield "fork request to first job", next_job(server) - began


def main():
    samples = {}
    with DevBroker() as broker, tempfile.TemporaryDirectory() as folder:
        Path(folder, "application.py").write_text(APPLICATION)
        for _ in range(ROUNDS):
            for scenario in (bare, spawned, forked):
                for name, seconds in scenario(broker, folder):
                    samples.setdefault(name, []).append(seconds * 1000)
    for name, values in samples.items():
        print(f"{name:36} median {statistics.median(values):4.0f} ms, worst {max(values):4.0f} ms")


if __name__ == "__main__":
    main()
