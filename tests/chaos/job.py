"""The chaos run's job: it journals each attempt's start and end."""

import os
import time


def note(event, job):
    fd = os.open("journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(fd, f"{event} {job['id']} {os.getpid()} {time.monotonic():.3f}\n".encode())
    os.close(fd)


def handle(job):
    note("start", job)
    time.sleep(job["seconds"])
    note("end", job)
