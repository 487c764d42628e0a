"""The policy on a fake clock, with a broker and workers that do as a test says."""

from collections import deque

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.config.model import Config, Connection, Pool
from queen.supervisor.policy.actions import Drain, Kill, Note, ReadDepth, ReadReports, RollEnded, Start
from queen.supervisor.policy.observations import Depth, Exit, Report
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.timing import TICK
from queen.supervisor.state.status import Identity, build_status

EPOCH = 1_800_000_000


def backlog(waiting, leased=0, holding=None, partitions=1000):
    """What a current broker says of a queue whose jobs are spread as widely as they can be."""
    pending = waiting + leased
    return Depth(
        pending, waiting, leased, min(pending, partitions) if holding is None else holding, partitions
    )


def laravel(name="jobs", **keys):
    """A pool that takes any step at once and holds nothing back, unless told otherwise."""
    quick = {"balance_cooldown": 1, "balance_max_shift": 100, "scale_down_delay": 0}
    return Pool(name=name, **quick | keys)


def waiting(name="jobs", **keys):
    """A `command` pool with TOML's defaults."""
    own_pace = dict.fromkeys(("balance_cooldown", "balance_max_shift", "scale_down_delay", "memory"))
    return Pool(name=name, **{"command": ("work",), "strategy": "wait", **own_pace, **keys})


def configured(*pools, **top):
    return Config(
        cwd="/app",
        state_directory="/state",
        connections={"queen": Connection(urls=("http://queen.test:6632",))},
        pools={pool.name: pool for pool in sorted(pools, key=lambda pool: pool.name)},
        **{"poll_interval": 1, **top},
    )


class Rig:
    def __init__(self, *pools, **top):
        self.now = 100.0
        # By queue: a Depth, or the words of a failure.
        self.depths = {}
        # What a new worker reports: "idle", "starting", or None for nothing at all.
        self.new_workers = "idle"
        # The status with which new workers exit at once, if they do.
        self.crash = None
        # Whether a worker with no job exits on SIGTERM.
        self.obedient = True
        self.reports, self.alive = {}, []
        self.started, self.drained, self.killed, self.reads = [], [], [], []
        self.notes, self.rolls, self.launches = [], [], []
        self.policy = Supervision(configured(*pools, **top), self.now)
        self._actions = deque()

    def run(self, seconds=0):
        """Tick until `seconds` have passed, and at least once."""
        end = self.now + seconds
        while True:
            self._perform(self.policy.tick(self.now))
            self.now += TICK
            if self.now >= end:
                return self

    def settle(self):
        self._perform(self.policy.settle(self.now))

    def tell(self, command, *arguments, **keywords):
        result = getattr(self.policy, command)(*arguments, self.now, **keywords)
        self.settle()
        return result

    def crew(self, queue="default", pool=None):
        queues = self.policy.layout.queues
        return next(crew for id, (crew, _) in queues.items() if id.name == queue and pool in (None, id.pool))

    def bound(self, queue="default"):
        return self.crew(queue).size.decision.reason.name

    def workers(self, queue="default", pool=None):
        return list(self.crew(queue, pool).staff.running.values())

    def sizes(self):
        return {
            lane["queue"]: lane["running"] for lane in self.status()["pool_status"] if not lane["removed"]
        }

    def size(self):
        return sum(len(staff.running) for staff in self.policy.layout.crews)

    def log(self):
        return "\n".join(note.message for note in self.notes)

    def events(self, name):
        return [note for note in self.notes if note.event == name]

    def status(self):
        return build_status(self.policy, Identity("ab" * 16, 42, "host", EPOCH, 100.0), self.now, EPOCH)

    def report(self, worker, activity, timeout=None):
        before = self.reports.get(worker) or Report("starting")
        done = before.activity == "busy"
        worked = before.worked + done * (self.now - before.since)
        self.reports[worker] = Report(activity, self.now, before.jobs + done, worked, timeout)

    def occupy(self, workers, timeout=None):
        for worker in workers:
            self.report(worker, "busy", timeout)

    def finish(self, workers):
        for worker in workers:
            self.report(worker, "idle")
            if worker.drain_cause and self.obedient:
                self.exit(worker)

    def exit(self, worker, code=0, marker=None, *, helper_stays=False):
        self._end(worker, Exit(code, marker), helper_stays)
        self.settle()

    def _end(self, worker, exit, helper_stays=False):
        self.alive.remove(worker)
        self.policy.exited(worker.id, exit, self.reports.get(worker), self.now)
        if not helper_stays:
            self.policy.group_emptied(worker.id)

    def _perform(self, actions):
        while actions:
            for action in actions:
                self._do(action)
            actions = self.policy.settle(self.now)
            if not actions and self._actions:
                self._actions.popleft()()
                actions = self.policy.settle(self.now) or [None]

    def _do(self, action):
        worker = self.policy.workers.get(getattr(action, "worker", None))
        match action:
            case Start():
                self.policy.started(worker.id, 1000 + worker.id, self.now)
                self.started.append(worker)
                self.launches.append(action.launch)
                self.alive.append(worker)
                if self.crash is not None:
                    self._exit_soon(worker, self.crash)
                elif self.new_workers:
                    self.report(worker, self.new_workers)
            case Drain():
                self.drained.append(worker)
                if self.obedient and self.reports.get(worker, Report("idle")).activity != "busy":
                    self._exit_soon(worker, 0)
            case Kill():
                self.killed.append(worker)
                self._exit_soon(worker, -9)
            case ReadDepth(queue):
                self.reads.append((self.now, queue.name))
                self.policy.depth_read(queue, self.depths.get(queue.name, backlog(0)), self.now)
            case ReadReports(ids):
                self.policy.reports_read(
                    {id: self.reports.get(self.policy.workers[id]) for id in ids}, self.now
                )
            case Note():
                self.notes.append(action)
            case RollEnded():
                self.rolls.append(action)

    def _exit_soon(self, worker, code):
        self._actions.append(lambda: worker in self.alive and self._end(worker, Exit(code)))


class PolicyCase(SynchronousTestCase):
    def rig(self, *pools, depths=None, **top):
        """A policy that has had its first tick."""
        rig = Rig(*pools, **top)
        rig.depths = depths or {}
        return rig.run()
