"""The chaos run: a real master and real workers, under load, while everything that can fail does.

Run `make chaos`, or `python -m tests.chaos.run --seed N --seconds S --jobs J`. In the first half the master
is ended and killed too. In the second, one master takes the other faults, so that a leak would show.
The seed fixes the jobs and the order of the faults; the processes' timing is their own.
With `TEST_BROKER=real` it runs on upstream's broker.
"""

import argparse
import contextlib
import random
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict

import psutil

from tests.chaos.system import PROCESS_LIMIT, QUEUES, TRIES, System
from tests.support.broker import ChosenBroker, DevBroker, RealBroker
from tests.support.master import OWN_TRACEBACK
from tests.support.waiting import wait_until

BROKER_FAULTS = {
    DevBroker: ("slow_the_commits", "press_the_brokers_memory"),
    RealBroker: ("freeze_the_broker", "crash_the_brokers_database"),
}
FAULTS = (
    "kill_a_worker",
    "kill_a_worker",
    "stop_a_worker",
    "fail_an_endpoint",
    "fail_every_endpoint",
    "fail_the_dependency",
    *BROKER_FAULTS[ChosenBroker],
    "pause",
    "reload",
)
MASTER_FAULTS = ("terminate_the_master", "kill_the_master")
SETTLE_SECONDS = 240
# What the last third of the second half may add to the first third's peak: MiB, descriptors, state files.
LEVEL_MARGINS = (3, 8, 2 * PROCESS_LIMIT)


def kind_of(job):
    """A bad job raises on every try, and a poison job kills its worker."""
    return "poison" if job % 1500 == 700 else "bad" if job % 500 == 250 else "sound"


