import json
import random
import signal

from attrs import evolve
from twisted.internet.defer import Deferred
from twisted.logger import capturedLogs, formatEvent
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker import kv, remote_status
from queen.supervisor.config.model import Config, Connection, Coordination, Pool, QueueLimits, RemoteStatus
from queen.supervisor.master import fleet
from queen.supervisor.policy.observations import ALONE, Share
from queen.supervisor.state.status import Identity
from tests.broker.kv_store import Store
from tests.support.gateway import Gateway
from tests.support.master import MasterCase, ctl, fixed, pool, write_config

BROKER = Connection(urls=("http://queen.test:6632",))
NAMESPACE = "queen-supervisor"
PREFIX = "coordination/v1/60e032fdac129da0/"
ME, PEER = "a" * 32, "0" * 32
JOBS = Pool(name="jobs", queues=("high", "default"), command=("work",))
CONFIG = Config(
    cwd="/",
    state_directory="/state",
    heartbeat_timeout=15,
    connections={"queen": BROKER},
    pools={"jobs": JOBS},
    coordination=Coordination(connection=BROKER, namespace=NAMESPACE, ttl=15),
    remote_status=RemoteStatus(connection=BROKER, namespace=NAMESPACE, key="shop", interval=3, ttl=300),
)


class Policy:
    def __init__(self):
        self.config, self.state, self.paused_pools, self.shares = CONFIG, "running", (), {}
        self.share_changed, self.unfit_pools = self.shares.__setitem__, tuple


class ClockCase(SynchronousTestCase):
    """The master's fleet parts, on a clock and a store in this process."""

    def setUp(self):
        self.store = Store()
        self.store.connection, self.store.timeout = BROKER, CONFIG.http_timeout
        self.patch(fleet, "Broker", lambda *_: self.store)
        self.policy = Policy()
        self.membership = fleet.Membership(self.store.clock, self.policy, Identity(ME, 1, "pod-a", 0, 0))
        self.remote = fleet.RemoteStatus(self.store.clock, self.policy, self.membership)
        self.membership._chance, self.remote._chance = random.Random(0), random.Random(1)
        self.events = self.enterContext(capturedLogs())

    @property
    def share(self):
        return self.policy.shares["jobs"]

    def add_peers(self, count=1):
        puts = [kv.put(NAMESPACE, f"{PREFIX}{number:032x}", {}, 10**6) for number in range(count)]
        for start in range(0, count, 256):
            self.store.apply(*puts[start : start + 256])

    def wait(self, seconds):
        self.store.clock.pump([1] * seconds)

    def reload(self, **changes):
        self.policy.config = evolve(self.policy.config, **changes)
        self.membership.on_change()

    def logged(self):
        return [event["event"] for event in self.events]


