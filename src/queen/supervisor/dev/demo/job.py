"""The demo's job. It needs a database, takes its time, and notes in a journal how long it had waited."""

import os
import time
from typing import Any

JOURNAL = "journal"
# While this file exists, the database is away.
OUTAGE_FILE = "outage"


def handle(job: dict[str, Any]) -> None:
    if os.path.exists(OUTAGE_FILE):
        raise ConnectionError("the database is away")
    waited = time.monotonic() - job["pushed"]
    time.sleep(job["seconds"])
    with open(JOURNAL, "a") as journal:
        journal.write(f"{job['id']} {waited:.4f}\n")
