"""The Python shop's job. It does what its payload says, and journals as the Laravel application's does."""

import json
import os
import signal
import time
from pathlib import Path

from queen.supervisor.worker import current_job, job_name


def note(record):
    with open("journal.jsonl", "a") as journal:
        journal.write(json.dumps(record) + "\n")


@job_name
def name_of(data):
    return "shop_jobs:handle"


def handle(data):
    job = current_job()
    if Path("down").exists():
        raise ConnectionError(Path("down").read_text())
    record = {"id": job.id, "pid": os.getpid(), "release": "1", "queue": job.queue, "attempt": job.attempt}
    record |= {"pushed": data["pushed"], "started": time.time()}
    note(record)
    time.sleep(data["seconds"])
    while "until" in data and not Path(data["until"]).exists():
        time.sleep(0.01)
    if data.get("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if data.get("throw"):
        raise RuntimeError(f"Job {job.id} was told to throw.")
    note(record | {"finished": time.time()})
