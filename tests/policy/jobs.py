"""The policy among modelled workers whose jobs fail, kill them, or call a service with a limit.

The workers report and obey a pace as docs/reports.md says. Time is simulated.
"""

import heapq
import itertools
import random
from collections import Counter, deque

from queen.supervisor.policy.actions import (
    Drain,
    Kill,
    Note,
    ReadDepth,
    ReadReports,
    RollEnded,
    SetPace,
    Start,
)
from queen.supervisor.policy.observations import Depth, Details, Exit, Failure, JobInHand, Report, Telemetry
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK
from queen.supervisor.state.status import Identity, build_status
from queen.supervisor.state.verdicts import assess
from tests.policy.rig import EPOCH, configured

OK, FAILS, KILLS = "ok", "fails", "kills"


class Job:
    def __init__(self, number):
        self.number, self.tries = number, 0


class Process:
    def __init__(self, start):
        self.id, self.version, self.launch = start.worker, start.version, start.launch
        self.activity, self.since, self.jobs, self.worked = "starting", 0, 0, 0
        self.totals, self.job, self.streak, self.began = Counter(), None, 0, -1e9
        self.draining = self.gone = False


class Jobs:
    """`outcome(job, process)` says how a try ends.

    A retry goes to the back, or after `backoff` to the front.
    """

    def __init__(self, pool, outcome, *, runtime=0.05, boot=0.2, backoff=None, provider=True, seed=0):
        self.pool, self.outcome, self.runtime, self.boot = pool, outcome, runtime, boot
        self.backoff, self.provider, self.chance = backoff, provider, random.Random(seed)
        self.now, self.policy = 0.0, Supervision(configured(pool, poll_interval=3), 0)
        self.waiting, self.processes, self.paces = deque(), {}, {}
        self.done_at, self.dead, self.starts, self.notes, self.rolls = [], 0, 0, [], []
        self._events, self._order, self._numbers, self._unscanned = (
            [],
            itertools.count(),
            itertools.count(),
            {},
        )
        self._delayed = 0
        self._after(0, self._tick)

    def push(self, count):
        self.waiting += (Job(next(self._numbers)) for _ in range(count))
        return self

    def run(self, seconds, until=lambda: False):
        end = self.now + seconds
        while self._events[0][0] <= end:
            if until():
                return self
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        self.now = end
        return self

    def finish(self, most_seconds=3000):
        return self.run(most_seconds, until=lambda: not (self.waiting or self._delayed or self._leased))

    def tell(self, command, *arguments, **keywords):
        getattr(self.policy, command)(*arguments, self.now, **keywords)
        self._perform(self.policy.settle(self.now))

    def rate(self, seconds):
        """Of successes, over the last `seconds`."""
        return sum(at > self.now - seconds for at in self.done_at) / seconds

    def events(self, name):
        return [note.message for note in self.notes if note.event == name]

    def status(self):
        status = build_status(self.policy, Identity("ab" * 16, 42, "host", EPOCH, 0), self.now, EPOCH)
        return assess(status, status, EPOCH)

    @property
    def lane(self):
        return self.status()["pool_status"][0]

    @property
    def _leased(self):
        return sum(process.job is not None for process in self.processes.values())

    def _after(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def _tick(self):
        if not self.provider:
            reading, self._unscanned = (
                Telemetry(self.runtime, self._unscanned),
                {},
            )
            self.policy.telemetry_read(self.pool.name, {self.pool.queues[0]: reading}, self.now)
        self._perform(self.policy.tick(self.now))
        self._after(TICK, self._tick)

    def _perform(self, actions):
        for action in actions:
            match action:
                case Start():
                    self.processes[action.worker], self.paces[action.version] = Process(action), action.pace
                    self.starts += 1
                    self.policy.started(action.worker, action.worker, self.now)
                    self._after(self.boot, self._take, self.processes[action.worker])
                case SetPace(version, pace):
                    self.paces[version] = pace
                case Drain(worker) | Kill(worker):
                    self.processes[worker].draining = True
                    if not self.processes[worker].job:
                        self._after(0, self._exit, self.processes[worker], 0)
                case ReadDepth(queue):
                    self._after(0.002, self._answer, queue)
                case ReadReports(workers):
                    self.policy.reports_read(
                        {id: self._report(self.processes[id]) for id in workers}, self.now
                    )
                    actions += self.policy.settle(self.now)
                case Note():
                    self.notes.append(action)
                case RollEnded():
                    self.rolls.append(action)

    def _answer(self, queue):
        pending = len(self.waiting) + self._leased
        self.tell("depth_read", queue, Depth(pending, len(self.waiting), self._leased, min(pending, 64), 64))

    def _report(self, process):
        if not self.provider:
            return None
        job, failed = process.job, process.totals["failed"]
        details = Details(
            1,
            **process.totals,
            jobs=(JobInHand("Send", str(job.number), "default", job.tries),) if job else (),
            failures=(Failure("Send", failed, "1", "default", "Error: no database"),) if failed else (),
        )
        return Report(process.activity, process.since, process.jobs, process.worked, 0, details)

    def _take(self, process):
        if process.draining or process.gone:
            return
        if process.activity != "idle":
            process.activity, process.since = "idle", self.now
        gap, streak, slow = self.paces[process.version] if self.provider else (0, 0, 0)
        wait = process.began + max(gap, slow * (process.streak >= streak)) - self.now
        if wait > 1e-9 or not self.waiting:
            self._after(min(wait, 0.25) if wait > 1e-9 else 0.05, self._take, process)
            return
        process.job = job = self.waiting.popleft()
        job.tries += 1
        process.activity, process.since, process.began = "busy", self.now, self.now
        outcome = self.outcome(job, process)
        seconds = self.runtime * self.chance.uniform(0.5, 1.5) if outcome == OK else 0.002
        self._after(seconds, self._end, process, outcome)

    def _end(self, process, outcome):
        job, failed = process.job, outcome != OK
        last = failed and job.tries >= self.pool.tries
        self.dead += last
        if not failed:
            self.done_at.append(self.now)
        elif not last and self.backoff is None:
            self.waiting.append(job)
        elif not last:
            self._delayed += 1
            self._after(self.backoff[job.tries - 1] * self.chance.uniform(1, 1.3), self._bring_back, job)
        if outcome == KILLS:
            self._exit(process, -11)
            return
        again = job.tries > 1
        counts = {"succeeded": not failed, "failed": failed, "dead": last, "retries": again}
        process.totals.update(
            {name: int(n) for name, n in {**counts, "retries_failed": again and failed}.items()}
        )
        finished, failures = self._unscanned.get(process.id, (0, 0))
        self._unscanned[process.id] = finished + 1, failures + failed
        process.streak = process.streak + (not again) if failed else 0
        process.job, process.jobs, process.worked = (
            None,
            process.jobs + 1,
            process.worked + self.now - process.since,
        )
        if process.draining or "--max-jobs=1" in process.launch.argv:
            process.activity = "stopping"
            self._exit(process, 0)
        else:
            self._take(process)

    def _bring_back(self, job):
        self._delayed -= 1
        self.waiting.appendleft(job)

    def _exit(self, process, code):
        if not process.gone:
            process.gone = True
            exit = Exit(code, left_telemetry=process.jobs > 0)
            self.policy.exited(process.id, exit, self._report(process), self.now)
            del self.processes[process.id]
            self.policy.group_emptied(process.id)
            self._perform(self.policy.settle(self.now))
