import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

from queen.supervisor.web.server import MOST_CONNECTIONS
from tests.support.master import fixed, puppet
from tests.web.case import WebCase


class ApiTests(WebCase):
    def test_status_is_what_queen_ctl_prints_even_among_idle_clients(self):
        master, client = self.serve({"jobs": fixed(count=2)})
        master.until_running(2)
        with contextlib.ExitStack() as opened:
            idle = [opened.enter_context(client.connect()) for _ in range(MOST_CONNECTIONS + 10)]
            master.until(
                lambda: client.ask("/api/status").json() == json.loads(master.do("status", "--json")),
                "the two to agree between heartbeats",
            )
            with contextlib.suppress(ConnectionResetError):
                self.assertEqual(idle[0].recv(1), b"")
        self.assertEqual(client.ask("/api/detail?pool=jobs&queue=nope").code, 404)
        for query in ("seconds=0", "seconds=1e3", "seconds=99999999", "until=-1", "until=" + "9" * 5000):
            self.assertEqual(client.ask(f"/api/past?{query}").code, 400, query)
        self.assertEqual(client.ask("/api/fleet").code, 404)

    def test_commands_act_or_say_why_not(self):
        master, client = self.serve({"a": fixed(puppet()), "b": fixed(puppet())})
        master.until_ready(2)
        for body in (b"{", b'{"pol": "a"}', b'{"pool": 1}', b'{"pool": "\xff"}', b"[" * 5000):
            self.assertEqual(client.ask("/api/pause", "POST", body).code, 400, body)
        self.assertEqual(client.post("pause", instance="another").code, 409)
        unknown = client.post("pause", pool="c")
        self.assertEqual(unknown.code, 409)
        self.assertIn(b"no pool", unknown.body)
        self.assertEqual([lane["pool_paused"] for lane in master.lanes()], [False, False])

        self.assertIn("paused a", client.post("pause", pool="a").json()["message"])
        self.assertEqual([lane["pool_paused"] for lane in master.lanes()], [True, False])
        verdict = client.ask("/api/overview").json()["verdict"]
        self.assertEqual((verdict["title"], verdict["reasons"]), ("Partly paused", ["pool a is paused"]))

        (self.here / "hold").touch()
        with ThreadPoolExecutor() as threads:
            restart = threads.submit(client.post, "restart", pool="b")
            master.until(lambda: master.status()["roll"], "the roll")
            self.assertEqual(client.post("restart")[::2], (409, b"a restart is already under way\n"))
            (self.here / "hold").unlink()
        self.assertIn("restarted b: 1 worker replaced", restart.result().json()["message"])

    def test_pollers_of_the_fleet_share_one_listing(self):
        master, client = self.serve({"jobs": fixed()}, remote_status={"key": "shop", "interval": 10})
        master.until(lambda: self.broker.stats()["kv"]["write"], "a remote status")
        listings = [client.ask("/api/fleet").json()["instances"] for _ in range(5)]
        self.assertEqual([each["instance_id"] for each in listings[-1]], [master.status()["instance_id"]])
        self.assertLess(self.broker.stats()["kv"]["read"], len(listings))