class Run:
    def __init__(self, seed, seconds, jobs, lease, gap):
        self.seed, self.seconds, self.jobs, self.lease, self.gap = seed, seconds, jobs, lease, gap
        self.dealt, self.levels, self.most_workers, self.pushed = Counter(), [], 0, 0
        self.figures, self.violations = {}, []

    def play(self):
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-chaos-", dir="/tmp"))
            self.system = System(folder, stack, random.Random(self.seed), self.lease)
            self.began, self.load = time.monotonic(), random.Random(self.seed)
            order = random.Random(self.seed)
            # A short run has no time for an outage longer than the lease.
            long_outage = ("outlast_the_lease",) * (self.seconds > 8 * self.lease)
            self._deal((*FAULTS, *MASTER_FAULTS, *long_outage), order, self.seconds / 2)
            self.levels.clear()
            self._deal(FAULTS, order, self.seconds)
            wait_until(lambda: self._carry_on(0.2) or not self.system.pending(), "every job", SETTLE_SECONDS)
            self.system.stop()
            self._judge()
        return self

    def _deal(self, faults, order, until):
        """Whole shuffled decks, so that every fault is dealt."""
        while time.monotonic() - self.began < until:
            for name in order.sample(faults, len(faults)):
                self._carry_on(order.uniform(0, 2 * self.gap))
                self.dealt[name] += 1
                for seconds in getattr(self.system, name)() or ():
                    self._carry_on(seconds)

    def _carry_on(self, seconds):
        end = time.monotonic() + seconds
        while True:
            if self.system.takes_pushes:
                self._push_what_is_due()
            self.most_workers = max(self.most_workers, len(self.system.live_workers()))
            master = psutil.Process(self.system.master.pid)
            files = sum(1 for _ in self.system.master.state.rglob("*"))
            self.levels.append((master.memory_info().rss / 2**20, master.num_fds(), files))
            if time.monotonic() >= end:
                return
            time.sleep(0.05)

    def _push_what_is_due(self):
        due = min(self.jobs, int(self.jobs * (time.monotonic() - self.began) / self.seconds))
        batches = defaultdict(list)
        for job in range(self.pushed, due):
            seconds = 0.3 if self.load.random() < 0.005 else self.load.uniform(0, 0.01)
            [queue] = self.load.choices(QUEUES, (10, 10, 1))
            batches[queue].append({"id": job, "seconds": seconds, "kind": kind_of(job)})
        for queue, jobs in batches.items():
            self.system.broker.push(queue, jobs)
        self.pushed = due

    def _judge(self):
        system = self.system
        # By job, the pid, the time and the last event of each attempt.
        attempts = defaultdict(list)
        for event, job, pid, at in map(str.split, (system.folder / "journal").read_text().splitlines()):
            if event == "start":
                attempts[int(job)].append([int(pid), float(at), event])
            else:
                next(each for each in reversed(attempts[int(job)]) if each[0] == int(pid))[2] = event
        ended = {job for job, tried in attempts.items() if any(event == "end" for *_, event in tried)}
        reruns = Counter(self._excuse(job, *each) for job, tried in attempts.items() for each in tried[:-1])
        dead = system.dead_letters()
        deaths = Counter(self._why_dead(job, attempts[job]) for job in dead)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self._strays(), "dead masters' workers to finish", 10)
        third = len(self.levels) // 3
        early, late = (
            [max(each) for each in zip(*part, strict=True)]
            for part in (self.levels[:third], self.levels[-third:])
        )
        self.figures = {
            "seconds": round(time.monotonic() - self.began),
            "faults": dict(sorted(self.dealt.items())),
            "jobs completed": f"{len(ended)} of {self.jobs}",
            "jobs run again": dict(reruns),
            "dead letters": dict(deaths),
            "brakes": sum(each.log().count("the brake holds them") for each in system.masters),
            "most workers": f"{self.most_workers} of process_limit {PROCESS_LIMIT}",
            "processes left": len(self._strays()),
            "master's MiB, descriptors, state files": "early {:.1f}, {}, {}; late {:.1f}, {}, {}".format(
                *early, *late
            ),
        }
        promises = {
            "every job completed or was dead-lettered": ended | set(dead) == set(range(self.jobs)),
            "a job was dead-lettered only for cause, and once": (
                not deaths["unexplained"] and len(dead) == len(set(dead))
            ),
            "no job ran more than its tries": max(map(len, attempts.values())) <= TRIES,
            "a job ran again only for cause": not reruns["unexplained"],
            "process_limit held": 0 < self.most_workers <= PROCESS_LIMIT,
            "no process is left": not self._strays(),
            "terminate exits 0": set(system.exit_statuses) == {0},
            "no master had a fault": not any(re.search(OWN_TRACEBACK, each.log()) for each in system.masters),
            "the master levels off": all(
                b <= a + room for a, b, room in zip(early, late, LEVEL_MARGINS, strict=True)
            ),
        }
        self.violations = [promise for promise, kept in promises.items() if not kept]

    def _why_dead(self, job, attempts):
        if attempts and kind_of(job) != "sound":
            return f"{kind_of(job)} jobs"
        spent = len(attempts) == TRIES and "unexplained" not in [
            self._excuse(job, *each) for each in attempts
        ]
        return "sound jobs whose every try met a fault" if spent else "unexplained"

    def _excuse(self, job, pid, at, event):
        if kind_of(job) != "sound":
            return f"as {kind_of(job)} jobs"
        if event == "refused":
            return "after their dependency failed"
        if pid in self.system.killed:
            return "after a SIGKILL of their worker"
        if any(began - 1 <= at <= end and end - began > self.lease for began, end in self.system.outages):
            return "after an outage longer than their lease"
        return "unexplained"

    def _strays(self):
        return [pid for master in self.system.masters for pid in master.descendants()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=240, help="for which jobs arrive")
    parser.add_argument("--jobs", type=int, default=60_000)
    options = parser.parse_args()
    run = Run(options.seed, options.seconds, options.jobs, lease=12, gap=1).play()
    for name, value in run.figures.items():
        print(f"{name}: {value}")
    print(f"BROKEN: {'; '.join(run.violations)}" if run.violations else "every promise was kept")
    return bool(run.violations)


if __name__ == "__main__":
    sys.exit(main())
