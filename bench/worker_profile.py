"""Where queen-worker's CPU goes, on a plain job that does nothing. Run `python -m bench.worker_profile`.

A timer on the process's CPU clock samples the main thread, so a function's share holds its system calls.
"""

import contextlib
import subprocess

from bench.support import scratch
from bench.worker_peers import our_backlog
from tests.support.programs import BIN, environment

JOBS = 50_000
APPLICATION = f"""
import collections, linecache, re, signal, time
from queen.supervisor.worker import on_exit, on_start

samples = collections.Counter()

def sample(number, frame):
    while frame.f_back and not frame.f_globals["__name__"].startswith("queen."):
        frame = frame.f_back
    samples[frame.f_code.co_filename, frame.f_lineno or 0] += 1

@on_start
def start():
    global began
    began = time.process_time()
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)

@on_exit
def show():
    signal.setitimer(signal.ITIMER_PROF, 0)
    total, parts = (time.process_time() - began) / {JOBS} * 1e6, collections.Counter()
    for (path, line), count in samples.items():
        call = re.search("sendall|recv_into|pwrite|getrusage|_decode", linecache.getline(path, line))
        parts[path.rpartition("/")[2] + (f": {{call[0]}}" if call else "")] += count
    print(f"{{total:5.1f}} µs a job, from {{samples.total()}} samples")
    for part, count in parts.most_common():
        print(f"{{total * count / samples.total():5.1f}} {{part}}")

def handle(payload):
    pass
"""


def main():
    with scratch() as folder, contextlib.ExitStack() as stack:
        (folder / "application.py").write_text(APPLICATION)
        variables = environment(**our_backlog(stack, folder, JOBS))
        command = [BIN / "queen-worker", "application:handle", f"--max-jobs={JOBS}"]
        subprocess.run(command, cwd=folder, env=variables, check=True)


if __name__ == "__main__":
    main()
