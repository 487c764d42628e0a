"""The master on a simulated clock: it carries out the policy's actions, with the real one's timing."""

from abc import ABC, abstractmethod

from queen.supervisor.config.model import Config
from queen.supervisor.policy.actions import Action, Drain, Kill, ReadCpu, ReadDepth, ReadReports, Start
from queen.supervisor.policy.observations import CpuTime, Depth, Exit, QueueId, Report
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.simulation.clock import Clock

# A round trip to a broker on the same network.
LATENCY = 0.002


class Master(ABC):
    """A subclass is the broker and the workers."""

    latency = LATENCY

    def __init__(self, config: Config, clock: Clock) -> None:
        self.clock, self.policy = clock, Supervision(config, clock.now)
        self._unanswered: list[QueueId] = []

    @abstractmethod
    def start(self, start: Start) -> None: ...

    @abstractmethod
    def drain(self, worker: int) -> None: ...

    @abstractmethod
    def kill(self, worker: int) -> None: ...

    @abstractmethod
    def depth_of(self, queue: QueueId) -> Depth | str: ...

    @abstractmethod
    def report_of(self, worker: int) -> Report | None: ...

    @abstractmethod
    def hear(self, action: Action) -> None:
        """Any action that the methods above do not stand for."""

    def cpu_time_of(self, worker: int) -> CpuTime:
        return CpuTime(0, 0)

    def tick(self) -> None:
        self._perform(self.policy.tick(self.clock.now))

    def settle(self) -> None:
        self._perform(self.policy.settle(self.clock.now))

    def exited(self, worker: int, exit: Exit, *, helper_stays: bool = False) -> None:
        self.policy.exited(worker, exit, self.report_of(worker), self.clock.now)
        if not helper_stays:
            self.policy.group_emptied(worker)
        self.settle()

    def _perform(self, actions: list[Action]) -> None:
        for action in actions:
            self._do(action)
            if isinstance(action, ReadReports):
                actions += self.policy.settle(self.clock.now)
        if self._unanswered:
            self.clock.after(self.latency, self._answer, self._unanswered)
            self._unanswered = []

    def _do(self, action: Action) -> None:
        match action:
            case ReadReports(workers):
                self.policy.reports_read({id: self.report_of(id) for id in workers}, self.clock.now)
            case ReadDepth(queue):
                self._unanswered.append(queue)
            case ReadCpu(pids):
                self.policy.cpu_read({id: self.cpu_time_of(id) for id in pids}, self.clock.now)
            case Start(worker):
                self.policy.started(worker, pid_of(worker), self.clock.now)
                self.start(action)
            case Drain(worker):
                self.drain(worker)
            case Kill(worker):
                self.kill(worker)
            case _:
                self.hear(action)

    def _answer(self, queues: list[QueueId]) -> None:
        for queue in queues:
            self.policy.depth_read(queue, self.depth_of(queue), self.clock.now)
        self.settle()


def pid_of(worker: int) -> int:
    return 1000 + worker