class MembershipTests(ClockCase):
    def setUp(self):
        super().setUp()
        self.add_peers()
        self.membership.on_change()

    def test_one_call_a_poll_renews_and_counts(self):
        self.wait(30)
        self.assertEqual((len(self.store.calls), self.share), (11, Share(1, 2)))
        self.assertEqual(self.store.keys(), [PREFIX + PEER, PREFIX + ME])

    def test_in_an_outage_the_share_holds_for_the_ttl_and_returns_after_it(self):
        self.store.refusal = 503
        self.wait(14)
        self.assertEqual(self.share, Share(1, 2))
        self.wait(1)
        self.assertEqual(self.share, ALONE)
        self.store.refusal = None
        self.wait(3)
        self.assertEqual(self.share, Share(1, 2))
        self.assertEqual(self.logged(), ["coordination_failed", "coordination_recovered"])

    def test_a_pause_in_an_outage_is_not_taken_for_recovery(self):
        self.store.refusal = 503
        self.wait(3)
        self.policy.state = "paused"
        self.membership.on_change()
        self.wait(30)
        self.assertEqual((self.logged(), len(self.store.calls)), (["coordination_failed"], 3))

    def test_a_paused_pool_leaves_and_the_others_stay(self):
        self.reload(pools={"jobs": JOBS, "mail": evolve(JOBS, name="mail", queues=("mail",))})
        before = self.store.keys()
        self.policy.paused_pools = ["jobs"]
        self.membership.on_change()
        self.assertEqual(len(before), 3)
        self.assertEqual(self.store.keys(), [key for key in before if key != PREFIX + ME])

    def test_leaving_waits_for_a_renewal_that_could_overtake_it(self):
        self.store.held = []
        self.wait(3)
        self.policy.state = "terminating"
        self.membership.on_change()
        finished = self.membership.stopService()
        for _ in ("renewal", "farewell"):
            self.assertNoResult(finished)
            [call] = self.store.held
            self.store.held.clear()
            call.callback(None)
        self.successResultOf(finished)
        self.assertEqual(self.store.keys(), [PREFIX + PEER])

    def test_a_reload_that_ends_coordination_leaves_the_list(self):
        self.reload(coordination=None)
        self.assertEqual((self.store.keys(), self.share), ([PREFIX + PEER], ALONE))

    def test_a_reload_that_fixes_the_pools_size_leaves_the_list(self):
        self.reload(pools={"jobs": evolve(JOBS, balance="simple")})
        self.assertEqual((self.store.keys(), self.share), ([PREFIX + PEER], ALONE))

    def test_a_pool_of_fixed_size_still_divides_a_rate(self):
        self.reload(
            pools={"jobs": evolve(JOBS, balance="simple", limits={"high": QueueLimits(per_second=5)})}
        )
        self.assertEqual((len(self.store.keys()), self.share.replicas), (2, 2))

    def test_a_reload_to_another_namespace_moves_there(self):
        self.reload(coordination=evolve(CONFIG.coordination, namespace="other"))
        self.assertEqual(self.store.keys(), [PREFIX + PEER])
        self.assertEqual((self.store.keys(namespace="other"), self.share), ([PREFIX + ME], ALONE))

    def test_a_pool_dropped_while_a_call_is_out_is_no_fault(self):
        self.store.held = []
        self.wait(3)
        self.reload(pools={"mail": evolve(JOBS, name="mail", queues=("mail",))})
        while self.store.held:
            self.store.held.pop().callback(None)
        self.assertEqual(self.events, [])
        self.assertNotIn(PREFIX + ME, self.store.keys())


class PaceTests(ClockCase):
    def writes_a_second(self, masters, seconds=600):
        """Of the whole fleet, if all call as this master does."""
        self.store.calls.clear()
        for second in range(seconds):
            self.wait(1)
            if second % 3 == 0:
                self.remote.on_status({"instance_id": ME, "state": "running", "pool_status": []})
        return masters * sum(call[0]["op"] == "put" for call in self.store.calls) / seconds

    def test_a_hundred_masters_stay_inside_the_brokers_limit_by_default(self):
        self.add_peers(99)
        self.membership.on_change()
        self.assertTrue(40 < self.writes_a_second(100) <= 70)
        self.assertEqual(self.events, [])

    def test_a_thousand_do_with_longer_lifetimes_and_in_an_outage_too(self):
        self.add_peers(999)
        self.reload(heartbeat_timeout=75, coordination=evolve(CONFIG.coordination, ttl=75))
        self.assertTrue(60 < self.writes_a_second(1000) < 100)
        self.assertEqual(self.events, [])
        self.store.refusal = 503
        self.assertTrue(60 < self.writes_a_second(1000) < 100)

    def test_a_master_that_is_rate_limited_slows_down_until_it_gets_through(self):
        self.store.refusal = 429
        self.reload(heartbeat_timeout=75, coordination=evolve(CONFIG.coordination, ttl=75))
        self.assertLess(self.writes_a_second(1), 0.11)
        self.store.refusal = None
        self.wait(40)
        self.assertGreater(self.writes_a_second(1), 0.6)

    def test_a_fleet_too_large_for_its_lifetimes_is_told_once_what_to_set(self):
        self.add_peers(999)
        self.membership.on_change()
        self.writes_a_second(1000, 30)
        advice = "and may meet the broker's limit on key/value writes; raise it to 75"
        self.assertEqual(
            sorted(map(formatEvent, self.events)),
            [
                f"this fleet is too large for {key} = 15 {advice}"
                for key in ("coordination.ttl", "heartbeat_timeout")
            ],
        )

    def test_pauses_scatter_and_two_of_them_fit_in_a_lifetime(self):
        chance = random.Random(0)
        pauses = [fleet.spaced(3, 5000, 75, chance) for _ in range(1000)]
        self.assertGreater(max(pauses) - min(pauses), 15)
        self.assertLess(2 * max(pauses), 75)


