"""Many masters in one process: each a real policy, depth service and watch, with workers that do nothing."""

from twisted.internet import reactor
from twisted.internet.task import deferLater

from queen.supervisor.config.model import Connection
from queen.supervisor.master.depths import Depths
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.tree import Part, Tree
from queen.supervisor.policy.actions import Drain, Start
from queen.supervisor.policy.observations import Exit
from queen.supervisor.state.status import Identity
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
        self.engine, self.started_at = Engine(reactor, config, Identity("a", 1, "host", 0, 0), self), []
        tree = Tree()
        for service in (self, Depths(reactor, self.engine, self), self.engine):
            service.setServiceParent(tree)
        tree.startService()

    def leave(self):
        self.engine.terminate()
        return self.parent.stopService()

    def on_action(self, action):
        if isinstance(action, Start):
            self.started_at.append(reactor.seconds())
            self.engine.started(action.worker, 1000 + action.worker)
        else:
            reactor.callLater(0, self.engine.exited, action.worker, Exit(0))

    def _nothing(self, *_):
        return None

    read = read_last = hide_secrets_of = workers_changed = depth_changed = _nothing
