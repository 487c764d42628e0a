"""The demo's job. It takes its time, and notes in a journal how long it had waited."""

import time
from typing import Any

JOURNAL = "journal"


def handle(job: dict[str, Any]) -> None:
    waited = time.monotonic() - job["pushed"]
    time.sleep(job["seconds"])
    with open(JOURNAL, "a") as journal:
        journal.write(f"{job['id']} {waited:.4f}\n")
