"""The simulator's world for tests: a test pushes jobs, says how each try ends, and reads the journal."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from attrs import evolve

from queen.supervisor.policy.observations import Exit, Telemetry
from queen.supervisor.simulation.master import pid_of
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.tries import SUCCEEDS, Ending
from queen.supervisor.simulation.world import World
from queen.supervisor.state.verdicts import assess
from tests.policy.rig import EPOCH, Operated, configured

FAILS = Ending("failed", 0.002, error="Error: refused")
FAILS_LATE = FAILS._replace(after=None)
HANGS = Ending("succeeded", math.inf)
KILLS = Ending("killed", 0.002)


def put_back(delay=0, how="put_back"):
    return Ending(how, 0.002, delay)


class Entry(NamedTuple):
    at: float
    kind: str
    number: int
    # An `Ending.how`, "set_aside" or "dead". A job's last try has its own entry before "dead".
    how: str


class Loaded(Operated, World):
    """`fate(attempt)` gives each try's `Ending`. With no `provider`, workers leave only telemetry."""

    plain = False

    def __init__(
        self,
        *pools,
        fate=lambda _: SUCCEEDS,
        boot=0.2,
        partitions=64,
        provider=True,
        cores=None,
        shared_limit=None,
        beside=None,
        **top,
    ):
        config = configured(*pools, **{"poll_interval": 3, **top})
        super().__init__(config, boot, partitions, cores, shared_limit, beside)
        self.fate, self.provider = fate, provider
        # Entries; and for each kind, how long each job waited for its first try.
        self.journal, self.waits_of = [], defaultdict(list)
        # Every try that began, and (time, jobs in hand) on each tick.
        self.tries, self.samples = [], []
        # For each second, the jobs that Laravel set aside with a delay.
        self.timers = Counter()
        self._unfinished, self._unscanned = 0, defaultdict(dict)

    def load(self, jobs):
        """Each comes at its `arrival`, counted from now."""
        for job in jobs:
            self.clock.after(job.arrival, self._arrive, job._replace(arrival=self.now + job.arrival))
            self._unfinished += 1
        return self

    def burst(self, count, runtime=0.05, kind="Send", queue="default", **more):
        return self.load([Job(0, queue, runtime, kind, **more)] * count)

    def run(self, seconds, until=None):
        end = self.now + seconds
        while until and self.clock.next_at <= end:
            if until():
                return self
            self.clock.step()
        self.clock.run_to(end)
        return self

    def finish(self, most_seconds=3000):
        """Until every job has succeeded or is dead."""
        return self.run(most_seconds, until=lambda: not self._unfinished)

    def deploy(self, release, **keywords):
        pools = {name: evolve(pool, release=release) for name, pool in self.policy.config.pools.items()}
        self.tell("reconfigure", evolve(self.policy.config, pools=pools), restarted=list(pools), **keywords)
        return self

    def count(self, how, since=0):
        """By kind."""
        return Counter(entry.kind for entry in self.journal if entry.how == how and entry.at >= since)

    def rate(self, seconds):
        """Of successes, over the last `seconds`."""
        return self.count("succeeded", self.now - seconds).total() / seconds

    def running(self, begin, end):
        """The jobs in hand on each tick between the two times."""
        return [jobs for at, jobs in self.samples if begin < at <= end]

    def status(self):
        status = super().status()
        return assess(status, status, EPOCH)

    @property
    def lane(self):
        return self.status()["pool_status"][0]

    def tick(self):
        self.samples.append((self.now, sum(len(each.running) for each in self.processes.values())))
        super().tick()

    def report_of(self, worker):
        process = self.processes[worker]
        return process.report(process.pool.timeout) if self.provider else None

    def run_try(self, attempt):
        message, timeout = attempt.message, self.processes[attempt.worker.worker].pool.timeout
        ending = self.fate(attempt)
        overruns = 0 < timeout < (message.job.runtime if ending.after is None else ending.after)
        attempt.ending = Ending("timed_out", timeout, error="timed out") if overruns else ending
        self.tries.append(attempt)
        if not message.has_begun:
            self.waits_of[attempt.kind].append(self.now - message.job.arrival)
        super().run_try(attempt)

    def job_moved(self, message, how):
        self.journal.append(Entry(self.now, message.job.kind, message.number, how))
        if how == "set_aside":
            self.clock.after(0, self._count_timer, message)
        self._unfinished -= how in ("succeeded", "dead")
        super().job_moved(message, how)

    def worker_exited(self, id, exit):
        left_telemetry = not self.provider and self.processes[id].jobs > 0
        super().worker_exited(id, Exit(exit.code, exit.marker, left_telemetry))

    def _count_timer(self, message):
        self.timers[int(self.now)] += message.due > self.now

    def _arrive(self, job):
        self._unfinished += self.push(job) - 1

    def _finish(self, attempt):
        tries, pid = self._unscanned[attempt.message.queue], pid_of(attempt.worker.worker)
        finished, failed = tries.get(pid, (0, 0))
        if attempt.ending.how != "killed":
            tries[pid] = finished + 1, failed + (attempt.ending.how == "failed")
        super()._finish(attempt)

    def _read_telemetry(self):
        if self.provider:
            super()._read_telemetry()
            return
        for pool in self.policy.config.pools.values():
            queues = [self._queue(pool, name) for name in pool.queues]
            readings = {q.name: Telemetry(self._runtimes.get(q), self._unscanned.pop(q, {})) for q in queues}
            self.policy.telemetry_read(pool.name, readings, self.now)

    def _ticks_to_skip(self, quiet):
        return 1

    def _check_progress(self):
        pass
