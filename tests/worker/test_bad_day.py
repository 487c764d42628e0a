"""Real workers under a seeded run of kills, stops, broker stalls and timeouts."""

import os
import random
import signal
import time
from collections import Counter

from tests.support.broker import ChosenBroker
from tests.worker.case import WorkerCase

TRIES = 2
APPLICATION = """
    import fcntl

    def plain(job):
        with open(f"{job['name']}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                note("copy", name=job["name"])
            note("start", name=job["name"])
            time.sleep(job["seconds"])
            if job["fails"]:
                raise ValueError
            note("end", name=job["name"])
"""


class BadDayTests(WorkerCase):
    def test_no_job_runs_beside_its_copy_and_none_dies_unrun(self):
        draw = random.Random(int(os.environ.get("TEST_SEED", 1)))
        self.broker, target = ChosenBroker.start(self), self.application(APPLICATION)
        jobs = [
            {"name": n, "seconds": 600 if n % 30 == 7 else draw.uniform(0, 0.4), "fails": draw.random() < 0.1}
            for n in range(60)
        ]
        self.broker.push(self.queue, jobs, partitions=20)
        flags = f"--tries={TRIES}", "--timeout=1", "--retry-after=4", "--backoff=0.2"
        workers = {}

        def play_the_master():
            for name, slots in [("a", 1), ("b", 4), ("c", 4)]:
                if name in workers and workers[name].poll() and self.read(f"{name}.leases"):
                    self.hand_back(name)
                if name not in workers or workers[name].returncode is not None:
                    own = {"QUEEN_SUPERVISOR_REPORT_FILE": name}
                    workers[name] = self.start(*flags, f"--concurrency={slots}", target=target, **own)
            return not self.depth()["pending"]

        faults = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP]
        for fault, starts in zip(draw.sample(faults, 4), sorted(draw.sample(range(5, 50), 4)), strict=True):
            self.wait(lambda n=starts: play_the_master() or len(self.events("start")) >= n, "more jobs")
            if fault == signal.SIGSTOP:
                os.kill(self.broker.pid, signal.SIGSTOP)
                time.sleep(4.5)  # The stall, which outlasts every lease.
                os.kill(self.broker.pid, signal.SIGCONT)
            else:
                draw.choice(list(workers.values())).send_signal(fault)
        self.wait(play_the_master, "an empty queue", timeout=60)
        runs, dead = Counter(self.names("start")), self.dead_letters()
        self.assertEqual((self.names("copy"), [name for name in dead if runs[name] < TRIES]), ([], []))
        self.assertEqual({*dead, *self.names("end")}, set(range(60)))
