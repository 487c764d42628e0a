"""An example application: push {"seconds": 2} to keep a worker busy that long."""

import time


def handle(job):
    time.sleep(job.get("seconds", 0))
    print("finished", job)