class ExportedLifetimeTests(ClockCase):
    def setUp(self):
        super().setUp()
        self.exported = {
            "heartbeat_timeout": 154,
            "coordination": evolve(CONFIG.coordination, ttl=154),
            "upstream_lifetimes": frozenset({"heartbeat_timeout", "coordination.ttl"}),
        }

    def lifetimes(self):
        """That of its key in the list, and how long after its last status it is shown as live."""
        self.wait(60)
        status = {"schema": "queen.supervisor.status/v1", "instance_id": ME, "state": "running"}
        self.remote.on_status(
            status | {"pool_status": [], "updated_at_epoch": 0, "configuration": {"heartbeat_timeout": 154}}
        )
        puts = [each for call in self.store.calls for each in call if each["op"] == "put"]
        rows = [kv.Row(put["key"], json.dumps(put["value"]).encode()) for put in puts[-2:]]
        [stored] = remote_status.statuses_in(rows, "shop")
        self.assertEqual(stored["configuration"]["heartbeat_timeout"], 154)
        return puts[-3]["ttlSeconds"], max(
            n for n in range(200) if remote_status.summary_of(stored, n)["live"]
        )

    def test_our_master_claims_no_more_than_it_needs(self):
        self.reload(**self.exported)
        self.assertEqual(self.lifetimes(), (15, 15))

    def test_a_large_fleet_needs_more(self):
        self.add_peers(999)
        self.reload(**self.exported)
        self.assertEqual((self.lifetimes(), self.events), ((75, 75), []))

    def test_what_a_toml_file_sets_is_kept(self):
        self.reload(**self.exported | {"upstream_lifetimes": frozenset()})
        self.assertEqual(self.lifetimes(), (154, 154))


class RemoteStatusTests(ClockCase):
    def publish(self, state="running"):
        schema = "queen.supervisor.status/v1"
        self.remote.on_status({"schema": schema, "instance_id": ME, "state": state, "pool_status": []})

    def instances(self):
        listing = Deferred.fromCoroutine(self.remote.instances())
        self.store.clock.advance(0)
        return self.successResultOf(listing)

    def test_it_goes_out_once_an_interval_and_at_once_on_a_change_of_state(self):
        for _ in range(7):
            self.publish()
            self.wait(1)
        self.assertEqual(len(self.store.calls), 3)
        self.publish("paused")
        [instance] = self.instances()
        self.assertEqual(instance["state"], "paused")

    def test_a_long_interval_cannot_make_a_live_master_look_stale(self):
        self.reload(coordination=None, remote_status=evolve(CONFIG.remote_status, interval=14))
        self.publish()
        self.wait(9)
        self.publish()
        self.assertEqual(len(self.store.calls), 2)

    def test_the_last_word_is_the_one_that_stays(self):
        self.store.held = []
        for state in ("running", "terminating", "stopped"):
            self.publish(state)
        while self.store.held:
            self.store.held.pop().callback(None)
        self.store.held = None
        [instance] = self.instances()
        self.assertEqual(instance["state"], "stopped")

    def test_a_streak_of_failures_is_logged_once(self):
        for self.store.refusal in (503, 503, None):
            self.publish()
            self.wait(3)
        self.assertEqual(self.logged(), ["remote_status_failed", "remote_status_recovered"])


