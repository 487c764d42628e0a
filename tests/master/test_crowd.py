"""More masters than the broker has places for heavy reads."""

from twisted.internet import reactor
from twisted.internet.task import deferLater
from twisted.trial.unittest import TestCase

from queen.supervisor.dev.places import PLACES
from tests.master.crowd import Guest, until
from tests.support.broker import DevBroker


class CrowdTests(TestCase):
    timeout = 60

    async def leave(self, guests):
        for guest in guests:
            await guest.leave()
        await deferLater(reactor, 0.05)
        # The masters' process would end here, and their idle connections with it.
        for connection in reactor.removeAll():
            connection.socket.close()
        for call in reactor.getDelayedCalls():
            if call not in self.not_ours:
                call.cancel()

    async def test_fifty_masters_have_no_depth_read_refused_and_all_see_a_push(self):
        broker = DevBroker.start(self)
        broker.push("default", [1], partition="known")
        broker.request(
            "GET", "/api/v1/pop/queue/default?consumerGroup=test&autoAck=true&subscriptionMode=all"
        )
        self.not_ours = reactor.getDelayedCalls()
        guests = [Guest(broker.url, poll_interval=1) for _ in range(50)]
        try:
            await until(lambda: broker.stats()["requests"]["depth"] >= 3 * len(guests))
            broker.push("default", [2], partition="known")
            await until(lambda: all(guest.started_at for guest in guests))
            stats = broker.stats()
        finally:
            await self.leave(guests)
        self.assertEqual((stats["places"]["most_taken"], stats["busy"]["depth"]), (PLACES, 0))
