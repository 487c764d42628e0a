"""The application under test. A payload says what its job does, and the job leaves notes in `events`."""

import asyncio
import json
import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

from queen import Queen

from queen.supervisor.worker import GiveUp, Postpone, Retry, current_job, job_name

logging.basicConfig(level=logging.INFO)
# Some jobs fork on purpose, which Python warns of beside the worker's threads.
warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
ballast = []


def note(event, **details):
    with open("events", "a") as events:
        events.write(
            json.dumps({"event": event, "pid": os.getpid(), "at": time.monotonic(), **details}) + "\n"
        )


@job_name
def kind(job):
    return "" + job.get("kind", "")


def plain(job):
    me = current_job()
    note("start", name=job["name"], attempt=me.attempt, thread=threading.get_ident())
    if "print" in job:
        print("\ud800" + "x" * job["print"])
    if "run" in job:
        subprocess.run(job["run"], check=job.get("check", False))
    if job.get("fork"):
        if os.fork() == 0:
            sys.exit(job["fork"])
        note("child", name=job["name"], status=os.waitstatus_to_exitcode(os.wait()[1]))
    if "retry" in job and me.attempt == 1:
        raise Retry(after=job["retry"]) from (OSError("down") if job.get("because") else None)
    if "postpone" in job and (delays := job["postpone"][runs_of(job["name"]) - 1 :]):
        raise Postpone(after=delays[0])
    if "fails_until" in job and not Path(job["fails_until"]).exists():
        raise ConnectionError("down")
    if job.get("give_up"):
        raise GiveUp("no such customer")
    if job.get("client"):
        asyncio.run(Queen(os.environ["QUEEN_URLS"]).close())
        note("client", name=job["name"])
    if job.get("subprocess"):
        child = multiprocessing.get_context("fork").Process(target=linger)
        child.start()
        wait_for("lingering")
        child.terminate()
        child.join()
    if job.get("describe"):
        note("description", name=job["name"], **describe())
    if "until" in job:
        wait_for(job["until"])
    while job.get("until_stop") and not current_job().stopping:
        time.sleep(0.01)
    ballast.append(b"x" * job.get("mib", 0) * 2**20)
    if job.get("kill"):
        wait_for(job.get("kill_after", "."))
        os.kill(os.getpid(), signal.SIGKILL)
    if "exit" in job:
        sys.exit(job["exit"])
    if "raise" in job:
        raise ValueError(job["raise"])
    note("end", name=job["name"])


async def awaiting(job):
    await asyncio.sleep(job.get("sleep", 0))
    if "await" in job:
        note("awaiting", name=job["name"])
        while not Path(job["await"]).exists():
            await asyncio.sleep(0.01)
    if "spawn" in job:
        await (await asyncio.create_subprocess_exec(*job["spawn"])).wait()
    if "leave_blocked_until" in job:
        asyncio.get_running_loop().call_soon(wait_for, job["leave_blocked_until"])
    if job.get("in_task"):
        await asyncio.gather(awaiting({**job, "in_task": False}))
    else:
        plain(job)


async def threaded(job):
    await asyncio.to_thread(plain, job)


def destructive(job):
    try:
        plain(job)
    finally:
        job.clear()


def decorated(job):
    return awaiting(job)


def runs_of(name):
    return Path("events").read_text().count(f'"name": "{name}", "attempt"')


def linger():
    Path("lingering").touch()
    time.sleep(60)


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)


def describe():
    return {
        "job": {**current_job()._asdict(), "age": current_job().age},
        "session": os.getsid(0),
        "stdin_is_null": os.path.samestat(os.fstat(0), os.stat(os.devnull)),
        "random": random.random(),
        "environment": {name: value for name, value in os.environ.items() if name.startswith("QUEEN_")},
        "twisted": "twisted" in sys.modules,
    }


random.seed(1)
note("import")
if gate := os.environ.get("IMPORT_UNTIL"):
    wait_for(gate)
