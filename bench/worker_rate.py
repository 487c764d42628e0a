"""Jobs a second of queen-worker, against a bare SDK consume loop with batch 1.

Run `python -m bench.worker_rate`. The functions do nothing but note the time of the first and last job, so
start-up is left out. queen-worker writes its reports and telemetry and checks its memory, as under a master.
The contenders take turns, and each one's median round counts.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from tests.support.broker import DevBroker
from tests.support.programs import BIN, environment

APPLICATION = """
import asyncio, os, time
from queen import Queen

JOBS = int(os.environ["QUEEN_WORKER_MAX_JOBS"])
began = 0

def plain(number):
    global began
    if number == 1:
        began = time.perf_counter()
    elif number == JOBS:
        print((JOBS - 1) / (time.perf_counter() - began))

async def awaiting(number):
    plain(number)

async def bare():
    async def handle(message):
        plain(message["data"])

    client = Queen(os.environ["QUEEN_URLS"])
    queue = client.queue(os.environ["QUEEN_QUEUE"]).group("bench").subscription_mode("all")
    await queue.batch(1).partitions(1).limit(JOBS).each().consume(handle)
    await client.close()

if __name__ == "__main__":
    asyncio.run(bare())
"""
BASELINE = "bare SDK loop"
CONTENDERS = {
    BASELINE: [sys.executable, "application.py"],
    "queen-worker, plain": [BIN / "queen-worker", "application:plain"],
    "queen-worker, async": [BIN / "queen-worker", "application:awaiting"],
}


def jobs_a_second(command, broker, queue, jobs):
    broker.push(queue, range(1, jobs + 1), partition="only")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "application.py").write_text(APPLICATION)
        variables = environment(
            QUEEN_URLS=broker.url,
            QUEEN_QUEUE=queue,
            QUEEN_CONSUMER_GROUP="bench",
            QUEEN_WORKER_MAX_JOBS=str(jobs),
            QUEEN_WORKER_MEMORY="128",
            QUEEN_SUPERVISOR_REPORT_FILE=f"{folder}/report",
            QUEEN_SUPERVISOR_TELEMETRY_DIR=f"{folder}/telemetry",
        )
        output = subprocess.check_output(command, cwd=folder, env=variables, timeout=600)
    return float(output.split()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    rates = {name: [] for name in CONTENDERS}
    with DevBroker() as broker:
        for _ in range(options.rounds):
            for name, command in CONTENDERS.items():
                rates[name].append(jobs_a_second(command, broker, uuid.uuid4().hex, options.jobs))
    baseline = statistics.median(rates[BASELINE])
    for name, rounds in rates.items():
        rate = statistics.median(rounds)
        spread = f"{min(rounds):.0f} to {max(rounds):.0f}"
        print(f"{name:22}{rate:6.0f} jobs/s ({spread})  ratio {rate / baseline:.2f}")


if __name__ == "__main__":
    main()
