"""Many masters in one process: each a real policy, depth service and watch, with workers that do nothing."""

from twisted.internet import reactor
from twisted.internet.task import deferLater

from queen.supervisor.config.model import Connection
from queen.supervisor.master.depths import Depths
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.tree import Part, Tree
from queen.supervisor.policy.actions import Drain, Start
from queen.supervisor.policy.observations import Exit
from tests.policy.rig import configured, waiting


async def until(condition):
    while not condition():
        await deferLater(reactor, 0.02)


class Guest(Part):
    """A master of one `wait` pool at zero. It stands in for its own workers, reports and publisher."""

    actions = (Start, Drain)

    def __init__(self, url, poll_interval=3):
        config = configured(
            waiting(queues=("default",), consumer_group="test", min_processes=0, scale_down_delay=0),
            poll_interval=poll_interval,
        )
        config.connections["queen"] = Connection(urls=(url,))
        self.engine, self.started_at = Engine(reactor, config, self), []
        tree = Tree()
        for service in (self, Depths(reactor, self.engine, self), self.engine):
            service.setServiceParent(tree)
        tree.startService()

    def is_working(self):
        return any(each.pid and not each.drain_cause for each in self.engine.policy.workers.values())

    def leave(self):
        self.engine.policy.terminate(reactor.seconds())
        self.engine.changed()
        return self.parent.stopService()

    def on_action(self, action):
        if isinstance(action, Start):
            self.started_at.append(reactor.seconds())
            self.engine.policy.started(action.worker, 1000 + action.worker, reactor.seconds())
        else:
            reactor.callLater(0, self._exit, action.worker)

    def _exit(self, worker):
        self.engine.policy.exited(worker, Exit(0), None, reactor.seconds())
        self.engine.settle_soon()

    def _nothing(self, *_):
        return None

    read = hide_secrets_of = workers_changed = depth_changed = _nothing
