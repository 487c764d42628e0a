"""A fleet's first master tells the others how many workers are of use."""

from queen.supervisor.broker import kv
from queen.supervisor.master.fleet_sizes import FleetSizes
from tests.master.test_fleet import NAMESPACE, ClockCase, Policy


class Sizes(Policy):
    def __init__(self, own, following):
        super().__init__()
        self.own, self.read = own, {}
        self.useful_sizes, self.pools_that_follow = lambda: dict(self.own), lambda: following
        self.fleet_limits_read = self.read.__setitem__


class ExchangeTests(ClockCase):
    def turn(self):
        self.wait(1)
        for service in self.services:
            service.on_tick(self.store.clock.seconds())
        return self.second.read["jobs"]

    def setUp(self):
        super().setUp()
        self.first, self.second, self.membership.replicas = Sizes({"jobs": {}}, []), Sizes({}, ["jobs"]), 2
        self.services = [
            FleetSizes(self.store.clock, each, self.membership) for each in (self.first, self.second)
        ]

    def test_a_limit_is_followed_until_it_is_lifted_or_its_master_is_gone(self):
        for own in ({}, {"high": 6}, {}, {"high": 4}):
            self.first.own["jobs"] = own
            self.assertEqual(self.turn(), own)
        del self.services[0]
        self.wait(15)
        self.assertEqual(self.turn(), {})

    def test_a_value_that_another_program_wrote_is_no_limit(self):
        self.store.apply(kv.put(NAMESPACE, "useful-size/v1/60e032fdac129da0", {"high": -1}, 60))
        self.assertEqual(self.turn(), {})
