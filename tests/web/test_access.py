import socket
import stat

import psutil

from tests.support.master import fixed
from tests.web.case import Client, WebCase

READS = (
    "/",
    "/metrics",
    "/api/status",
    "/api/overview",
    "/api/detail",
    "/api/past",
    "/api/fleet",
    "/../http.token",
)
COMMANDS = ("/api/pause", "/api/continue", "/api/restart")


class AccessTests(WebCase):
    def test_only_the_bearer_of_the_token_is_answered_and_from_no_other_site(self):
        master, client = self.serve({"secret-pool": fixed()})
        stored = master.state / "http.token"
        self.assertEqual((stored.read_text().strip(), len(client.token)), (client.token, 64))
        self.assertEqual(stat.S_IMODE(stored.stat().st_mode), 0o600)

        wrong = ("", "Bearer", f"Bearer {client.token[:-1]}", f"Basic {client.token}", "Bearer é")
        for path in (*READS, *COMMANDS, f"/metrics?token={client.token}"):
            for given in wrong:
                reply = client.anonymous(path, "POST" if path in COMMANDS else "GET", Authorization=given)
                self.assertEqual(reply.code, 401, (path, given))
                self.assertIn("Bearer", reply.headers["WWW-Authenticate"])
                self.assertNotIn(b"secret-pool", reply.body)

        self.assertEqual(client.ask("/").code, 200)
        self.assertIn("frame-ancestors 'none'", client.anonymous("/").headers["Content-Security-Policy"])
        self.assertEqual(client.ask("/metrics", Host="workers.internal").code, 200)
        self.assertEqual(client.ask("/api/status", Origin=client.url.rstrip("/")).code, 200)
        self.assertEqual(client.ask("/../http.token").code, 404)
        self.assertEqual(client.ask("/api/pause").code, 405)
        for foreign in ({"Origin": "http://shop.test"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}):
            self.assertEqual(client.ask("/api/pause", "POST", **foreign).code, 403)
        preflight = client.anonymous("/api/pause", "OPTIONS", Origin="http://shop.test")
        self.assertEqual((preflight.code, preflight.headers["Access-Control-Allow-Origin"]), (401, None))
        self.assertEqual(master.status()["state"], "running")

        self.assertEqual(master.log().count(client.url.rstrip("/")), 1)
        for public in (master.log(), str(master.status()), client.ask("/api/detail").body.decode()):
            self.assertNotIn(client.token, public)
        self.assertNotIn("http://", str(master.status()))

    def test_a_token_file_is_followed_and_the_flag_overrides_the_address_alone(self):
        token = self.here / "token"
        token.write_text("first+/=&é\n")
        self.configure({"jobs": fixed()}, http={"listen": "127.0.0.1:1", "token_file": "token"})
        master = self.launch("--http", "localhost:0").until_started()
        first = Client(master)
        self.assertEqual((first.token, first.ask("/metrics").code), ("first+/=&é", 200))
        self.assertFalse((master.state / "http.token").exists())

        token.write_text("second\n")
        master.until(lambda: first.ask("/metrics").code == 401, "the old token to be refused")
        self.assertEqual(Client(master).ask("/metrics").code, 200)

    def test_a_token_whose_file_is_deleted_or_emptied_is_refused(self):
        (self.here / "read").write_text("reader\n")
        master, client = self.serve({"jobs": fixed()}, http={"read_token_file": "read"})

        def code(token):
            return client.anonymous("/metrics", Authorization=f"Bearer {token}").code

        for file, token in ((self.here / "read", "reader"), (master.state / "http.token", client.token)):
            for spoil in (file.unlink, lambda file=file: file.write_text("\n")):
                said = master.log().count("a token is refused")
                spoil()
                master.until(lambda token=token: code(token) == 401, "the token to be refused")
                self.assertEqual(code(""), 401)
                master.until_logged("a token is refused", said + 1)
                file.touch(0o600)
                file.write_text(token)
                master.until(lambda token=token: code(token) == 200, "the token to work again")

    def test_the_read_token_reads_everything_and_never_acts(self):
        (self.here / "read").write_text("reader\n")
        master, client = self.serve({"jobs": fixed()}, http={"read_token_file": "read"})

        def code(token, path):
            method = "POST" if path in COMMANDS else "GET"
            return client.anonymous(path, method, Authorization=f"Bearer {token}").code

        self.assertEqual([code("reader", path) for path in READS], [client.ask(path).code for path in READS])
        self.assertEqual([code("reader", path) for path in COMMANDS], [403] * 3)
        self.assertFalse(client.anonymous("/api/overview", Authorization="Bearer reader").json()["may_act"])
        self.assertTrue(client.ask("/api/overview").json()["may_act"])

        # A slip in a rotation must not give the scraper more than it had.
        (self.here / "read").write_text(client.token)
        master.until(lambda: code("reader", "/metrics") == 401, "the old token to be refused")
        self.assertEqual([code(client.token, path) for path in ("/metrics", "/api/pause")], [200, 403])
        self.assertEqual(master.status()["state"], "running")


class StartTests(WebCase):
    def refusal(self, *arguments):
        master = self.launch(*arguments)
        self.assertEqual(master.exit_status(), 1)
        self.assertEqual((master.descendants(), master.status()), ([], {}))
        return master.log()

    def test_a_taken_port_or_a_bad_token_refuses_the_start(self):
        self.configure({"jobs": fixed()})
        with socket.create_server(("127.0.0.1", 0)) as taken:
            address = f"127.0.0.1:{taken.getsockname()[1]}"
            [line] = self.refusal("--http", address).splitlines()
        self.assertIn(f"cannot serve HTTP on {address}: Address already in use", line)

        generated = self.here / "state" / "http.token"
        generated.touch(0o600)
        generated.write_text("two words")
        [line] = self.refusal("--http", "127.0.0.1:0").splitlines()
        self.assertIn("http.token holds no token", line)

    def test_a_link_is_printed_only_for_a_master_that_serves_it(self):
        master = self.start({"jobs": fixed()}, http={"listen": "127.0.0.1:0"})
        [worker] = master.until_running(1)
        self.assertEqual(psutil.Process(worker).net_connections(), [])
        master.do("terminate", "--wait")
        self.assertIn("no master is running", master.ctl("dashboard").stderr)

        plain = self.start({"jobs": fixed()})
        self.assertNotIn(psutil.CONN_LISTEN, [c.status for c in psutil.Process(plain.pid).net_connections()])
        refused = plain.ctl("dashboard")
        self.assertEqual((refused.returncode, refused.stdout), (1, ""))
        self.assertIn("--http", refused.stderr)
