"""Real workers under a real master, with each job's wait and the workers' lifetimes measured."""

import contextlib
import json
import time
from collections import deque
from datetime import datetime
from typing import NamedTuple

from bench.support import launch, p95, scratch
from tests.support.broker import DevBroker
from tests.support.laravel import LaravelApp
from tests.support.master import pool, write_config
from tests.support.programs import BIN

APPLICATION = """
import time
ballast = b"x" * {mib} * 2**20

def handle(job):
    with open("journal", "a") as journal:
        journal.write(f"{{job['id']}} {{job['pushed']}} {{time.time()}}\\n")
    time.sleep(job["seconds"])
"""
WORKER = [str(BIN / "queen-worker"), "application:handle"]


class Attempt(NamedTuple):
    id: str
    pushed: float
    started: float


class Site:
    def play(self, jobs):
        """Push `jobs` as they fall due, and wait for them all to start. Returns when the first was due."""
        due, began, before = deque(jobs), time.time(), len(self.attempts())
        while due:
            time.sleep(max(0, began + due[0].arrival - time.time()))
            job, count = due.popleft(), 1
            while due and due[0] == job:
                count += bool(due.popleft())
            self.push(job.queue, count, job.runtime)
        self.master.until(lambda: len(self.attempts()) >= before + len(jobs), "every job", 600)
        return began

    def waits(self, since=0, until=float("inf")):
        return [each.started - each.pushed for each in self.attempts() if since <= each.pushed < until]

    def events(self, name):
        """When each was logged, and for which pid."""
        records = [json.loads(line) for line in self.master.log().splitlines() if line.startswith("{")]
        named = [each for each in records if each["event"] == name]
        return [(datetime.fromisoformat(each["time"]).timestamp(), each.get("pid")) for each in named]

    def worker_seconds(self, since, until):
        ends = {pid: at for at, pid in self.events("exit")}
        return sum(
            max(0, min(until, ends.get(pid, until)) - max(since, at)) for at, pid in self.events("start")
        )

    def figures(self, began):
        """As `queen-ctl simulate` counts them: until the last job starts."""
        waits, last = self.waits(began), max(each.started for each in self.attempts())
        cost = self.worker_seconds(began, last)
        return {"wait_mean": sum(waits) / len(waits), "wait_p95": p95(waits), "worker_seconds": cost}


class PythonSite(Site):
    def __init__(self, folder, broker, partitions=4096, mib=0, **keys):
        self.folder, self.broker, self.partitions, self._pushed = folder, broker, partitions, 0
        (folder / "application.py").write_text(APPLICATION.format(mib=mib))
        (folder / "journal").touch()
        write_config(folder, broker.url, {"jobs": pool(WORKER, **keys)}, poll_interval=3, log_format="json")

    def push(self, queue, count, seconds):
        ids = range(self._pushed, self._pushed + count)
        jobs = [{"id": job, "pushed": time.time(), "seconds": seconds} for job in ids]
        self.broker.push(queue, jobs, self.partitions)
        self._pushed += count

    def attempts(self):
        lines = (self.folder / "journal").read_text().splitlines()
        return [Attempt(job, float(pushed), float(started)) for job, pushed, started in map(str.split, lines)]


class LaravelSite(Site):
    """`sleep = 1`, and 64 partitions that jobs fall on by hash, as in upstream's driver."""

    def __init__(self, folder, broker, listener=True, strategy="wait", **keys):
        self.broker = broker
        self.app = LaravelApp(folder, broker.url, listener=listener, pools={"jobs": keys})
        overlay = f'log_format = "json"\n[laravel]\n[supervisors.jobs]\nstrategy = "{strategy}"\n'
        (folder / "queen.toml").write_text(overlay)

    def push(self, queue, count, seconds):
        self.app.push(queue, count, seconds, hashed=True)

    def attempts(self):
        return self.app.started()


@contextlib.contextmanager
def running(kind, **keys):
    """A site whose pool has settled at its minimum."""
    with scratch() as folder, DevBroker() as broker:
        site = kind(folder, broker, **keys)
        with launch(folder) as site.master:
            site.master.until_started().until_running(keys["min_processes"])
            time.sleep(4)
            yield site
