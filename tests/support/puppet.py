"""A worker with no broker, which acts as its flags say. It reports, unless told to be silent.

SIGUSR1 gives it a job, or finishes the one in hand. On SIGTERM it exits once it has no job.
Files in its working directory, read as it starts: `crash` holds a status to exit with at once,
and `hold` keeps it in `starting` for as long as that file exists.
"""

import os
import signal
import sys
import time

flags = dict(flag.partition("=")[::2] for flag in sys.argv[1:])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
jobs = 0
fd = (
    None
    if "silent" in flags
    else os.open(os.environ["QUEEN_SUPERVISOR_REPORT_FILE"], os.O_WRONLY | os.O_CREAT)
)


def report(state):
    if fd is not None:
        os.pwrite(fd, f"{state} {time.monotonic():.3f} {jobs} 0 {flags.get('timeout', '')}\n".encode(), 0)


report("starting")
if os.path.exists("crash"):
    with open("crash") as file:
        sys.exit(int(file.read()))
while os.path.exists("hold") and signal.SIGTERM not in signal.sigpending():
    time.sleep(0.01)
if "child" in flags and os.fork() == 0:
    # SIGTERM stays blocked, so only SIGKILL ends it.
    time.sleep(3600)
ballast = b"x" * (int(flags.get("allocate", 0)) << 20)
while "flood" in flags and signal.SIGTERM not in signal.sigpending():
    os.write(1, b"x" * 5000 + flags["flood"].replace("lines", "\n").encode())
if "say" in flags:
    os.write(1, flags["say"].encode().decode("unicode_escape").encode("latin-1"))

busy, stopping = "busy" in flags, False
while busy or not stopping:
    report("busy" if busy else "idle")
    with open(f"up-{os.getpid()}", "w"):
        pass
    while (number := signal.sigwait([signal.SIGTERM, signal.SIGUSR1])) == signal.SIGTERM:
        with open(f"term-{os.getpid()}", "w"):
            stopping = "stubborn" not in flags
        if stopping and not busy:
            break
    if number == signal.SIGUSR1:
        jobs, busy = jobs + busy, not busy
report("stopping")
if "hang" in flags:
    time.sleep(3600)
