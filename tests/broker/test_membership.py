from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker import kv, membership
from queen.supervisor.config.model import Connection, Coordination, Pool
from queen.supervisor.policy.observations import Share
from tests.broker.kv_store import Store

SCOPE = "60e032fdac129da0"
PREFIX = f"coordination/v1/{SCOPE}/"
SETTINGS = Coordination(connection=Connection(urls=("http://queen.test:6632",)), namespace="space", ttl=30)
ME = "a" * 32


def scope(urls=("http://queen.test:6632",), group="laravel", queues=("high", "default"), name="jobs"):
    return membership.scope_of(Connection(urls=urls), Pool(name=name, consumer_group=group, queues=queues))


class ScopeTests(SynchronousTestCase):
    def test_upstreams_vector(self):
        self.assertEqual(scope(), SCOPE)

    def test_order_and_the_pools_name_do_not_matter(self):
        self.assertEqual(scope(queues=("default", "high"), name="other"), SCOPE)
        self.assertEqual(scope(urls=("http://a", "http://b")), scope(urls=("http://b", "http://a")))

    def test_another_broker_group_or_queue_is_another_scope(self):
        others = {scope(urls=("http://other.test:6632",)), scope(group="emails"), scope(queues=("high",))}
        self.assertEqual(len(others - {SCOPE}), 3)


class ListTests(SynchronousTestCase):
    def setUp(self):
        self.store = Store()

    def announce(self, scopes=(SCOPE,), me=ME):
        return self.successResultOf(membership.announce(self.store, SETTINGS, scopes, me, "pod-a"))

    def add(self, *instances):
        for start in range(0, len(instances), 256):
            self.store.apply(*(kv.put("space", PREFIX + each, {}, 30) for each in instances[start:][:256]))

    def test_the_heartbeat_is_upstreams(self):
        self.announce()
        value = {"instance_id": ME, "hostname": "pod-a"}
        put = {"op": "put", "ns": "space", "key": PREFIX + ME, "value": value, "ttlSeconds": 30}
        listing = {"op": "getPrefix", "ns": "space", "prefix": PREFIX, "limit": 100, "keysOnly": True}
        self.assertEqual(self.store.calls, [[put, listing]])

    def test_upstreams_masters_are_counted_and_other_keys_are_not(self):
        rust, php = "000000000000000018da146e6dc7d0d900000002", "b" * 32
        self.add(rust, php, "B" * 32, "abc", "0" * 129, "0" * 32 + "/x", "0" * 32 + "\n")
        self.assertEqual(self.announce(), {SCOPE: Share(1, 3)})

    def test_a_listing_that_misses_our_own_write_still_counts_us(self):
        self.assertEqual(membership.share_among([PREFIX + "0" * 32], SCOPE, ME), Share(1, 2))

    def test_four_scopes_go_in_one_call(self):
        scopes = [f"{number:016x}" for number in range(9)]
        self.assertEqual(self.announce(scopes), dict.fromkeys(scopes, Share(0, 1)))
        self.assertEqual([len(call) for call in self.store.calls], [8, 8, 2])

    def test_a_thousand_masters_cost_one_more_call_which_only_reads(self):
        self.add(*(f"{number:032x}" for number in range(999)))
        self.assertEqual(self.announce(), {SCOPE: Share(999, 1000)})
        operations = [[each["op"] for each in call] for call in self.store.calls]
        self.assertEqual(operations, [["put", "getPrefix"], ["getPrefix"]])

    def test_leaving_deletes_only_our_keys_in_one_call(self):
        self.add("b" * 32)
        self.announce([SCOPE, "0" * 16])
        self.successResultOf(membership.leave(self.store, SETTINGS, [SCOPE, "0" * 16], ME))
        self.assertEqual(self.store.keys(namespace="space"), [PREFIX + "b" * 32])
        self.assertEqual(len(self.store.calls), 2)
