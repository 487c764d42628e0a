"""How long starts are held for a deploy."""

from types import SimpleNamespace

from twisted.internet.defer import DeferredLock
from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.master.follower import HOLD_SECONDS, Follower


class HoldTests(SynchronousTestCase):
    def test_a_deploy_that_does_not_begin_holds_starts_only_so_long(self):
        clock, lock, started = Clock(), DeferredLock(), []
        releases = SimpleNamespace(untried=lambda: {"/current": "/42"}, on_trial=None)
        commands = SimpleNamespace(deploying=lock, follow=lambda force: lock.acquire())
        follower = Follower(clock, SimpleNamespace(state="running"), releases, commands)
        for seconds in (0, HOLD_SECONDS - 1, 1, 5):
            follower.admit(lambda go_ahead: started.append(go_ahead and clock.seconds()))
            clock.advance(seconds)
        self.assertEqual((started, lock.locked, lock.waiting), ([HOLD_SECONDS] * 4, True, []))
