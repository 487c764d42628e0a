"""A fleet's masters hear of the kinds of job that any of them has found failing, and of useful sizes."""

from attrs import evolve
from msgspec.structs import replace

from queen.supervisor.broker import kv
from queen.supervisor.master.findings import Findings
from queen.supervisor.policy.recollection import Recollection, TroubleRecord
from tests.master.test_fleet import NAMESPACE, ClockCase, Policy
from tests.support.master import MasterCase
from tests.support.shops import PythonShop

MAIL = TroubleRecord("jobs", "high", "mail", "failing", 1000, "refused")


class Knowledge(Policy):
    def __init__(self):
        super().__init__()
        self.own, self.heard = (), {}
        self.recollection, self.fleet_troubles_read = lambda: Recollection(self.own), self.heard.__setitem__
        self.policy, self.sizes, self.following, self.limits = self, {}, [], {}
        self.useful_sizes, self.pools_that_follow = self.sizes.copy, self.following.copy
        self.fleet_limits_read = self.limits.__setitem__


class SharingTests(ClockCase):
    def fleet(self, size):
        self.membership.replicas, self.masters = size, [Knowledge() for _ in range(size)]
        self.parts = [
            Findings(self.store.clock, each, self.membership, f"{number:032x}")
            for number, each in enumerate(self.masters)
        ]
        for number, part in enumerate(self.parts):
            part._chance.seed(number)
            part.startService()
        return self.masters

    def run_for(self, seconds, depth=1):
        """Returns the reading and the writing calls of each second."""
        self.store.calls.clear()
        for _ in range(seconds * 5):
            self.store.clock.advance(0.2)
            for part in self.parts:
                part.on_status({"pool_status": [{"succeeded": 0, "failed": 0, "depth": depth}]})
                if self.store.clock.seconds() >= part.next_tick:
                    part.on_tick(self.store.clock.seconds())
        writes = sum(call[-1]["op"] != "getPrefix" for call in self.store.calls)
        return (len(self.store.calls) - writes) / seconds, writes / seconds

    def test_a_trouble_is_heard_until_it_ends_or_its_master_is_gone(self):
        first, second = self.fleet(2)
        for own in (MAIL,), (replace(MAIL, let_go=True),), (), (MAIL,):
            second.own = own
            self.run_for(2)
            self.assertEqual((first.heard["jobs"], second.heard), (list(own), {}))
        self.run_for(60, depth=0)
        self.assertEqual(first.heard["jobs"], [MAIL])
        del self.parts[1]
        self.run_for(16)
        self.assertEqual(first.heard["jobs"], [])

    def test_a_large_fleet_in_trouble_has_one_writer_and_an_idle_one_seldom_reads(self):
        for master in self.fleet(50):
            master.own = (MAIL,)
        self.run_for(10)
        reads, writes = self.run_for(30)
        self.assertTrue(reads <= 45 and 0 < writes < 0.3, (reads, writes))
        self.masters[0].own = ()
        self.run_for(10)
        self.assertEqual(self.masters[0].heard["jobs"], [MAIL])
        for master in self.masters:
            master.own = ()
        self.run_for(70, depth=0)
        reads, writes = self.run_for(30, depth=0)
        self.assertTrue(reads <= 5 and not writes, (reads, writes))

    def test_what_was_heard_ends_when_it_can_no_longer_be_checked(self):
        first, second = self.fleet(2)
        second.own = (MAIL,)
        self.run_for(2)
        self.store.refusal = 503
        self.run_for(10)
        self.assertEqual(first.heard["jobs"], [MAIL])
        self.run_for(6)
        self.assertEqual(first.heard["jobs"], [])
        self.store.refusal = None
        self.run_for(2)
        self.assertEqual(first.heard["jobs"], [MAIL])
        first.config = evolve(first.config, coordination=None)
        self.parts[0].on_change()
        self.assertEqual(first.heard["jobs"], [])

    def test_more_than_fits_and_another_programs_value_do_no_harm(self):
        first, second = self.fleet(2)
        self.store.apply(kv.put(NAMESPACE, "troubles/v1/60e032fdac129da0/0", {"not": "ours"}, 60))
        second.own = tuple(replace(MAIL, name=str(number), error="語" * 300) for number in range(200))
        self.run_for(2)
        self.assertEqual(first.heard["jobs"][:40], list(second.own[:40]))

    def test_a_limit_is_followed_until_it_is_lifted_or_its_master_is_gone(self):
        first, second = self.fleet(2)
        second.following.append("jobs")
        for own in ({}, {"high": 6}, {}, {"high": 4}):
            first.sizes["jobs"] = own
            self.run_for(1)
            self.assertEqual(second.limits["jobs"], own)
        del self.parts[0]
        self.run_for(16)
        self.assertEqual(second.limits["jobs"], {})

    def test_a_value_that_another_program_wrote_is_no_limit(self):
        _, second = self.fleet(2)
        second.following.append("jobs")
        self.store.apply(kv.put(NAMESPACE, "useful-size/v1/60e032fdac129da0", {"high": -1}, 60))
        self.run_for(1)
        self.assertEqual(second.limits["jobs"], {})


class TwoHostTests(MasterCase):
    def host(self):
        shop = PythonShop(self.folder(), self.broker, {"poll_interval": 1, "coordination": {}}, backoff=0)
        shop.break_service()
        return shop, self.launch(folder=shop.folder).until_started()

    def test_a_master_that_has_failed_no_job_holds_the_kind_too_and_both_resume(self):
        (shop, first), (other, second) = self.host(), self.host()
        second.do("pause")
        second.until(lambda: not (second.pids() or second.lane()["draining"]), "its workers to leave")
        jobs = shop.push([{}] * 40)
        first.until(lambda: first.lane()["brake"], "the brake")
        second.until(lambda: second.lane()["brake"], "the other's brake")
        self.assertFalse(second.lane()["failed"])
        second.do("continue")
        shop.mend_service()
        other.mend_service()
        first.until(lambda: not shop.pending(), "an empty queue", timeout=60)
        self.assertEqual(len(shop.finished()) + len(other.finished()) + shop.dead(), len(jobs))

        def lifted():
            # A master's own trouble ends only with a success of its own.
            if not shop.pending():
                shop.push([{}] * 8)
            return not (first.lane()["brake"] or second.lane()["brake"])

        first.until(lifted, "both brakes to lift", timeout=60)
