"""The chaos run's job: it journals each attempt's start, and how that ends."""

import os
import signal
import time


def note(event, job):
    fd = os.open("journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(fd, f"{event} {job['id']} {os.getpid()} {time.monotonic():.3f}\n".encode())
    os.close(fd)


def handle(job):
    note("start", job)
    if job["kind"] == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    if job["kind"] == "bad":
        raise ValueError("this job is bad")
    if os.path.exists("down"):
        note("refused", job)
        raise ConnectionError("the dependency is down")
    time.sleep(job["seconds"])
    note("end", job)