class RealFleetTests(MasterCase):
    """Workers that take no job leave the backlog, and so the target, where it is."""

    POOL = pool(
        strategy="size", graceful=True, max_processes=12, balance_max_shift=12, balance_cooldown=1
    ) | {"scale_down_delay": 3600}

    def host(self, pools=None, **top):
        folder = self.folder()
        top = {"http_timeout": 1, "coordination": {"ttl": 8}, "remote_status": {"key": "shop"}, **top}
        write_config(folder, self.broker.url, pools or {"jobs": self.POOL}, **top)
        return folder

    def until_sizes(self, masters, size, replicas):
        for master in masters:
            master.until(
                lambda m=master: [(e["running"], e["replicas"]) for e in m.lanes()] == [(size, replicas)],
                f"{size} workers as one of {replicas}",
            )

    def listed(self, *words):
        done = ctl("status", "--fleet", "--json", *words)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return {each.pop("instance_id"): each for each in json.loads(done.stdout)["instances"]}

    def test_a_join_a_pause_a_stop_and_a_kill_are_absorbed(self):
        self.broker.push("default", range(120))
        first = self.launch(folder=self.host())
        self.until_sizes([first], 12, 1)
        second, third = (self.launch(folder=self.host()) for _ in range(2))
        self.until_sizes([first, second, third], 4, 3)
        names = [master.status()["instance_id"] for master in (first, second, third)]

        second.do("pause")
        self.until_sizes([first, third], 6, 2)
        second.do("continue")
        self.until_sizes([first, second, third], 4, 3)

        third.signal(signal.SIGKILL)
        second.do("terminate", "--wait")
        # The one that stopped has said so, and the killed one's key has yet to expire.
        listing = kv.get_prefix(NAMESPACE, "coordination/", 100, keys_only=True)
        [result] = self.broker.request("POST", "/api/v1/kv", {"operations": [listing]})[1]["results"]
        self.assertNotIn(names[1], [row["key"].rpartition("/")[2] for row in result["rows"]])
        self.until_sizes([first], 12, 1)

        listed = self.listed("--state-directory", first.state)
        self.assertEqual([listed[name]["state"] for name in names], ["running", "stopped", "running"])
        self.assertGreaterEqual(listed[names[2]]["heartbeat_age_seconds"], 6)
        self.assertEqual([listed[name]["live"] for name in names[:2]], [True, False])

    def test_a_silent_store_stops_neither_supervision_nor_a_shutdown(self):
        self.broker.push("default", range(30))
        gateway, folder = Gateway.start(self, self.broker.url), self.host(http_timeout=20, coordination={})
        config = (folder / "queen.toml").read_text()
        for section in ("[coordination]\n", "[remote_status]\n"):
            config = config.replace(section, f'{section}connection = "store"\n')
        (folder / "queen.toml").write_text(f'{config}\n[connections.store]\nurl = "{gateway.url}"\n')
        gateway.hang()
        master = self.launch(folder=folder)
        self.until_sizes([master], 3, 1)

        gateway.refuse()
        master.until_logged("coordination failed")
        refused = master.ctl("status", "--fleet")
        self.assertEqual(
            (refused.returncode, refused.stderr),
            (1, "queen-ctl: cannot list the fleet: connection refused\n"),
        )
        gateway.hang()
        master.signal(signal.SIGTERM)
        self.assertEqual(master.exit_status(timeout=15), 0)

    def test_the_fleet_is_listed_from_a_host_with_no_master(self):
        config = self.host() / "queen.toml"
        self.assertEqual(self.listed("--config", config), {})
        status = {
            "schema": "queen.supervisor.status/v1",
            "instance_id": PEER,
            "engine": "rust",
            "hostname": "web\x1b[2J",
            "state": "running",
            "updated_at_epoch": 0,
            "pool_status": [{"running": 2, "desired": 3}],
        }
        operations = remote_status.operations_for(status, CONFIG.remote_status)
        self.broker.request("POST", "/api/v1/kv", {"operations": operations})
        heading, row = ctl("status", "--fleet", "--config", config).stdout.splitlines()
        self.assertEqual(heading.split()[-1], "HEARTBEAT")
        self.assertRegex(row, rf"\A{PEER} +web\\x1b\[2J +rust +running +no +2 +3 +\d+ d ago\Z")

    def test_listing_needs_remote_status(self):
        done = ctl("status", "--fleet", "--config", self.configure({"jobs": fixed()}))
        self.assertEqual((done.returncode, done.stderr), (1, f"queen-ctl: {remote_status.NOT_CONFIGURED}\n"))
