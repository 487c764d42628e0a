"""The demo's jobs. Each takes its time, and notes in a journal how long it had waited."""

import os
import time
from typing import Any

from queen.supervisor.dev.demo.load import JOURNAL, MAIL, OUTAGE_FILE
from queen.supervisor.worker import job_name


@job_name
def name_of(job: dict[str, Any]) -> str:
    return str(job["kind"])


def handle(job: dict[str, Any]) -> None:
    if job["kind"] == MAIL and os.path.exists(OUTAGE_FILE):
        raise ConnectionError("mail.example:587 refused the connection")
    waited = time.monotonic() - job["pushed"]
    time.sleep(job["seconds"])
    with open(JOURNAL, "a") as journal:
        journal.write(f"{job['id']} {waited:.4f}\n")
