"""The policy on a fake clock, with a broker and workers that do as a test says."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.config.model import Config, Connection, Pool
from queen.supervisor.policy.actions import Fault, Note, RollEnded
from queen.supervisor.policy.observations import Depth, Exit, Report
from queen.supervisor.policy.timing import TICK
from queen.supervisor.simulation.clock import Clock
from queen.supervisor.simulation.master import Master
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


class Operated:
    """What a test does to a simulated master, and what it asks of one."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.notes, self.rolls, self._started_at = [], [], self.now

    @property
    def now(self):
        return self.clock.now

    def hear(self, action):
        if isinstance(action, Note):
            self.notes.append(action)
        elif isinstance(action, RollEnded):
            self.rolls.append(action)
        elif isinstance(action, Fault):
            raise action.error
        else:
            super().hear(action)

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
        identity = Identity("ab" * 16, 42, "host", EPOCH, self._started_at)
        return build_status(self.policy, identity, self.now, EPOCH)


class Rig(Operated, Master):
    latency = 0

    def __init__(self, *pools, **top):
        super().__init__(configured(*pools, **top), Clock(100.0))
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
        self.launches = []

    def run(self, seconds=0):
        """Tick until `seconds` have passed, and at least once."""
        end = self.now + seconds
        while True:
            self.tick()
            self.clock.run_to(self.now + TICK)
            if self.now >= end:
                return self

    def tell(self, *arguments, **keywords):
        result = super().tell(*arguments, **keywords)
        self.clock.run_to(self.now)
        return result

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
        self.clock.run_to(self.now)

    def start(self, start):
        worker = self.policy.workers[start.worker]
        self.started.append(worker)
        self.launches.append(start.launch)
        self.alive.append(worker)
        if self.crash is not None:
            self.clock.after(0, self._end, worker, Exit(self.crash))
        elif self.new_workers:
            self.report(worker, self.new_workers)

    def drain(self, worker):
        self.drained.append(worker := self.policy.workers[worker])
        if self.obedient and self.reports.get(worker, Report("idle")).activity != "busy":
            self.clock.after(0, self._end, worker, Exit(0))

    def kill(self, worker):
        self.killed.append(worker := self.policy.workers[worker])
        self.clock.after(0, self._end, worker, Exit(-9))

    def depth_of(self, queue):
        self.reads.append((self.now, queue.name))
        return self.depths.get(queue.name, backlog(0))

    def report_of(self, worker):
        return self.reports.get(self.policy.workers[worker])

    def _end(self, worker, exit, helper_stays=False):
        if worker in self.alive:
            self.alive.remove(worker)
            self.exited(worker.id, exit, helper_stays=helper_stays)


class PolicyCase(SynchronousTestCase):
    def rig(self, *pools, depths=None, **top):
        """A policy that has had its first tick."""
        rig = Rig(*pools, **top)
        rig.depths = depths or {}
        return rig.run()
